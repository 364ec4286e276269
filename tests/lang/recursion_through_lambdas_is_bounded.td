fn f() { (|g| g(g))(|g| g(g)) }  # error: nested more than
