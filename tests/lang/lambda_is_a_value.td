fn compose(f, g) { |x| f(g(x)) }

fn main() {
  let inc = |x| x + 1
  print(compose(inc, |x| x * 2)(5), compose(abs, inc)(-5))  # expect: 11 4
}
