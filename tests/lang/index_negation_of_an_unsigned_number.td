fn main() {
  var x = tensor([1, 2, 3])
  let k = u8(1)
  print(x[-k], x[-k:], x[:-u32(k)], [4, 5][-k])  # expect: 3 [3] [1, 2] 5
  print(x[-tensor([1, 3], dtype=u8)])            # expect: [3, 1]
  x[-k] = 7
  x[-(k + 1)] += 1
  print(x)  # expect: [1, 3, 7]
}
