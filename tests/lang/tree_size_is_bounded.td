fn doubled(t, n) { if n == 0 { t } else { doubled((t, t), n - 1) } }  # error: holds more than
fn wrapped(t, n) { if n == 0 { t } else { wrapped((t,), n - 1) } }    # error: nested more than
fn wide() { doubled(1, 40) }
fn deep() { wrapped(1, 200) }
fn long() { [0 for _ in range(10 ** 12)] }  # error: too long
