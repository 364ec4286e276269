fn f(words: list[str, 2]) {
  for i in range(2) { print(words[i]) }  # error: enumerate
}
