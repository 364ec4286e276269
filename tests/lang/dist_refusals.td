import dist

const WORLD = dist.world_size()                     # error: a constant cannot use `dist`
fn through() { grad(|x| dist.all_reduce(x))(1.0) }  # error: a collective has no derivative
fn product() { dist.all_reduce(1.0, op="prod") }    # error: `op` must be
