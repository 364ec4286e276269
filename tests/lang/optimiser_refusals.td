import optim
fn other_state() {
  var (p, state) = (ones([2]), optim.init_sgd(ones([2])))
  optim.adam(p, state, p * 2)  # error: `optim.init_adam(model)`
}

fn other_shape() {
  var (p, state) = (ones([2]), optim.init_adam(ones([2])))
  optim.adam(p, state, ones([3]))  # error: a gradient
}

fn negative() {
  var (p, state) = (ones([2]), optim.init_sgd(ones([2])))
  optim.sgd(p, state, p * 2, lr=-1)  # error: `lr` cannot be negative
}
