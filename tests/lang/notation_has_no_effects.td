fn bump(inout n: i64) -> i64 { n += 1; n }
fn prints() { ({ print(i); i } for i < 2) }            # error: cannot print
fn assigns() { var n = 0; ({ n += 1; n } for i < 2) }  # error: cannot assign to `n`
fn passes() { var n = 0; (bump(n) for i < 2) }         # error: cannot assign to `n`
fn saves() { ({ save("x.npy", i); i } for i < 2) }     # error: cannot use files
fn strings() { ("a" for i < 2) }                       # error: an element must be a number
