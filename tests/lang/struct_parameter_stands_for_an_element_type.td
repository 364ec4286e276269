struct Buffer[T, N] { data: T[N] }

fn last(b: Buffer[T, N]) -> T { b.data[N - 1] }
fn bytes(b: Buffer[u8, _]) -> i64 { len(b.data) }

fn main() {
  print(last(Buffer(f64([1, 2]))), bytes(Buffer(u8([1, 2, 3]))))  # expect: 2.0 3
}
