fn f(y: f32[N] on cuda) {
  let z = zeros([N])
  if z.device == cuda { z.on_the_gpu }  # error: has no field `on_the_gpu`
  z + y
}
