# Ways of writing that whole-array code and plain index notation do not cover: windows that are cut
# short, masks, packed numbers, small tensors and tables, long formulas, loops, and sums that
# would take far too many steps as they stand. workloads.py has the sizes.

export fn trailing_mean(x: f32[N], width: i64[1]) -> f32[N] {
  (mean(x[maximum(i - width[0] + 1, 0):i + 1]) for i < N)
}

export fn dilate(image: u8[H, W]) -> u8[H, W] {
  (max(image[maximum(i - 2, 0):minimum(i + 3, H), maximum(j - 2, 0):minimum(j + 3, W)])
   for i < H, j < W)
}

export fn piecewise(x: f32[N]) -> f32[N] {
  var y = 0.5 * x * x
  let far = abs(x) > 1
  y[far] = abs(x[far]) - 0.5
  y
}

# Two weights to a byte, and a scale for every 32.
export fn nibbles(packed: u8[M, B], scales: f32[M, G], x: f32[K]) -> f32[M] {
  let weight = |i, k| f32((packed[i, k // 2] >> u8(4 * (k % 2))) & 15) - 8
  (sum(weight(i, k) * scales[i, k // 32] * x[k] for k < K) for i < M)
}

export fn nearest_other(x: f32[N, C]) -> f32[N] {
  (min((if i != j { sum((x[i] - x[j]) ** 2) } else { inf }) for j < N) for i < N)
}

# Gaussian elimination, with enough on the diagonal to need no pivots.
export fn small_systems(matrices: f32[B, 4, 4], sides: f32[B, 4]) -> f32[B, 4] {
  ({
    var (a, y) = (matrices[b] + 9 * eye(4), sides[b])
    for k in range(4) {
      for i in range(k + 1, 4) {
        let factor = a[i, k] / a[k, k]
        a[i] -= factor * a[k]
        y[i] -= factor * y[k]
      }
    }
    for k in range(3, -1, -1) { y[k] = (y[k] - sum(a[k, k + 1:] * y[k + 1:])) / a[k, k] }
    y
  } for b < B)
}

# A second-order filter along each row.
export fn filter_rows(x: f32[M, N]) -> f32[M, N] {
  var y = zeros([M, N])
  for row in range(M) {
    var (first, second) = (0.0, 0.0)
    for t in range(N) {
      y[row, t] = 0.2 * x[row, t] + first
      first = 0.4 * x[row, t] + 0.5 * y[row, t] + second
      second = 0.2 * x[row, t] - 0.3 * y[row, t]
    }
  }
  y
}

export fn looped_norm(x: f32[M, N]) -> f32[M, N] {
  var y = zeros([M, N])
  for i in range(M) {
    var squares = 0.0
    for j in range(N) { squares += x[i, j] ** 2 }
    let scale = rsqrt(squares)
    for j in range(N) { y[i, j] = x[i, j] * scale }
  }
  y
}

export fn median_filter(image: u8[H, W]) -> u8[H - 2, W - 2] {
  (sort(flatten(image[i:i + 3, j:j + 3]))[4] for i < H - 2, j < W - 2)
}

# A quadratic for each eighth of the unit interval.
export fn spline(x: f32[N], coefficients: f32[3, 8]) -> f32[N] {
  let piece = clip(i32(8 * x), 0, 7)
  (sum(coefficients[k, piece[i]] * x[i] ** k for k) for i)
}

# One long formula: the bearing and the angle from one place on a sphere to another.
export fn bearings(start: f32[N], end: f32[N], turn: f32[N]) -> (f32[N], f32[N]) {
  let east = sin(turn) * cos(end)
  let north = cos(start) * sin(end) - sin(start) * cos(end) * cos(turn)
  let along = sin(start) * sin(end) + cos(start) * cos(end) * cos(turn)
  (atan2(east, north), atan2(sqrt(east ** 2 + north ** 2), along))
}

export fn column_scores(x: f32[M, N]) -> f32[M, N] {
  var y = x
  for j in range(N) { y[:, j] = (x[:, j] - mean(x[:, j])) / std(x[:, j]) }
  y
}

# An image with its colours last, whose edge pixels repeat.
export fn colour_filter(image: u8[H, W, 3], w: f32[7, 7]) -> f32[H, W, 3] {
  let at = |i, j, c| image[clip(i, 0, H - 1), clip(j, 0, W - 1), c]
  (sum(w[a, b] * at(i + a - 3, j + b - 3, c) for a, b) for i < H, j < W, c < 3)
}

# Particles that do not meet, stepped as whole tensors.
export fn orbits(position: f32[N, 3], velocity: f32[N, 3]) -> f32[N, 3] {
  var (p, v) = (position, velocity)
  for _ in range(50) {
    v -= p * (0.01 / (1 + sum(p * p, axis=1, keepdims=true)))
    p += 0.01 * v
  }
  p
}

# Distances to Gaussians that each have a precision for every axis.
export fn mixture(x: f32[M, D], centre: f32[N, D], precision: f32[N, D]) -> f32[M, N] {
  (sum((x[i, k] - centre[j, k]) ** 2 * precision[j, k] for k) for i, j)
}

# Boxes from their centres and sizes, one column at a time.
export fn corners(boxes: f32[N, 4]) -> f32[N, 4] {
  var y = zeros([N, 4])
  y[:, 0] = boxes[:, 0] - boxes[:, 2] / 2
  y[:, 1] = boxes[:, 1] - boxes[:, 3] / 2
  y[:, 2] = boxes[:, 0] + boxes[:, 2] / 2
  y[:, 3] = boxes[:, 1] + boxes[:, 3] / 2
  y
}

export fn luma_planes(image: f32[H, W, 3]) -> f32[3, H, W] {
  let (red, green, blue) = (image[..., 0], image[..., 1], image[..., 2])
  let luma = 0.299 * red + 0.587 * green + 0.114 * blue
  stack([luma, 0.564 * (blue - luma), 0.713 * (red - luma)])
}

# Each row's length is a power of two.
export fn hadamard(x: f32[M, N]) -> f32[M, N] {
  var (y, half) = (x, 1)
  while half < N {
    let pairs = reshape(y, [M, N // (2 * half), 2, half])
    let (a, b) = (pairs[:, :, 0], pairs[:, :, 1])
    y = reshape(stack([a + b, a - b], axis=2), [M, N])
    half *= 2
  }
  y
}

# The weights lie as in PyTorch's LSTM.
export fn lstm(x: f32[T, B, I], u: f32[4 * H, H], w: f32[4 * H, I]) -> f32[T, B, H] {
  var (h, c, all) = (zeros([B, H]), zeros([B, H]), zeros([T, B, H]))
  for t in range(T) {
    let gates = split(x[t] @ w.T + h @ u.T, 4, axis=1)
    c = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2])
    h = sigmoid(gates[3]) * tanh(c)
    all[t] = h
  }
  all
}

export fn lstm_gradient(x: f32[T, B, I], u: f32[4 * H, H], w: f32[4 * H, I]) {
  grad(|weights| mean(lstm(x, weights[0], weights[1]) ** 2))((u, w))
}

# A step of a CP decomposition, as its formula stands.
export fn three_factors(x: f32[I, J, K], b: f32[J, R], c: f32[K, R]) -> f32[I, R] {
  (sum(x[i, j, k] * b[j, r] * c[k, r] for j, k) for i, r)
}

export fn weighted_gram(x: f32[N, C], w: f32[N]) -> f32[C, C] {
  (sum(x[n, i] * x[n, j] * w[n] for n) for i, j)
}

export fn group_means(x: f32[N], groups: i64[N]) -> f32[100] {
  (mean(x[groups == k]) for k < 100)
}

export fn drawdown(prices: f32[M, T]) -> f32[M] {
  (max(1 - prices[m, t] / max(prices[m, :t + 1]) for t) for m)
}
