fn main() {
  let a = 1 +
      2
  let b = [1,
           2,]
  let c = tensor(b)
    .sum()
  let f = |x|
    x + 1
  print(a, c, f(1))  # expect: 3 3 2
  if a == 4 { print("no") }
  else { print("yes") }  # expect: yes
}
