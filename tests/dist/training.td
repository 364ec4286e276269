# Twenty steps on a batch of 24, of which each rank takes its share in two halves.
import dist
import nn
import optim

struct Net { hidden: nn.Linear[8, 16], output: nn.Linear[16, 3] }

fn loss(net, batch) {
  let hidden = tanh(nn.linear(batch[0], net.hidden.weight, net.hidden.bias))
  nn.cross_entropy(nn.linear(hidden, net.output.weight, net.output.bias), batch[1])
}

fn setting() {
  let source = Generator(7, algorithm="philox")
  dist.seed_by_rank(0)
  let net = dist.replicate(Net(nn.init_linear(8, 16), nn.init_linear(16, 3)))
  (net, randn([20, 24, 8], generator=source), randint(0, 3, [20, 24], generator=source))
}

fn main() {
  var (net, x, labels) = setting()
  var state = optim.init_sgd(net)
  for step in range(20) {
    let own = dist.shard((x[step], labels[step]))
    let half = len(own[1]) // 2
    let total = dist.accumulate(grad(loss)(net, map(|t| t[:half], own)),
                                grad(loss)(net, map(|t| t[half:], own)))
    optim.sgd(net, state, dist.mean_gradient(total, batches=2), lr=0.1, momentum=0.9)
  }
  dist.all_gather(net)
}

fn alone() {
  var (net, x, labels) = setting()
  var state = optim.init_sgd(net)
  for step in range(20) {
    optim.sgd(net, state, grad(loss)(net, (x[step], labels[step])), lr=0.1, momentum=0.9)
  }
  net
}
