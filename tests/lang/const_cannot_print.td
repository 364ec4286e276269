const A = print(1)  # error: a constant cannot print
