fn f() { 1 }
const f = 2  # error: `f` is defined twice
