# Runs a two-layer network whose weights are named as in a PyTorch state_dict, and gives the
# probability of each class for each row of `x`.
#
#   tdc run examples/classify.td net=net.safetensors x=features.npy -o probabilities.npy
import nn

struct Net[I, H, O] { hidden: nn.Linear[I, H], output: nn.Linear[H, O] }

fn main(net: Net[I, H, O], x: f32[B, I]) -> f32[B, O] {
  let h = nn.relu(nn.linear(x, net.hidden.weight, net.hidden.bias))
  nn.softmax(nn.linear(h, net.output.weight, net.output.bias), axis=1)
}
