fn f(a: f32) { map(|x, y| x + y, (a, a), (a, a, a)) }  # error: the trees do not match
