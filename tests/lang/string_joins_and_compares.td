fn main() {
  for i in range(2) {
    let name = "step" + str(i)
    print(name, name == "step1", name != "step1")
  }
  # expect: step0 false true
  # expect: step1 true false
  print(str(0.5) + str([1, 2]) + str(f32) + str(tensor([true])))  # expect: 0.5[1, 2]f32[true]
}
