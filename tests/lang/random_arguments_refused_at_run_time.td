import nn

test "probability" { bernoulli(rand([]) + 1.5, [2]) }  # error: a probability must be from 0 to 1
test "NaN" { nn.dropout(ones([2]), rand([]) * nan) }  # error: a probability must be from 0 to 1, but this is nan
test "tensor" { bernoulli([0.5, -1.0]) }  # error: but these go from -1.0 to 0.5
test "range" { randint(0, randint(-3, 1, []), [2]) }  # error: randint needs `low` < `high`
test "std" { normal(0, [1.0, -1.0]) }  # error: `std` cannot be negative or NaN
test "weight" { multinomial([1.0, -1.0]) }  # error: weights cannot be negative, infinite or NaN
test "row" { multinomial([[1.0, 1.0], [0.0, 0.0]]) }  # error: a positive weight in every row
test "few" { multinomial([1.0, 0.0, 1.0], 3) }  # error: cannot draw 3 samples from fewer positive weights
test "other algorithm" {
  set_rng_state(get_rng_state(), generator=Generator(1, algorithm="philox"))  # error: the state of a philox generator has 32 bytes, but this one has 5056
}

test "GPU generator" {
  let g = if rand([]) < 2 { Generator(1, device=cuda:1) } else { Generator(1) }
  rand([2], generator=g)  # error: the generator is on cuda:1, but this draw is on cpu
}
