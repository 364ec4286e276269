fn f(x: i64[N]) { x ** -1 }  # error: negative power
