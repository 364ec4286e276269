fn f() { "step" + 1 }  # error: `str(x)`
