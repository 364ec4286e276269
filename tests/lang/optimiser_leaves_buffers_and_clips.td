import nn
import optim
fn main() {
  var layer = nn.init_batch_norm(2)
  var state = optim.init_adam(layer)
  optim.adamw(layer, state, map(|x| x * 0 + 1, layer), lr=0.5, eps=0, weight_decay=0.5)
  print(round(layer.weight * 100), layer.running_var, state.step)  # expect: [25.0, 25.0] [1.0, 1.0] 1
  let (clipped, size) = optim.clip_grad_norm((tensor([3.0]), tensor([4.0])), 1)
  print(round(clipped[0] * 10), round(clipped[1] * 10), size)  # expect: [6.0] [8.0] 5.0
  print(optim.clip_grad_value(tensor([-3.0, 0.5]), 1))         # expect: [-1.0, 0.5]
}
