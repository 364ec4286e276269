fn seed_of(g) { i64(initial_seed(generator=g)) }

fn first_above(limit: i64) -> Generator {
  for i in range(100) {
    let g = Generator(i, algorithm="philox")
    if i > limit { return g }
  }
  Generator(1000)
}

fn main() {
  var (older, old, kept) = (Generator(0), Generator(0), Generator(0))
  for i in range(1, 4) {
    let before = old
    for j in range(3) {
      (older, old) = (old, Generator(10 * i + j))
      if i == 1 and j == 1 { kept = old }
    }
    print(seed_of(before), seed_of(older), seed_of(old), seed_of(kept))
  }
  # expect: 0 11 12 11
  # expect: 12 21 22 11
  # expect: 22 31 32 11
  print(seed_of(first_above(6)), seed_of(first_above(200)))  # expect: 7 1000
}
