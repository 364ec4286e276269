fn exact(x: f32[N]) { softmax(x) }  # error: did you mean `nn.softmax`? It needs `import nn`

fn near(x: f32[N]) { x.sofmax() }  # error: did you mean `nn.softmax`?

fn python() { True }  # error: in td it is `true`

fn numpy(x: f32[N]) { x.astype(f16) }  # error: in td it is `to`

fn undeclared() { total = 1 }  # error: declare it with `let total = ...`, or with `var`

fn size(x: f32[rows]) { x }  # error: a size variable starts with a capital letter
