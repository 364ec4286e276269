fn main() {
  let words = ["a", "b", "c", "d"]
  print(words[0], words[-1], len(words))  # expect: a d 4
  print(words[1:3], words[::-2])          # expect: ["b", "c"] ["d", "b"]
}
