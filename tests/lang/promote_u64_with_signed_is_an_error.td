fn f(a: u64[N], b: i8[N]) { a + b }  # error: no type holds both u64 and i8
