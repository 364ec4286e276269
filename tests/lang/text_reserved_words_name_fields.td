struct Pipe { in: i64, for: i64 }

fn main() {
  let test = Pipe(in=1, for=2)
  print(test.in + test.for)  # expect: 3
}
