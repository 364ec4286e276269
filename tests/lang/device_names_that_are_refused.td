fn unknown() { device("tpu") }    # error: `tpu` is not a device
fn large() { cuda:128 }           # error: from 0 to 127
fn number(x: f32[N]) { x.to(3) }  # error: expected a device
