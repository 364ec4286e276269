struct Hook[F] { abs: F }

fn main() {
  print(Hook(abs=|x| x + 100).abs(-1))  # expect: 99
}
