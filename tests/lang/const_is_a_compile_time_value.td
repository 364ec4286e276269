const AXIS = LAST - 1
const LAST = 2
const TABLE = tensor([[1, 2], [3, 4]])

fn widen(x: f32[LAST]) -> f32[2 * LAST] { concat([x, x]) }

fn main() {
  for i in range(2) { print(sum(TABLE, axis=AXIS)[i]) }  # expect: 3
  # expect: 7
  print(widen([1, 2]))  # expect: [1.0, 2.0, 1.0, 2.0]
}
