# Common layers, which open_sizes.py times at shapes drawn at random. B, M, T, H and W are the sizes
# of a model's input, and the others those of its weights.
import nn

export fn product(x: f32[M, K], w: f32[K, N]) { x @ w }

export fn sequence_layer(x: f32[B, T, K], w: f32[N, K]) { nn.gelu(x @ w.T) }

export fn feed_forward(x: f32[T, K], w: f32[K, N], v: f32[N, K]) {
  x + nn.gelu(nn.layer_norm(x) @ w) @ v
}

export fn attention(q: f32[B, T, D], k: f32[B, T, D], v: f32[B, T, D]) { nn.attention(q, k, v) }

export fn matvec(x: f32[M, N], v: f32[N]) { x @ v }

export fn softmax(x: f32[M, N]) { nn.softmax(x) }

export fn column_means(x: f32[B, T, N]) { mean(x, axis=1) }

export fn convolution(x: f32[B, C, H, W], w: f32[F, C, 3, 3]) {
  nn.relu(nn.conv2d(x, w, padding=1))
}

export fn pointwise(x: f32[B, C, H, W], w: f32[F, C, 1, 1]) { nn.conv2d(x, w) }

export fn depthwise(x: f32[B, C, H, W], w: f32[C, 1, 3, 3]) { nn.conv2d(x, w, padding=1, groups=C) }

export fn max_pool(x: f32[B, C, H, W]) { nn.max_pool2d(x, 3, 2, 1) }

export fn filter(x: f32[M, T], w: f32[S, S]) {
  (sum(x[i + p, j + q] * w[p, q] for p, q) for i < M - S + 1, j < T - S + 1)
}
