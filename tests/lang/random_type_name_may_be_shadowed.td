struct Generator { weight: f32[2] }

fn sample(model: Generator, g: core.Generator) { model.weight * rand([2], generator=g) }

fn main() { print(sample(Generator([1, 0]), core.Generator(42))) }  # expect: [0.88226926, 0.0]
