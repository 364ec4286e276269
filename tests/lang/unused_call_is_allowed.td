fn noisy(x) { print(x); x }

fn main() {
  noisy(1)  # expect: 1
  var flag = true
  if flag { noisy(2) } else { print("no") }  # expect: 2
  print("end")                               # expect: end
}
