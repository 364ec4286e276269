# input: v6 plain f64 2100 2
import nn

export fn main(v6: f64[2100, K]) {
  let v7 = v6 - f64(arange(K) % 7)
  let v8 = v6 - v7
  let v9 = ({ let e = (v8[i] / 4); e * sum(e) } for i)
  let v10 = { let (f, x) = (|d| nn.log_softmax(d, axis=0), v9); let (y, along) = jvp(f, x, x); let back = vjp(f, x, y)[1]; let (a, b) = (back * x, along * y); assert(not (abs(sum(a) - sum(b)) > 1e-7 * (sum(abs(a)) + sum(abs(b)) + sum(y * y) + 1)), "vjp and jvp disagree by " + str(sum(a) - sum(b))); back }
  (v10)
}
