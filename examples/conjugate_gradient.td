# Solves a @ x = b for a symmetric positive definite matrix.
#
#   tdc run examples/conjugate_gradient.td a=matrix.npy b=vector.npy -o solution.npy

# `apply` multiplies by the matrix, which therefore need not be stored.
fn solve(apply, b, tolerance) {
  var x = zeros_like(b)
  var residual = b
  var direction = b
  var square = dot(b, b)
  let enough = tolerance ** 2 * square
  var steps = 0
  while square > enough {
    assert(steps < 10 * len(b), "no convergence: is the matrix symmetric and positive definite?")
    let image = apply(direction)
    let stride = square / dot(direction, image)
    x += stride * direction
    residual -= stride * image

    let previous = square
    square = dot(residual, residual)
    direction = residual + square / previous * direction
    steps += 1
  }
  x
}

fn main(a: f64[N, N], b: f64[N], tolerance: f64 = 1e-10) -> f64[N] {
  solve(|v| a @ v, b, tolerance)
}
