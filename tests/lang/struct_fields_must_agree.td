struct Linear[I, O] { weight: f32[O, I], bias: f32[O] }

fn build(w: f32[M, N], b: f32[N]) { Linear(w, b) }  # error: sizes differ: M and N: `Linear.bias`
fn square(layer: Linear[N, N]) { layer }
fn pass(layer: Linear[A, B]) { square(layer) }  # error: sizes differ: A and B
