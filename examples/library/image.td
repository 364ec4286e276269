# A library for host.c, which says how to build both.

# How fast the brightness changes around each inner pixel, times `gain`.
export fn edges(x: u8[H, W], gain: f32) -> f32[H - 2, W - 2] {
  let v = f32(x)
  let across = v[1:-1, 2:] - v[1:-1, :-2]
  let down = v[2:, 1:-1] - v[:-2, 1:-1]
  gain * sqrt(across ** 2 + down ** 2)
}

# The values above `limit`, in order.
export fn strongest(x: f32[H, W], limit: f32 = 100) -> f32[_] {
  let values = flatten(x)
  values[values > limit]
}
