# Optimisers, with the arguments and arithmetic of torch.optim.
#
# Each takes a model, which is a tensor or any tree, its own state, and a gradient of the model's
# type. It changes the model and the state in place, in one pass over each tensor, and leaves buffers
# and integers alone. A state is an ordinary tree, which moves, saves and loads as a model does.

# The state of `sgd` for a model of type `P`.
struct SGD[P] { momentum_buffer: P, step: i64 }

# The state of `adam` and `adamw`: the running means of the gradient and of its square.
struct Adam[P] { m: P, v: P, step: i64 }

fn _cleared(model) { map_params(|p| zeros_like(p), model) }

# The state before the first step of `sgd`.
fn init_sgd(model) { SGD(_cleared(model), 0) }

# The state before the first step of `adam` or `adamw`.
fn init_adam(model) { Adam(_cleared(model), _cleared(model), 0) }

fn _require_state(state, field, maker) {
  if not prim.has_field(state, field) {
    prim.fail("the state must be what `optim.", maker, "(model)` gives, and not ", state)
  }
}

fn _setting(value, name, limit=none) {
  let x = _parameter(value, name)
  prim.check(x >= 0, "`", name, "` cannot be negative or NaN, but is ", value)
  if limit != none { prim.check(x < limit, "`", name, "` must be below ", limit, ", but is ", value) }
  x
}

# The tree's parameters, in the order and the shapes of the model's.
fn _beside(model, tree, name) {
  prim.parameters(map_params(|p, x| { _require_shape(x, p.shape, name); x }, model, tree))
}

# `step(elements...)` gives the next element of the model and of each tree of the state, from those
# of the model, the gradient and the state.
fn _stepped(model, gradient, states, step) {
  let lists = prim.join([prim.parameters(model), _beside(model, gradient, "a gradient")],
                        [_beside(model, state, "a tensor of the state") for state in states])
  let results = [{
    let tensors = [list[i] for list in lists]
    let targets = prim.join(tensors[:1], tensors[2:])
    prim.tabulate(tensors[0].shape, |at| {
      let next = step([_like(_widened(tensors[0]), prim.read(x, at)) for x in tensors])
      [_like(targets[k], next[k]) for k in range(len(targets))]
    })
  } for i in range(len(lists[0]))]
  let trees = prim.join([model], states)
  [prim.with_parameters(trees[k], [result[k] for result in results]) for k in range(len(trees))]
}

# Stochastic gradient descent. Without momentum, `state` only counts the steps.
fn sgd(inout model, inout state, gradient, lr=1e-3, momentum=0, dampening=0, weight_decay=0,
       nesterov=false) -> none {
  _require_state(state, "momentum_buffer", "init_sgd")
  let (lr, weight_decay) = (_setting(lr, "lr"), _setting(weight_decay, "weight_decay"))
  let (momentum, dampening) = (_setting(momentum, "momentum"), _parameter(dampening, "dampening"))
  prim.check(not nesterov or (momentum > 0 and dampening == 0),
             "`nesterov` needs momentum, and no dampening")
  let decayed = |g, p| if _is_exactly(weight_decay, 0) { g } else { g + _like(p, weight_decay) * p }
  if _is_exactly(momentum, 0) {
    model = _stepped(model, gradient, [], |(p, g)| [p - _like(p, lr) * decayed(g, p)])[0]
  } else {
    # The first gradient starts the buffer undamped.
    let share = where((state.step == 0) | (momentum == 0), f64(1), 1 - dampening)
    (model, state.momentum_buffer) = _stepped(model, gradient, [state.momentum_buffer], |(p, g, b)| {
      let (g, keep) = (decayed(g, p), _like(p, momentum))
      let b = keep * b + _like(p, share) * g
      [p - _like(p, lr) * (if nesterov { g + keep * b } else { b }), b]
    })
  }
  state.step += 1
}

fn _adam(inout model, inout state, gradient, lr, betas, eps, weight_decay, is_decoupled) -> none {
  _require_state(state, "v", "init_adam")
  let (lr, eps) = (_setting(lr, "lr"), _setting(eps, "eps"))
  let (first, second) = [_setting(beta, "betas", 1) for beta in _each(betas, 2, "betas")]
  let weight_decay = _setting(weight_decay, "weight_decay")
  state.step += 1
  let rate = lr / (1 - first ** f64(state.step))
  let unbias = 1 / sqrt(1 - second ** f64(state.step))
  (model, state.m, state.v) = _stepped(model, gradient, [state.m, state.v], |(p, g, m, v)| {
    let own = |x| _like(p, x)
    let (p, g) = if _is_exactly(weight_decay, 0) { (p, g) }
                 else if is_decoupled { (p * own(1 - lr * weight_decay), g) }
                 else { (p, g + own(weight_decay) * p) }
    let m = m + own(1 - first) * (g - m)
    let v = own(second) * v + own(1 - second) * g * g
    [p - own(rate) * m / (sqrt(v) * own(unbias) + own(eps)), m, v]
  })
}

# Adam. `weight_decay` adds that much of each parameter to its gradient.
fn adam(inout model, inout state, gradient, lr=1e-3, betas=(0.9, 0.999), eps=1e-8,
        weight_decay=0) -> none {
  _adam(model, state, gradient, lr, betas, eps, weight_decay, false)
}

# Adam, but `weight_decay` shrinks the parameters directly.
fn adamw(inout model, inout state, gradient, lr=1e-3, betas=(0.9, 0.999), eps=1e-8,
         weight_decay=0.01) -> none {
  _adam(model, state, gradient, lr, betas, eps, weight_decay, true)
}

# Scales a gradient down, if need be, until all its parameters together have the norm `max_norm`.
# Gives `(scaled gradient, norm before)`.
fn clip_grad_norm(gradient, max_norm, norm_type=2) {
  let norms = [norm(flatten(_widened(g)), norm_type) for g in prim.parameters(gradient)]
  let total = if len(norms) == 0 { 0.0 } else { norm(stack(norms), norm_type) }
  let scale = minimum(_like(total, _setting(max_norm, "max_norm")) / (total + 1e-6), 1)
  (map_params(|g| _like(g, g * scale), gradient), total)
}

# Holds each element of a gradient between `-clip_value` and `clip_value`.
fn clip_grad_value(gradient, clip_value) {
  let limit = _setting(clip_value, "clip_value")
  map_params(|g| clip(g, _like(g, -limit), _like(g, limit)), gradient)
}
