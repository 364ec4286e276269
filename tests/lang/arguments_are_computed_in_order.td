fn say(x) { print(x); x }
fn pair(a, b) { (a, b) }

fn main() {
  let p = pair(b=say(1), a=say(2))  # expect: 1
  # expect: 2
  print(p)  # expect: (2, 1)
}
