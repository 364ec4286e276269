import nn
const NOISE = rand([2])  # error: a constant cannot use random generators
fn notation() { (rand([]) for i < 3) }  # error: index notation cannot use random generators
fn probability() { bernoulli(1.5, [2]) }  # error: a probability must be from 0 to 1, but this is 1.5
fn dropout() { nn.dropout(ones([2]), -0.1) }  # error: a probability must be from 0 to 1
fn empty() { randint(3, 3, [2]) }  # error: randint needs `low` < `high`, but they are 3 and 3
fn narrow() { randint(0, 257, [2], u8) }  # error: the range from 0 to 257 does not fit in u8
fn negative() { randint(-1, 2, [2], u64) }  # error: does not fit in u64
fn huge() { randint(0, 18446744073709551615, [2]) }  # error: does not fit in i64
fn reversed() { uniform(2, 1, [2]) }  # error: uniform needs `low` <= `high`
fn wide() { uniform(-3e38, 3e38, [2]) }  # error: does not fit in f32
fn spread() { normal(0, -1, [2]) }  # error: `std` cannot be negative or NaN
fn rate() { exponential(0, [2]) }  # error: `rate` must be positive
fn integers() { rand([2], i64) }  # error: rand draws floats, and not i64
fn sizes_apart() { rand(2, 3) }  # error: a shape is one argument
fn algorithm() { Generator(1, algorithm="pcg") }  # error: must be "torch" or "philox"
fn fraction() { manual_seed(0.5) }  # error: `seed` must be an integer
fn number() { rand([2], generator=42) }  # error: `generator` must be a Generator
fn method(g: Generator) { g.manual_seed(1) }  # error: a generator is given by name
fn both(g: Generator) { seed(cpu, g) }  # error: give `device` or `generator`, and not both
fn floats() { set_rng_state(zeros([5056])) }  # error: a state must be u8[_]
fn saved(g: Generator) { save("g.npy", g) }  # error: get_rng_state
