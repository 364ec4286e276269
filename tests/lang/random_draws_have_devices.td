fn follows(x: f32[N] on cuda:1) -> f32[N] on cuda:1 { x + rand([N]) }
fn portable(x: f32[N] on cuda) { x + rand([N], generator=Generator(1, algorithm="philox")) }
fn any_generator(x: f32[N] on D, g: Generator) -> f32[N] on D { x + randn([N], generator=g) }
fn placed() -> f32[2] on cuda:1 { rand([2], generator=Generator(1, device=cuda:1)) }
fn used_elsewhere(x: f32[N] on cuda) { x + rand([N], generator=Generator(1)) }  # error: devices differ
fn asked_elsewhere() {
  rand([2], device=cuda:0, generator=Generator(1))  # error: the generator is on cpu, but this draw is on cuda:0
}
