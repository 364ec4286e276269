fn f(x: f32[N]) { x & 1 }  # error: `&` does not take floats
