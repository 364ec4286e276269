# Finds the edges in a colour image: grey, a 5 x 5 blur, then the length of the Sobel gradient.
#
#   tdc run examples/edges.td image=image.npy -o edges.npy

# The weighted sum of each window that lies wholly inside `x`.
fn correlate(x: f32[H, W], weights: f32[P, Q]) -> f32[H - P + 1, W - Q + 1] {
  (sum(x[i + p, j + q] * weights[p, q] for p, q) for i < H - P + 1, j < W - Q + 1)
}

fn main(image: u8[H, W, 3]) -> u8[H - 6, W - 6] {
  let grey = f32(image) @ tensor([0.299, 0.587, 0.114])
  let bell = tensor([1, 4, 6, 4, 1]) / 16
  let smooth = correlate(grey, outer(bell, bell))
  let sobel = tensor([[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]])
  # Converting to an integer saturates, so the strongest edges are 255.
  u8(round(sqrt(correlate(smooth, sobel) ** 2 + correlate(smooth, sobel.T) ** 2)))
}
