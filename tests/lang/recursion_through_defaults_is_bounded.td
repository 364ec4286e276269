fn f(x=f()) { x }  # error: nested too deeply
fn main() { f() }
