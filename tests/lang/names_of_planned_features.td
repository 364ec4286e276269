fn draws() { randn([3]) }  # error: `randn` is not available yet
fn gradient() { grad(|x| x) }  # error: `grad` is not available yet
fn typed(g: Generator) { g }  # error: `Generator` is not available yet
