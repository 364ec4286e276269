# Generators, their seeds and their states.
#
# runtime/random does the work.

fn _seed(seed) {
  if prim.kind(seed) == "Generator" { _fail_as_method() }
  _integer(seed, "seed")
  seed
}

fn _fail_as_method() { prim.fail("a generator is given by name\nwrite `generator=...`") }

fn _given_generator(generator) {
  if prim.kind(generator) != "Generator" {
    prim.fail("`generator` must be a Generator, and not ", generator,
              "\n`Generator(seed)` makes one")
  }
  generator
}

# The generator that a seeding or state call names.
fn _named_generator(device, generator) {
  if prim.kind(device) == "Generator" { _fail_as_method() }
  if generator == none { return prim.default_generator(_default(device, cpu)) }
  if device != none { prim.fail("give `device` or `generator`, and not both") }
  _given_generator(generator)
}

fn _ask(name, dtype, operand) { prim.call(name, cpu, [(dtype, [])], operand)[0] }

# A new generator. "torch" gives PyTorch's numbers for `device`. "philox" is faster, serves every
# device, and gives the same numbers on all of them.
fn Generator(seed, device=cpu, algorithm="torch") {
  _require_choice(algorithm, "algorithm", ["torch", "philox"])
  let (seed, model) = (_seed(seed), _named_generator(device, none))
  if algorithm == "philox" { prim.new_generator(seed, model, true) }
  else { prim.new_generator(seed, model, false) }
}

# Restarts one generator from `seed`, or by default those of all devices.
fn manual_seed(seed, device=none, generator=none) -> none {
  let seed = _seed(seed)
  prim.call("seed", cpu, [], _named_generator(device, generator), seed)
  if device == none and generator == none { manual_seed_all(seed) }
}

# Restarts the default generators of all GPUs from `seed`.
fn manual_seed_all(seed) -> none { prim.call("seed_gpus", cpu, [], _seed(seed)) }

fn _entropy() { prim.call("entropy", cpu, [(u64, [])])[0] }

# manual_seed with a seed from the operating system, which it gives as a u64.
fn seed(device=none, generator=none) {
  let fresh = _entropy()
  manual_seed(fresh, device, generator)
  fresh
}

# manual_seed_all with a seed from the operating system, which it gives as a u64.
fn seed_all() {
  let fresh = _entropy()
  manual_seed_all(fresh)
  fresh
}

# The seed, as a u64, that a generator last started from; by default the CPU's.
fn initial_seed(device=none, generator=none) {
  _ask("initial_seed", u64, _named_generator(device, generator))
}

# A generator's state as a u8 vector on the CPU; by default the CPU's.
fn get_rng_state(device=none, generator=none) {
  let generator = _named_generator(device, generator)
  prim.call("get_state", cpu, [(u8, [_ask("state_bytes", i64, generator)])], generator)[0]
}

fn _state(state, rank, type) {
  if prim.kind(state) == "Generator" { _fail_as_method() }
  if prim.kind(state) != "tensor" or state.dtype != u8 or state.ndim != rank {
    prim.fail(type, ", and not ", state)
  }
  state.cpu()
}

# Puts a generator back in a state that get_rng_state gave, here or in PyTorch.
fn set_rng_state(state, device=none, generator=none) -> none {
  let state = _state(state, 1, "a state must be u8[_]")
  prim.call("set_state", cpu, [], _named_generator(device, generator), state)
}

# The states of the GPUs' default generators, a row each.
fn get_rng_state_all() {
  let (count,) = prim.call("gpu_count", cpu, [(i64, [])])
  prim.call("get_gpu_states", cpu, [(u8, [count, 16])], count)[0]
}

# Sets the default generator of GPU `i` to row `i`.
fn set_rng_state_all(states) -> none {
  prim.call("set_gpu_states", cpu, [], _state(states, 2, "the states must be u8[_, _]"))
}
