fn f(n: i64) { for i in n {} }  # error: `range(n)`
