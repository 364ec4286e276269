fn notation(a: f32[N] on cpu, b: f32[N] on cuda) { (a[i] + b[i] for i) }  # error: devices differ
fn product(a: f32[N] on cpu, b: f32[N] on cuda) { a @ b }  # error: devices differ
fn gather(a: f32[N] on cpu, ids: i64[N] on cuda) { a[ids] }  # error: devices differ
fn mask(a: f32[N] on cpu, keep: bool[N] on cuda) { a[keep] }  # error: devices differ
fn joined(a: f32[N] on cpu, b: f32[N] on cuda) { concat([a, b]) }  # error: devices differ
fn arms(a: f32[N] on cpu, b: f32[N] on cuda, c: bool) { if c { a } else { b } }  # error: devices differ
fn assigned(inout a: f32[N] on cpu, b: f32[N] on cuda) { a = b }  # error: devices differ
fn updated(inout a: f32[N] on cpu, b: f32[N] on cuda) { a[:] = b }  # error: devices differ
fn made(a: f32[N] on cpu) { a + zeros([N], device=cuda) }  # error: devices differ
fn pinned(b: f32[N] on cuda) { b + ones([N], pin_memory=true) }  # error: devices differ
