struct Model { noise: Generator, scale: f32 }

fn noisy(model: Model) -> f32 { model.scale * rand([], generator=model.noise) }

fn main() {
  manual_seed(42)
  let g = Generator(42)
  let alias = g
  print(rand([], generator=g), rand([]))  # expect: 0.88226926 0.88226926
  manual_seed(0)
  print(noisy(Model(alias, 1)), rand([]))  # expect: 0.91500396 0.4962566
  manual_seed(1, generator=alias)
  print(rand([], generator=g), rand([]))               # expect: 0.7576316 0.7682218
  print(initial_seed(generator=g), initial_seed(), g)  # expect: 1 0 <Generator>
}
