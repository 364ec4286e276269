fn f(t: (f32, f32)) { t + t }  # error: `map` applies a function
