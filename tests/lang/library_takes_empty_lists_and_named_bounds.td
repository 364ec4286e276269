fn main() {
  print(all([]), any([]), all([true, false]))    # expect: true false false
  print(arange(stop=2), arange(stop=5, step=2))  # expect: [0, 1] [0, 2, 4]
}
