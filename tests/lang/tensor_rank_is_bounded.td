fn f() { zeros([1 for _ in range(17)]) }  # error: at most 16 axes
