# The suite's workloads, written in the other ways. Each NAME_HOW takes the arguments of NAME.
import nn

export fn bias_gelu_arrays(x: f32[M, N], b: f32[N]) {
  let y = x + b
  0.5 * y * (1 + tanh(sqrt(2 / pi) * (y + 0.044715 * y ** 3)))
}

export fn softmax_library(x: f32[M, N]) { nn.softmax(x) }

export fn softmax_indices(x: f32[M, N]) {
  let peak[i] = max(x[i, j] for j)
  let total[i] = sum(exp(x[i, j] - peak[i]) for j)
  (exp(x[i, j] - peak[i]) / total[i] for i, j)
}

export fn layernorm_arrays(x: f32[M, N], w: f32[N], b: f32[N]) {
  let centred = x - mean(x, axis=1, keepdims=true)
  centred / sqrt(variance(x, axis=1, keepdims=true) + 1e-5) * w + b
}

export fn layernorm_indices(x: f32[M, N], w: f32[N], b: f32[N]) {
  let centre[i] = mean(x[i, j] for j)
  let spread[i] = mean((x[i, j] - centre[i]) ** 2 for j)
  ((x[i, j] - centre[i]) * rsqrt(spread[i] + 1e-5) * w[j] + b[j] for i, j)
}

export fn column_stats_indices(x: f32[M, N]) {
  let centre[j] = mean(x[i, j] for i)
  (centre, (mean((x[i, j] - centre[j]) ** 2 for i) for j))
}

export fn column_stats_columns(x: f32[M, N]) { ((mean(x[:, j]) for j), (variance(x[:, j]) for j)) }

export fn matmul_library(a: f32[M, K], b: f32[K, N]) { a @ b }

export fn matmul_arrays(a: f32[M, K], b: f32[K, N]) { sum(a[:, :, none] * b, axis=1) }

export fn mlp_indices(x: f32[M, C], w1: f32[C, H], b1: f32[H], w2: f32[H, C], b2: f32[C]) {
  let hidden[i, h] = nn.gelu(b1[h] + sum(x[i, c] * w1[c, h] for c), approximate="tanh")
  (b2[c] + sum(hidden[i, h] * w2[h, c] for h) for i, c)
}

export fn attention_arrays(q: f32[B, H, S, C], k: f32[B, H, S, C], v: f32[B, H, S, C]) {
  nn.softmax(where(arange(S)[:, none] >= arange(S), q @ k.T / sqrt(C), -inf)) @ v
}

export fn attention_indices(q: f32[B, H, S, C], k: f32[B, H, S, C], v: f32[B, H, S, C]) {
  let score = |b, h, i, j| sum(q[b, h, i, c] * k[b, h, j, c] for c) / sqrt(C)
  let p = nn.softmax((if j <= i { score(b, h, i, j) } else { -inf } for b < B, h < H, i < S, j < S))
  (sum(p[b, h, i, j] * v[b, h, j, c] for j) for b, h, i, c)
}

export fn conv2d_sums(x: f32[B, C, H, W], w: f32[F, C, 3, 3], b: f32[F]) {
  let p = pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
  (maximum(b[f] + sum(sum(sum(p[n, c, y + i, z + j] * w[f, c, i, j] for c) for j) for i), 0)
   for n, f, y < H, z < W)
}

export fn conv2d_indices(x: f32[B, C, H, W], w: f32[F, C, 3, 3], b: f32[F]) {
  let p = pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
  (maximum(b[f] + sum(p[n, c, y + i, z + j] * w[f, c, i, j] for c, i, j), 0)
   for n, f, y < H, z < W)
}

export fn matvec_arrays(a: f32[M, N], x: f32[N]) { sum(a * x, axis=1) }

export fn heat_indices(start: f32[H, W]) {
  var u = start
  for _ in range(100) {
    u = (if i == 0 or j == 0 or i == H - 1 or j == W - 1 { u[i, j] }
         else { 0.6 * u[i, j] + 0.1 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) }
         for i < H, j < W)
  }
  u
}

export fn nbody_arrays(position: f32[3, N], mass: f32[N]) {
  let offset = position[:, none, :] - position[:, :, none]
  sum(offset * mass * (sum(offset * offset, axis=0) + 0.01) ** -1.5, axis=2)
}

export fn nbody_power(position: f32[3, N], mass: f32[N]) {
  let offset = position[:, none, :] - position[:, :, none]
  sum(offset * (mass / (sum(offset ** 2, axis=0) + 0.01) ** 1.5), axis=2)
}

export fn kmeans_indices(points: f32[N, C], centres: f32[K, C]) {
  (argmin(sum(centres[k, c] ** 2 for c) - 2 * sum(points[i, c] * centres[k, c] for c) for k) for i)
}

export fn kmeans_arrays(points: f32[N, C], centres: f32[K, C]) {
  argmin(sum((points[:, none] - centres) ** 2, axis=2), axis=1)
}
