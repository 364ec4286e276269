fn main() {
  let x = tensor([1.0, 2.0])
  let g = grad(|x| sum((x.cpu() ** 2).to(x.device) * x))(x)
  print(g, g.device == x.device)  # expect: [3.0, 12.0] true
}
