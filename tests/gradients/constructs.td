# Functions that use each construct of the language, for test_constructs.py.

fn convolved(x, w) { (sum(x[i + k] * w[k] for k < len(w)) for i < len(x) - len(w) + 1) }

fn strided(x, w) { (sum(x[c, 2 * i + k] * w[c, k] for c < 3, k < 3) for i < (x.shape[1] - 1) // 2) }

fn guarded(x, w) {
  (sum(if i + k > 0 and i + k <= x.shape[1] { x[c, i + k - 1] * w[c, k] } else { 0.0 }
       for c < 3, k < 3) for i < x.shape[1])
}

fn causal(q, k) {
  ({ let w = nn.softmax(k[:i + 1] @ q[i]); w @ k[:i + 1] } for i < len(q))
}

fn layers(x, w) { tanh(tanh(x @ w.T) @ w) }

fn kernel(x, y) { (sum(exp(-sum((x[i, c] - y[j, c]) ** 2 for c) / 20) for j) for i) }

fn segments(x, starts) { (sum(x[starts[s]:starts[s + 1]] ** 2) for s < len(starts) - 1) }

fn set(x, v) { var y = x; y[1] = v; y[0, 2] = v[0] * v[1]; y[:, ::2] *= 2; y * y }

fn shifted(x) { var y = x; y[1:] = y[:-1] * y[1:]; y }

fn scattered(x, v, ids) { var y = x; y[ids] += v * x[0]; y * y }

fn last_wins(x, rows, ids) { var y = x; y[ids] = rows; y * y }

fn masked(x, v) { var y = x; y[x > 0] = v[0] * v[1]; y[x < -1] *= 3; y * y }

fn chosen(x, s) { if s > 0 { x * s } else if s > -5 { sin(x) * s } else { x } }

fn resized(x, s) { sum((if s > -9 { x[1:] } else { x }) ** 3) }

fn early(x) { for i in range(len(x)) { if i > 2 { return x[i] * x[i - 1] * x } }; x }

fn recurrent(xs, w, h0) {
  var h = h0
  var all = zeros([len(xs), len(h0)], f64)
  for t in range(len(xs)) {
    h = tanh(w[:, :len(h0)] @ h + xs[t, :len(h0)])
    all[t] = h
  }
  (h, all)
}

fn until(x, s) {
  var (y, total) = (x, f64(0))
  while total < 20 { y = sin(y * s) + 1; total += sum(y) }
  (y, total)
}

fn skipping(x) {
  var total = x[0]
  for i in range(1000000000) {
    if i == 1 { continue }
    if i >= len(x) { break }
    total = total * x[i] + 1
  }
  total
}

fn nested(x) {
  var y = x
  for i in range(3) { for j in range(i, -1, -1) { y = sin(y) * x[j] + y } }
  y
}

fn swapped(x, y) { var (a, b) = (x, y); for _ in range(3) { (a, b) = (b, sin(a) * b) }; a }

fn growing(x) {
  var y: f64[_] = x[:1]
  for i in range(len(x)) { y = concat([y * x[i], sin(y[-1:])]) }
  y
}

fn filled(x) {
  var y = x
  for t in range(1, len(x)) { y[t] = sin(y[t - 1]) * y[t] }
  y
}

fn leapfrog(x) {
  var (p, v) = (x, x * 0.5)
  for t in range(len(x) - 1) {
    p[t + 1] = p[t] + 0.1 * v[t]
    v[t + 1] = v[t] - sin(p[t + 1]) * mean(p[:t + 1])
    p[t] *= v[t + 1]
  }
  (p, v)
}

fn table(x) {
  var d = x
  for i in range(1, x.shape[0]) {
    for j in range(1, x.shape[1]) {
      if j % 5 != 0 { d[i, j] += 0.3 * sin(d[i - 1, j] * d[i, j - 1]) }
    }
    d[i, 0] = d[i, 0] * d[i, 1]
  }
  d
}

fn walked(x) {
  var (y, t) = (x, 0)
  while t < 7 { y[t % 3] = sin(y[(t + 1) % 3] * y[t % 3]); t += 1 }
  y
}

fn orbit(start, w) { var y = start; for t in range(len(w)) { y = sin(y * w[t]) + y }; y }

fn rooted(x) { var y = x; while abs(y * y - x) > 1e-14 { y = (y + x / y) / 2 }; y }

fn dropped(x, algorithm) {
  let g = Generator(3, x.device, algorithm)
  var y = nn.dropout(x, 0.3, generator=g)
  for i in range(3) {
    if i != 1 { y = nn.dropout(sin(y) * x, 0.2, generator=g) }
    for _ in range(2) { y = y * y[0] * rand([], f64, generator=g) + x }
  }
  if y[0, 0] < 1e9 { y * randn(y.shape, f64, generator=g) } else { y }
}

fn cube(x) { x * x * x }
fn ruled(x) { custom_vjp(cube, |x, _, g| 3 * g * x * x)(x) }
fn own_slope(x) { custom_vjp(exp, |x, _, g| g * own_slope(x))(x) }
fn polar(x, y) {
  custom_vjp(|x, y| (x * cos(y), x * sin(y)),
             |x, y, (u, v), (du, dv)| (du * cos(y) + dv * sin(y), dv * u - du * v))(x, y)
}
