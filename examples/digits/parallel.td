# Trains the network of digits.td on several ranks, each of which takes its share of every batch:
#
#   mpirun -n 2 tdc run parallel.td data=digits.safetensors checkpoint=saved.safetensors
import dist
import optim
from digits import BATCH, Digits, Net, accuracy, loss, new_net

# `generators` has a row for each rank.
struct Checkpoint { net: Net, optimiser: optim.Adam[Net], generators: u8[_, _], epoch: i64 }

# Gives the mean loss.
fn train_epoch(inout net, inout optimiser, images) {
  let order = dist.broadcast(randperm(len(images.labels)))
  let (steps, ranks) = (len(order) // BATCH, dist.world_size())
  var total = zeros([], device=cpu)
  for step in range(steps) {
    let own = dist.shard(order[step * BATCH:(step + 1) * BATCH])
    let batch = map(|x| x[own], images)
    let share = f32(len(own) * ranks) / BATCH  # It is 1 if the batch divides evenly.
    let ((value, updated), gradient) = value_and_grad(|net| {
      let (value, updated) = loss(net, batch)
      (share * value, updated)
    })(net)
    net = updated
    optim.adamw(net, optimiser, dist.mean_gradient(gradient), lr=3e-3)
    total += value.cpu()
  }
  net = dist.replicate_buffers(net)
  dist.all_reduce(total / steps, op="mean")
}

fn start(checkpoint, seed, device) -> Checkpoint {
  if exists(checkpoint) { return load(checkpoint) }
  dist.seed_by_rank(seed)
  let net = dist.replicate(new_net())
  Checkpoint(net, optim.init_adam(net), dist.all_gather(get_rng_state(device)), 0)
}

# Gives the accuracy on the test images.
fn main(data: Digits, checkpoint: str, epochs: i64 = 12, seed: i64 = 0) -> f32 {
  let device = data.train.pixels.device
  let saved = start(checkpoint, seed, device)
  assert(len(saved.generators) == dist.world_size(), "the checkpoint is for another number of ranks")
  var (net, optimiser) = (saved.net, saved.optimiser)
  set_rng_state(saved.generators[dist.rank()], device)
  for epoch in range(saved.epoch, epochs) {
    let mean_loss = train_epoch(net, optimiser, data.train)
    let generators = dist.all_gather(get_rng_state(device))
    if dist.rank() == 0 {
      save(checkpoint, Checkpoint(net, optimiser, generators, epoch + 1))
      print("epoch", epoch + 1, "loss", mean_loss, "test accuracy", accuracy(net, data.test))
    }
  }
  map(|replicas| assert(all(replicas == replicas[0]), "the replicas differ"), dist.all_gather(net))
  accuracy(net, data.test)
}
