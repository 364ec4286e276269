const A = A + 1  # error: depends on itself
