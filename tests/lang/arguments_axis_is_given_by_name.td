fn relu(x: f32[N]) { max(x, 0) }             # error: `maximum`
fn total(x: f32[N]) { x.sum(0) }             # error: `axis` must be given by name
fn torch_style(x: f32[N]) { sum(x, dim=0) }  # error: did you mean `axis`?
