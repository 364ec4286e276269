# More programs of the suite's kinds, and of some that it leaves out. Their sizes are in workloads.py.
import nn

# Element by element.

export fn swiglu(gate: f32[M, N], up: f32[M, N]) -> f32[M, N] { nn.silu(gate) * up }

export fn haversine(latitude: f64[N], longitude: f64[N]) -> f64[N] {
  let (home_latitude, home_longitude) = (0.9, 0.2)
  let north = sin((latitude - home_latitude) / 2)
  let east = sin((longitude - home_longitude) / 2)
  2 * 6371 * asin(sqrt(north ** 2 + cos(latitude) * cos(home_latitude) * east ** 2))
}

export fn grey(image: u8[H, W, 3]) -> u8[H, W] {
  let x = i32(image)
  u8((77 * x[..., 0] + 150 * x[..., 1] + 29 * x[..., 2]) >> 8)
}

export fn mandelbrot(real: f32[W], imaginary: f32[H]) -> i32[H, W] {
  let steps[i, j] = {
    var (x, y, n) = (0.0, 0.0, 0)
    while n < 64 and x * x + y * y <= 4 {
      (x, y) = (x * x - y * y + real[j], 2 * x * y + imaginary[i])
      n += 1
    }
    i32(n)
  }
  steps
}

# Rows, columns and totals.

export fn rms_norm(x: f32[M, N], w: f32[N]) -> f32[M, N] {
  x * rsqrt(mean(x * x, axis=1, keepdims=true) + 1e-6) * w
}

export fn cross_entropy(logits: f32[M, N], labels: i64[M]) -> f32 {
  mean(logsumexp(logits[i]) - logits[i, labels[i]] for i)
}

export fn unit_vectors(v: f32[N, 3]) -> f32[N, 3] { v / sqrt(sum(v * v, axis=1, keepdims=true)) }

export fn rescale_columns(x: f32[M, N]) -> f32[M, N] {
  let low = min(x, axis=0)
  (x - low) / (max(x, axis=0) - low)
}

export fn squared_error(a: f64[N], b: f64[N]) -> f64 { mean((a - b) ** 2) }

# Stencils.

export fn sobel(x: f32[H, W]) -> f32[H - 2, W - 2] {
  let down = x[:-2] + 2 * x[1:-1] + x[2:]
  let across = x[:, :-2] + 2 * x[:, 1:-1] + x[:, 2:]
  sqrt((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2)
}

export fn laplace3d(u: f64[D, H, W]) -> f64[D - 2, H - 2, W - 2] {
  let depth = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1]
  let height = u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
  let width = u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
  depth + height + width - 6 * u[1:-1, 1:-1, 1:-1]
}

export fn life(cells: u8[H, W]) -> u8[H, W] {
  let columns = cells + roll(cells, 1, axis=0) + roll(cells, -1, axis=0)
  let block = columns + roll(columns, 1, axis=1) + roll(columns, -1, axis=1)
  u8((block == 3) | ((block == 4) & (cells == 1)))
}

export fn fir(x: f32[N], taps: f32[K]) -> f32[N - K + 1] {
  (sum(x[i + k] * taps[k] for k) for i < N - K + 1)
}

# Products.

export fn odd_matmul(a: f64[M, K], b: f64[K, N]) -> f64[M, N] { a @ b }

export fn covariance(x: f32[M, N]) -> f32[N, N] {
  let centred = x - mean(x, axis=0)
  centred.T @ centred / (M - 1)
}

export fn batched(a: f32[B, M, K], b: f32[B, K, N]) -> f32[B, M, N] { a @ b }

export fn vecmat(x: f32[M], a: f32[M, N]) -> f32[N] { x @ a }

# Transposing.

export fn symmetrise(a: f32[N, N]) -> f32[N, N] { (a + a.T) / 2 }

export fn channels_last(x: f32[B, C, H, W]) -> f32[B, H, W, C] { (x[b, c, h, w] for b, h, w, c) }

# Gathering and scattering.

export fn embedding_bag(table: f32[V, C], ids: i64[M, K]) -> f32[M, C] { sum(table[ids], axis=1) }

export fn histogram(bins: i64[N], weights: f32[N]) -> f32[256] {
  var totals = zeros([256])
  totals[bins] += weights
  totals
}

# Scans.

export fn integral_image(x: f32[H, W]) -> f32[H, W] { cumsum(cumsum(x, axis=1), axis=0) }

export fn offsets(lengths: i64[N]) -> i64[N] { cumsum(lengths, axis=0) - lengths }

# PyTorch's random numbers. `like` only gives their count.

export fn rand(like: u8[N]) -> f32[N] { manual_seed(1); core.rand([N]) }

export fn randn(like: u8[N]) -> f32[N] { manual_seed(1); core.randn([N]) }
