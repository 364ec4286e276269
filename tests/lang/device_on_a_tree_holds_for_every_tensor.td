struct Pair[N] { a: f32[N], b: f32[N] }

fn f(p: Pair[N] on cuda, x: f32[N] on cpu) { x + p.b }  # error: `p.b.to(cpu)`
