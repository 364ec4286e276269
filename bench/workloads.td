# The public benchmark suite, written as a user would. The sizes to run are in the comments.
# These are examples of a kind: other programs of the same kinds must be as fast.
import nn

# x [4096, 1024]
export fn bias_gelu(x: f32[M, N], b: f32[N]) -> f32[M, N] { nn.gelu(x + b, approximate="tanh") }

# x [4096, 1024]. Written out, because a user's own code must be as fast as the library's.
export fn softmax(x: f32[M, N]) -> f32[M, N] {
  let e = exp(x - max(x, axis=1, keepdims=true))
  e / sum(e, axis=1, keepdims=true)
}

# x [4096, 768]
export fn layernorm(x: f32[M, N], w: f32[N], b: f32[N]) -> f32[M, N] { nn.layer_norm(x, w, b) }

# x [8192, 1024]
export fn column_stats(x: f32[M, N]) -> (f32[N], f32[N]) { (mean(x, axis=0), variance(x, axis=0)) }

# 1024 x 1024 x 1024
export fn matmul(a: f32[M, K], b: f32[K, N]) -> f32[M, N] {
  (sum(a[i, k] * b[k, j] for k) for i, j)
}

# x [256, 768], H = 3072
export fn mlp(x: f32[M, C], w1: f32[C, H], b1: f32[H], w2: f32[H, C], b2: f32[C]) -> f32[M, C] {
  nn.gelu(x @ w1 + b1, approximate="tanh") @ w2 + b2
}

# [1, 12, 512, 64]
export fn attention(q: f32[B, H, S, C], k: f32[B, H, S, C], v: f32[B, H, S, C]) -> f32[B, H, S, C] {
  nn.attention(q, k, v, causal=true)
}

# x [8, 64, 56, 56], F = 64
export fn conv2d(x: f32[B, C, H, W], w: f32[F, C, 3, 3], b: f32[F]) -> f32[B, F, H, W] {
  nn.relu(nn.conv2d(x, w, b, padding=1))
}

# a [4096, 4096]
export fn matvec(a: f32[M, N], x: f32[N]) -> f32[M] { a @ x }

# start [1024, 1024]
export fn heat(start: f32[H, W]) -> f32[H, W] {
  var u = start
  for _ in range(100) {
    let around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    u[1:-1, 1:-1] = 0.6 * u[1:-1, 1:-1] + 0.1 * around
  }
  u
}

# N = 4096
export fn nbody(position: f32[3, N], mass: f32[N]) -> f32[3, N] {
  let offset[a, i, j] = position[a, j] - position[a, i]
  let inverse = rsqrt(sum(offset ** 2, axis=0) + 0.01)
  sum(offset * mass * inverse ** 3, axis=2)
}

# points [100000, 32], K = 64
export fn kmeans(points: f32[N, C], centres: f32[K, C]) -> i64[N] {
  argmin(sum(centres ** 2, axis=1) - 2 * (points @ centres.T), axis=1)
}

fn normal_cdf(x) { 0.5 * (1 + erf(x * sqrt(0.5))) }

# N = 4 * 2^20; spot in 5..30, strike in 1..100, years in 0.25..10
export fn black_scholes(spot: f32[N], strike: f32[N], years: f32[N]) -> f32[N] {
  let (rate, volatility) = (0.02, 0.3)
  let spread = volatility * sqrt(years)
  let d1 = (log(spot / strike) + (rate + volatility ** 2 / 2) * years) / spread
  spot * normal_cdf(d1) - strike * exp(-rate * years) * normal_cdf(d1 - spread)
}

# N = 4 * 2^20
export fn dropout(x: f32[N], key: i64[1]) -> f32[N] {
  nn.dropout(x, 0.1, generator=Generator(key[0], algorithm="philox"))
}

# N = 16: the cost of a call.
export fn tiny(a: f32[N], b: f32[N], c: f32[N]) -> f32[N] { a * b + c }
