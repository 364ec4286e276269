const N = 5

struct Vector[N] { data: f32[N] }

fn main() {
  print(Vector([1, 2]))  # expect: Vector(data=[1.0, 2.0])
}
