fn seeds() { print(initial_seed(), initial_seed(device=cuda), initial_seed(device=device("cuda", 2))) }

fn main() {
  manual_seed(1)
  seeds()  # expect: 1 1 1
  manual_seed_all(2)
  seeds()  # expect: 1 2 2
  manual_seed(3, device=cuda:2)
  manual_seed(4, device=cpu)
  seeds()  # expect: 4 2 3

  # The last call wins, whether it seeds or sets a state.
  let state: u8[16] = [5, 0, 0, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0, 0, 0, 0]
  set_rng_state(state, device=cuda:0)
  seeds()  # expect: 4 5 3
  assert(all(get_rng_state(device=cuda) == state))
  manual_seed(6, device=cuda)
  print(get_rng_state(device=cuda:0)[::8])  # expect: [6, 0]
  set_rng_state_all(stack([state, state, state]))
  seeds()  # expect: 4 5 5
  set_rng_state(state[:8], device=cuda:2)
  print(get_rng_state(device=cuda:2)[::8])  # expect: [5, 0]
  set_rng_state_all(get_rng_state_all())

  let for_gpus = seed_all()
  assert(initial_seed() == 4 and initial_seed(device=cuda:2) == for_gpus)
  let for_all = seed()
  assert(for_all != for_gpus and initial_seed() == for_all and initial_seed(device=cuda) == for_all)
  let g = Generator(9, device=cuda:1)
  print(get_rng_state(generator=g)[::8])  # expect: [9, 0]
  assert(seed(generator=g) == initial_seed(generator=g) and initial_seed() == for_all)
}
