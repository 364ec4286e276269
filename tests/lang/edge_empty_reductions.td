fn main() {
  print(argmin(zeros([0, 3]), axis=1).shape, max(zeros([0, 0]), axis=1).shape)  # expect: [0] [0]
  print(sum(zeros([0])), prod(zeros([0])), sum(zeros([2, 0]), axis=1))  # expect: 0.0 1.0 [0.0, 0.0]
  for n in range(1, -1, -1) { print(max(zeros([n]))) }  # error: maximum of an empty axis
  # expect: 0.0
}
