# Trains a small convolutional network on 8 by 8 digits. `make digits` runs it.
#
# After each epoch it saves a checkpoint, and it goes on from that if it is started again.
import nn
import optim

struct Images[N] { pixels: f32[N, 1, 8, 8], labels: i64[N] }
struct Digits { train: Images, test: Images }

struct Net {
  conv1: nn.Conv2d[1, 16, 3, 3],
  bn1: nn.BatchNorm[16],
  conv2: nn.Conv2d[16, 32, 3, 3],
  bn2: nn.BatchNorm[32],
  fc: nn.Linear[512, 10],
}

struct Checkpoint { net: Net, optimiser: optim.Adam[Net], generator: u8[_], epoch: i64 }

const BATCH = 64

fn new_net() -> Net {
  Net(nn.init_conv2d(1, 16, 3), nn.init_batch_norm(16), nn.init_conv2d(16, 32, 3),
      nn.init_batch_norm(32), nn.init_linear(512, 10))
}

# The logits, and the network with its running statistics brought up to date.
fn predict(net, pixels, training) {
  let layer = |x, conv, norm| {
    let (y, norm) = nn.batch_norm(nn.conv2d(x, conv.weight, conv.bias, padding=1), norm, training)
    (nn.relu(y), norm)
  }
  let (x, bn1) = layer(pixels, net.conv1, net.bn1)
  let (x, bn2) = layer(x, net.conv2, net.bn2)
  let x = nn.dropout(flatten(nn.max_pool2d(x, 2), 1), 0.25, training)
  (nn.linear(x, net.fc.weight, net.fc.bias), Net(net.conv1, bn1, net.conv2, bn2, net.fc))
}

fn loss(net, batch) {
  let (logits, net) = predict(net, batch.pixels, true)
  (nn.cross_entropy(logits, batch.labels), net)
}

# Gives each batch's loss. The images that do not fill a batch sit this epoch out.
fn train_epoch(inout net, inout optimiser, images) {
  let order = randperm(len(images.labels))
  var losses = zeros([len(order) // BATCH], device=cpu)
  for step in range(len(losses)) {
    let batch = map(|x| x[order[step * BATCH:(step + 1) * BATCH]], images)
    let ((value, updated), gradient) = value_and_grad(loss)(net, batch)
    net = updated
    optim.adamw(net, optimiser, gradient, lr=3e-3)
    losses[step] = value.cpu()
  }
  losses
}

fn accuracy(net, images) {
  mean(argmax(predict(net, images.pixels, false)[0], axis=1) == images.labels)
}

fn start(checkpoint, seed, device) -> Checkpoint {
  if exists(checkpoint) { return load(checkpoint) }
  manual_seed(seed)
  let net = new_net()
  Checkpoint(net, optim.init_adam(net), get_rng_state(device), 0)
}

# Gives the losses of the epochs that this run has trained, and the accuracy on the test images.
fn main(data: Digits, checkpoint: str, epochs: i64 = 12, seed: i64 = 0) -> (f32[_], f32) {
  let device = data.train.pixels.device
  let saved = start(checkpoint, seed, device)
  var (net, optimiser) = (saved.net, saved.optimiser)
  var losses: f32[_] = zeros([0], device=cpu)
  set_rng_state(saved.generator, device)
  for epoch in range(saved.epoch, epochs) {
    let latest = train_epoch(net, optimiser, data.train)
    losses = concat([losses, latest])
    save(checkpoint, Checkpoint(net, optimiser, get_rng_state(device), epoch + 1))
    print("epoch", epoch + 1, "loss", mean(latest), "test accuracy", accuracy(net, data.test))
  }
  (losses, accuracy(net, data.test))
}
