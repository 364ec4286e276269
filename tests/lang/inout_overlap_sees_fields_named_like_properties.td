struct Odd { shape: i64, T: i64 }

fn add(inout x, y) { x += y }
fn same() { var odd = Odd(1, 2); add(odd.T, odd.T) }  # error: overlaps
