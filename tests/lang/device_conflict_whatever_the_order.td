fn late(a: f32[N] on cpu, b: f32[N] on cuda) {
  let z = zeros([N])
  let w = z * 2
  let first = w + b
  z + a  # error: devices differ
}

fn scalar(a: f32[N] on cpu, b: f32[N] on cuda) {
  let z = zeros([N])
  let first = a * sum(z)  # error: devices differ
  z + b
}
