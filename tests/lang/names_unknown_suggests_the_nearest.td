fn local(weight: f32) { wieght }     # error: did you mean `weight`?
fn library(x: f32) { sqr(x) }        # error: did you mean `sqrt`?
fn module(x: f32[N]) { nn.relu(x) }  # error: add `import nn`
fn type(x: f33) { x }                # error: unknown name `f33`
