fn f(x: f32[N], k: i64) { x[-k] }  # error: so it must be negative

fn main() { f(ones([3]), -1) }
