fn main() {
  let x = tensor([1, -2, 3])
  let kept: i64[K] = x[x > 0]
  let (a, b): (T[L], f64) = (u8([1]), 2)
  print(K, zeros([K]) + kept, T, L, b)  # expect: 2 [1.0, 3.0] u8 1 2.0
}
