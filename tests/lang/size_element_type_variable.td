fn doubled(x: T[N], extra: T) -> T[N] { x + x + extra + T(1) }

fn main() {
  print(doubled(u8([200]), 1), doubled(f64([0.25]), 1))  # expect: [146] [2.5]
}
