# Prices a call option by simulation, and gives the standard error of that price.
#
#   tdc run examples/monte_carlo.td paths=1000000 --seed 1
#
# The philox draws fuse with the arithmetic, so a step is one pass over the paths, on all threads.
# The result does not depend on how many threads there are.

struct Estimate { price: f32, error: f32 }

fn main(paths: i64, steps: i64 = 12, spot: f32 = 100, strike: f32 = 105, rate: f32 = 0.03,
        volatility: f32 = 0.2, years: f32 = 1) -> Estimate {
  # Without `--seed`, the default generator's seed is new in every run.
  let g = Generator(initial_seed(), algorithm="philox")
  let dt = years / steps
  let drift = (rate - volatility ** 2 / 2) * dt
  var prices = full([paths], spot)
  for _ in range(steps) {
    prices *= exp(drift + volatility * sqrt(dt) * randn([paths], generator=g))
  }
  let payoffs = exp(-rate * years) * maximum(prices - strike, 0)
  Estimate(mean(payoffs), std(payoffs) / sqrt(paths))
}
