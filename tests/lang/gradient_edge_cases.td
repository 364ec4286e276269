fn guarded(x) { if x == 0 { 0.0 } else { x * sqrt(x) } }
fn main() {
  let (zero, four) = (sum(zeros([1])), sum(ones([4])))
  print(grad(guarded)(zero), grad(guarded)(four))                 # expect: 0.0 3.0
  print(grad(|x| norm(x) ** 2)(zeros([2])))                       # expect: [0.0, 0.0]
  print(grad(|x| x ** zero)(zero))                                # expect: 0.0
  print(grad(|x| max(x))(tensor([1.0, 3.0, 3.0])))                # expect: [0.0, 0.5, 0.5]
  print(grad(|x| sum(x * stop_gradient(x)))(tensor([2.0, 5.0])))  # expect: [2.0, 5.0]
  print(grad(grad(grad(|x| x ** 4)))(four))                       # expect: 96.0
  print(grad(|x| sum(x))(zeros([0])).shape)                       # expect: [0]
}
