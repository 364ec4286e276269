fn made(element: dtype, x: element[N]) -> element[N] { x + x }

fn main() {
  print(made(u8, [200]))  # expect: [144]
}
