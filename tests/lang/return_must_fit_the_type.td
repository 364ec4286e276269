fn early(x: f32[N]) -> f32[N] {
  if N == 0 { return 0 }  # error: the result of `early` must be f32[N]
  x
}

fn narrow(x: f64) -> f32 { x }          # error: narrow
fn size(x: f32[N]) -> f32[N] { x[1:] }  # error: sizes differ: N and N - 1
fn nothing(x: f32) -> f32 { print(x) }  # error: but this is none
