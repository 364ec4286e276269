fn both(a: bool[N], b: bool[N]) { a and b }  # error: `&`, `|`, `~`
fn number(n: i64) { if n { print(n) } }      # error: compare it
