# The layers' structs, with PyTorch's field names, and their constructors. A saved `state_dict`
# loads into them, and from the same seed they start with the weights that PyTorch's do.
#
# The files of this folder are one module, `nn`. Its functions have the arguments of
# torch.nn.functional. Half floats are widened on the way in and rounded once on the way out.

# A dense layer from `I` features to `O`.
struct Linear[I, O] { weight: f32[O, I], bias: f32[O] }

# A convolution from `I` channels to `O`, with an `H` by `W` kernel.
struct Conv2d[I, O, H, W] { weight: f32[O, I, H, W], bias: f32[O] }

# The scale and shift of a layer norm over `C` features.
struct LayerNorm[C] { weight: f32[C], bias: f32[C] }

# The scale, shift and running statistics of a batch norm over `C` channels.
struct BatchNorm[C] {
  weight: f32[C],
  bias: f32[C],
  buffer running_mean: f32[C],
  buffer running_var: f32[C],
  buffer num_batches_tracked: i64,
}

# A table of `N` vectors of size `C`.
struct Embedding[N, C] { weight: f32[N, C] }

# ---- New layers, with the weights that PyTorch's constructors draw from the same generator

# A weight of this shape, and its bias. The bound is worked out as PyTorch does, to round alike.
fn _initial_weights(shape, device, generator) {
  let inputs = _product(shape[1:])
  let gain = sqrt(2 / (1 + sqrt(5) ** 2))
  let (bound, bias_bound) = if inputs > 0 { (sqrt(3) * (gain / sqrt(inputs)), 1 / sqrt(inputs)) }
                            else { (0.0, 0.0) }
  let weight = uniform(-bound, bound, shape, f32, device, generator)
  (weight, uniform(-bias_bound, bias_bound, shape[:1], f32, weight.device, generator))
}

# A dense layer.
fn init_linear(in_features, out_features, device=none, generator=none) {
  let (weight, bias) = _initial_weights(prim.shape([out_features, in_features]), device, generator)
  Linear(weight, bias)
}

# A convolution. `kernel_size` is one number or a pair.
fn init_conv2d(in_channels, out_channels, kernel_size, groups=1, device=none, generator=none) {
  let groups = _integers_each(groups, 1, "groups", 1)[0]
  prim.check(in_channels % groups == 0 and out_channels % groups == 0,
             in_channels, " and ", out_channels, " channels do not split into ", groups, " groups")
  let kernel = _integers_each(kernel_size, 2, "kernel_size", 1)
  let shape = prim.shape(prim.join([out_channels, in_channels // groups], kernel))
  let (weight, bias) = _initial_weights(shape, device, generator)
  Conv2d(weight, bias)
}

# A layer norm that neither scales nor shifts.
fn init_layer_norm(num_features, device=none) {
  LayerNorm(ones([num_features], f32, device), zeros([num_features], f32, device))
}

# A batch norm that has seen no batch.
fn init_batch_norm(num_features, device=none) {
  let (one, zero) = init_layer_norm(num_features, device)
  BatchNorm(one, zero, zero, one, zeros([], i64, device))
}

# A table of standard normal numbers, but for zeros in the row `padding_idx`.
fn init_embedding(num_embeddings, embedding_dim, padding_idx=none, device=none, generator=none) {
  var weight = randn([num_embeddings, embedding_dim], f32, device, generator)
  if padding_idx != none { weight[_padding_row(padding_idx, num_embeddings)] = 0 }
  Embedding(weight)
}
