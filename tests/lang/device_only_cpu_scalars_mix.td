fn gpu_scalar(x: f32[N] on cpu, s: f32 on cuda) { x * s }      # error: devices differ
fn one_element(x: f32[N] on cuda, s: f32[1] on cpu) { x * s }  # error: devices differ
