# The heat equation on a plate whose edges keep their temperature, by explicit finite differences.
#
#   tdc run examples/heat.td plate=plate.npy steps=500 -o warmed.npy

fn laplacian(u) {
  u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
}

# `rate` is diffusivity * time step / spacing ** 2.
fn main(plate: f32[H, W], steps: i64, rate: f32 = 0.2) -> f32[H, W] {
  assert(rate <= 0.25, "the scheme is unstable at a rate above 0.25")
  var u = plate
  for _ in range(steps) {
    u[1:-1, 1:-1] += rate * laplacian(u)
  }
  u
}
