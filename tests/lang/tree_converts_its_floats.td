struct Layer { w: f32[1], buffer b: f64, n: i64 }

fn main() {
  let half = (Layer([1], 2, 3), "x").to(f16)
  print(half[0].w.dtype, half[0].b.dtype, half[0].n.dtype, half[1])  # expect: f16 f16 i64 x
}
