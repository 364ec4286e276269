fn vector() { grad(|x| x * 2)(ones([2])) }  # error: gives one float
fn integers() { grad(|n| sum(f32(n)))(arange(3)) }  # error: is taken by floats
fn drawn() { grad(|s| sum(normal(0, s, [3])))(1.0) }  # error: this draw has no derivative
fn captured() { grad(|s| custom_vjp(|x| x * s, |x, y, g| g)(s))(1.0) }  # error: what it captures
fn cotangent() { vjp(|x| x, ones([2]), ones([3])) }  # error: the cotangent has f32[3]
fn rule() { grad(|x| sum(custom_vjp(|x| x, |x, y, g| ones([3]))(x)))(ones([2])) }  # error: the rule's result has f32[3]
