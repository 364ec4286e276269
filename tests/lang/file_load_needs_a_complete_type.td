fn untyped() { let x = load("x.npy") }                     # error: `load` needs a type
fn operand() { load("x.npy") + 1 }                         # error: a `load` without a type
fn open() { let x: list[f32[3]] = load("x.safetensors") }  # error: leaves one open
