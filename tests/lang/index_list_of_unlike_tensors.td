fn sizes(a: f32[2], b: f32[3], i: i64) { [a, b][i] }  # error: enumerate(items)

fn dtypes(a: f32[2], b: i64[2], i: i64) { [a, b][i] }  # error: must be known at compile time

fn alike(a: f32[N], b: f32[N], i: i64) -> f32[N] { [a, b][i] }
