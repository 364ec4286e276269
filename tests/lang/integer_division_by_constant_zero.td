fn f(x: i64[N]) { N // 0 }  # error: integer division by zero
