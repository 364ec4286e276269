import nn

fn main() {
  let table = nn.init_embedding(3, 2, padding_idx=-1).weight
  print(table == 0)  # expect: [[false, false], [false, false], [true, true]]
  print(nn.embedding([1], eye(2), padding_idx=1))  # expect: [[0.0, 1.0]]
  var row = 2
  nn.embedding([1], eye(2), row)  # error: `padding_idx` is 2, but there are 2 rows
}
