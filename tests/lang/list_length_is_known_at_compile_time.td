fn f(n: i64) { [i for i in range(n)] }  # error: must be known at compile time
