fn large(x: u8[N]) { x + 256 }                  # error: 256 does not fit in u8
fn negative(x: u32[N]) { x * -1 }               # error: -1 does not fit in u32
fn listed() { tensor([1, 200], dtype=i8) }      # error: 200 does not fit in i8
fn stored() { var n = 9223372036854775808; n }  # error: does not fit in i64
fn float(x: f32) { x + 1e39 }                   # error: does not fit in f32
