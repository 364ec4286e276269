fn f(a: bool[N]) { a - a }  # error: does not take bools
