# A step of data-parallel training, which data_parallel.py times.
import dist
import nn
import optim

struct Net { first: nn.Linear[784, 1024], second: nn.Linear[1024, 1024], last: nn.Linear[1024, 10] }

fn loss(net, x, labels) {
  let dense = |x, layer| nn.linear(x, layer.weight, layer.bias)
  nn.cross_entropy(dense(nn.relu(dense(nn.relu(dense(x, net.first)), net.second)), net.last), labels)
}

fn start(net: Net) { (net, optim.init_adam(net)) }

fn step(inout net: Net, inout state: optim.Adam[Net], x: f32[B, 784], labels: i64[B]) -> f32 {
  let (value, gradient) = value_and_grad(loss)(net, x, labels)
  optim.adam(net, state, dist.mean_gradient(gradient))
  value
}
