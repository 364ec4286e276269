# The primitives, element types and ways through memory that the other two files leave out, and some
# small sizes. The sizes are in workloads.py.
import nn

# Sorting and selecting.

export fn sort_rows(x: f32[M, N]) -> f32[M, N] { sort(x) }

export fn sort_long(x: f32[N]) -> f32[N] { sort(x) }

export fn ranking(keys: i32[N]) -> i64[N] { argsort(keys) }

export fn top_ten(scores: f32[M, N]) -> f32[M, 10] { topk(scores, 10)[0] }

export fn top_hundred(scores: f32[M, N]) -> f32[M, 100] { topk(scores, 100)[0] }

export fn positives(x: f32[N]) -> f32[_] { x[x > 0.5] }

export fn best_rows(x: f64[M, N]) -> i64[N] { argmax(x, axis=0) }

export fn any_close(a: f32[M, 4], b: f32[N, 4]) -> bool[M] {
  any(all(abs(a[:, none] - b) < 0.1, axis=2), axis=1)
}

# Other element types.

export fn half_norm(x: f16[M, N], residual: f16[M, N], w: f16[N]) -> f16[M, N] {
  nn.rms_norm(x + residual, w)
}

export fn brain_matvec(w: bf16[M, N], x: f32[N]) -> f32[M] { f32(w) @ x }

export fn quantised(a: i8[M, K], b: i8[K, N]) -> i32[M, N] { i32(a) @ i32(b) }

export fn mix_audio(tracks: i16[T, N], gains: f32[T]) -> i16[N] {
  i16(clip(round(gains @ f32(tracks)), -32768, 32767))
}

export fn hash_buckets(keys: u32[N]) -> u32[N] {
  let h = (keys ^ (keys >> 16)) * 2246822507
  (h ^ (h >> 13)) % 1000003
}

export fn digit_sums(x: u64[N]) -> u64[N] { x % 10 + x // 10 % 10 + x // 100 % 10 + x // 1000 }

# Scans and recurrences.

export fn compound(rates: f64[M, N]) -> f64[M, N] { cumprod(1 + rates, axis=1) }

export fn smooth(x: f32[T, C]) -> f32[T, C] {
  var y = x
  for t in range(1, T) { y[t] = 0.9 * y[t - 1] + 0.1 * x[t] }
  y
}

export fn recurrent(x: f32[T, B, C], w: f32[C, C]) -> f32[B, C] {
  var h = zeros([B, C])
  for step in x { h = tanh(h @ w + step) }
  h
}

export fn viterbi(emissions: f32[T, S], moves: f32[S, S]) -> f32[S] {
  var best = emissions[0]
  for t in range(1, T) { best = max(best[:, none] + moves, axis=0) + emissions[t] }
  best
}

# Gathering and scattering.

export fn sparse_matvec(rows: i64[E], columns: i64[E], values: f32[E], x: f32[N]) -> f32[N] {
  var y = zeros([N])
  y[rows] += values * x[columns]
  y
}

export fn group_sums(x: f32[N, C], groups: i64[N]) -> f32[1000, C] {
  var sums = zeros([1000, C])
  sums[groups] += x
  sums
}

export fn byte_counts(text: u8[N]) -> i64[_] { bincount(text, minlength=256) }

export fn interpolate(table: f32[K], x: f32[N]) -> f32[N] {
  let place = x * (K - 1)
  let below = minimum(i64(place), K - 2)
  table[below] + (place - below) * (table[below + 1] - table[below])
}

# Windows.

export fn stem(x: f32[B, 3, H, W], w: f32[F, 3, 7, 7]) -> f32[B, F, _, _] {
  nn.conv2d(x, w, stride=2, padding=3)
}

export fn depthwise(x: f32[B, C, H, W], w: f32[C, 1, 3, 3]) -> f32[B, C, H, W] {
  nn.conv2d(x, w, padding=1, groups=C)
}

export fn max_pool(x: f32[B, C, H, W]) -> f32[B, C, _, _] { nn.max_pool2d(x, 3, 2, 1) }

# Shapes.

export fn rotary(x: f32[H, S, C]) -> f32[H, S, C] { nn.rope(x) }

export fn mosaic(a: f32[M, N], b: f32[M, N]) -> f32[_, _] {
  pad(concat([flip(a, axis=1), tril(b)], axis=1), 2, "reflect")
}

export fn distances(a: f32[M, C], b: f32[N, C]) -> f32[M, N] {
  (sqrt(sum((a[i, c] - b[j, c]) ** 2 for c)) for i, j)
}

export fn centroid(points: f32[N, 3]) -> f32[3] { mean(points, axis=0) }

export fn row_peaks(x: f32[M, 20]) -> f32[M] { max(x, axis=1) }

export fn few_rows(x: f32[M, K], w: f32[K, N]) -> f32[M, N] { x @ w }

export fn density(x: f32[M], samples: f32[N]) -> f32[M] {
  mean(exp(-50 * (x[:, none] - samples) ** 2), axis=1)
}

# Small sizes.

export fn transforms(a: f32[B, 4, 4], b: f32[B, 4, 4]) -> f32[B, 4, 4] { a @ b }

export fn small_mlp(x: f32[B, I], w1: f32[I, H], w2: f32[H, O]) -> f32[B, O] {
  nn.softmax(tanh(x @ w1) @ w2)
}

export fn short_softmax(x: f32[M, 10]) -> f32[M, 10] { nn.log_softmax(x) }
