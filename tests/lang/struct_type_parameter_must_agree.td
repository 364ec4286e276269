struct Adam[P] { m: P, v: P }

fn f(a: f32[N]) { Adam(a, (a, a)) }  # error: `Adam.v` must be f32[N]
