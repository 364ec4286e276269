# GPT-2, with the field names of the published checkpoint. `make gpt2` runs it.
import nn

# The checkpoint stores a dense layer's weight as [inputs, outputs].
struct Dense[I, O] { weight: f32[I, O], bias: f32[O] }
struct Attention[C] { c_attn: Dense[C, 3 * C], c_proj: Dense[C, C] }
struct Mlp[C] { c_fc: Dense[C, 4 * C], c_proj: Dense[4 * C, C] }
struct Block[C] { ln_1: nn.LayerNorm[C], attn: Attention[C], ln_2: nn.LayerNorm[C], mlp: Mlp[C] }

# V tokens, P positions, C features and L layers.
struct Gpt2[V, P, C, L] {
  wte: nn.Embedding[V, C],
  wpe: nn.Embedding[P, C],
  h: list[Block[C], L],
  ln_f: nn.LayerNorm[C],
}

# One layer's keys and values, for H heads of D features, with room for S positions.
struct Cache[H, S, D] { keys: f32[H, S, D], values: f32[H, S, D] }

fn dense(x, layer) { x @ layer.weight + layer.bias }

fn normalise(x, layer) { nn.layer_norm(x, layer.weight, layer.bias) }

# The rows of `x` are the tokens from `position` on. They join the cache, and attend to all of it.
fn attend(x: f32[T, C], layer: Attention[C], inout cache: Cache[H, _, _], position: i64) {
  let (q, k, v) = [transpose(reshape(part, [T, H, C // H]), [1, 0, 2])
                   for part in split(dense(x, layer.c_attn), 3, axis=1)]
  let end = position + T
  cache.keys[:, position:end] = k
  cache.values[:, position:end] = v
  let y = nn.attention(q, cache.keys[:, :end], cache.values[:, :end], causal=true)
  dense(reshape(transpose(y, [1, 0, 2]), [T, C]), layer.c_proj)
}

fn feed_forward(x, layer) {
  dense(nn.gelu(dense(x, layer.c_fc), approximate="tanh"), layer.c_proj)
}

# The features of each token, after the last layer.
fn features(model, inout cache, tokens, position) {
  let end = position + len(tokens)
  assert(end <= len(model.wpe.weight), "the text is longer than the model's context")
  var x = nn.embedding(tokens, model.wte.weight) + model.wpe.weight[position:end]
  for (l, block) in enumerate(model.h) {
    x += attend(normalise(x, block.ln_1), block.attn, cache[l], position)
    x += feed_forward(normalise(x, block.ln_2), block.mlp)
  }
  normalise(x, model.ln_f)
}

# An empty cache.
export fn new_cache(model: Gpt2[V, P, C, L], heads: i64, room: i64) {
  [Cache(zeros([heads, room, C // heads]), zeros([heads, room, C // heads])) for _ in model.h]
}

# Reads a prompt into the cache, and gives the logits of the token that follows it.
export fn read_prompt(model: Gpt2[V, P, C, L], inout cache: list[Cache, L],
                      tokens: i64[T]) -> f32[V] {
  model.wte.weight @ features(model, cache, tokens, 0)[-1]
}

# The same for one more token. `position` is a run-time value, so this compiles once.
export fn read_token(model: Gpt2[V, P, C, L], inout cache: list[Cache, L], token: i64,
                     position: i64) -> f32[V] {
  model.wte.weight @ features(model, cache, tensor([token]), position)[0]
}

# The logits after every token of a text.
fn all_logits(model: Gpt2[V, P, C, L], inout cache: list[Cache, L],
              tokens: i64[T]) -> f32[T, V] {
  features(model, cache, tokens, 0) @ model.wte.weight.T
}

# Draws one of the `k` likeliest tokens. With a `k` of 1 it is greedy.
export fn choose(logits: f32[V], k: i64, temperature: f32) -> i64 {
  if k == 1 { return argmax(logits) }
  let (best, tokens) = topk(logits, k)
  tokens[multinomial(nn.softmax(best / temperature))[0]]
}
