fn f(width, height) { width * height }
fn few() { f(1) }                 # error: `f` needs a value for `height`
fn many() { f(1, 2, 3) }          # error: too many arguments
fn twice() { f(1, width=2) }      # error: `width` is given twice
fn misspelt() { f(1, heigth=2) }  # error: did you mean `height`?
