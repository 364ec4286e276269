fn pair(xs: list[f32[N], 2]) { xs }
fn length() { pair([ones([1])]) }            # error: must be list[f32[N], 2]
fn sizes() { pair([ones([1]), ones([2])]) }  # error: sizes differ: 1 and 2
