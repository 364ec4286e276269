# Each program is compared with the same stream drawn plainly, for both algorithms.
fn fresh(algorithm) { Generator(11, algorithm=algorithm) }

fn stream(algorithm) {
  let g = fresh(algorithm)
  var rows = zeros([12, 20])
  for i in range(12) { rows[i] = rand([20], generator=g) }
  rows
}

fn difference(a, b) { a - b }

fn check(algorithm, n: i64) {
  let s = stream(algorithm)
  let g = fresh(algorithm)
  let draw = || rand([20], generator=g)
  let same = |a, b| assert(all(a == b))

  same(draw() - draw(), s[0] - s[1])  # Equal calls are not merged.
  let _ = draw()                      # An unused one is not dropped.
  let x = draw()
  same(x + x[::-1] + max(x), s[3] + s[3][::-1] + max(s[3]))  # One that is used often is not repeated.
  same(difference(b=draw(), a=draw()), s[5] - s[4])  # Arguments draw as they are written.

  var last = x
  for _ in range(n) { last = draw() }  # It does not leave a loop, which runs twice.
  same(last, s[7])
  for _ in range(n - 2) { draw() }  # This loop does not run at all.
  if n > 5 { draw() }
  same(if n == 2 { draw() } else { draw() + draw() }, s[8])
  assert(n == 2 or draw()[0] > 0)
  while draw()[0] != s[10, 0] {}
  same(draw(), s[11])
}

test "torch" { check("torch", 2) }
test "philox" { check("philox", 2) }

test "seeding stays between the draws around it" {
  var rows = zeros([3, 2])
  for i in range(3) {
    manual_seed(42)
    rows[i] = rand([2])
  }
  assert(all(rows == [0.88226926, 0.91500396]))
}
