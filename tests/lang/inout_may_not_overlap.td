struct Pair { a: f32[2], b: f32[2] }

fn add(inout x, y) { x += y }
fn same() { var x = ones([2]); add(x, x) }                    # error: overlaps
fn part() { var p = Pair([1, 2], [3, 4]); add(p.a, p.a[0]) }  # error: overlaps
fn slices() { var x = ones([4]); add(x[:2], x[1:3]) }         # error: overlaps
