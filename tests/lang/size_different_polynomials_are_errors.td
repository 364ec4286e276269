fn names(a: f32[M], b: f32[N]) { a + b }  # error: sizes differ: M and N
fn offset(a: f32[N]) { a + a[1:] }        # error: sizes differ: N and N - 1
fn number(a: f32[N]) { a + [1, 2, 3] }    # error: sizes differ: N and 3
fn numbers() { ones([2]) + ones([3]) }    # error: sizes differ: 2 and 3
