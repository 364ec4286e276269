fn line(x, slope=2, offset=slope + 1) { slope * x + offset }

fn main() {
  print(line(1), line(1, 3), line(offset=0, x=5))  # expect: 5 7 10
}
