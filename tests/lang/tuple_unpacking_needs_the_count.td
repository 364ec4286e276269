fn f() { let (a, b) = (1, 2, 3) }  # error: into 2 names
