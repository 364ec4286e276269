fn stats(x: f32[M, N]) -> (f32[N], f32[M, M]) { (sum(x, axis=0), x @ x.T) }

fn main() {
  let (totals, gram) = stats(zeros([0, 2]))
  print(totals, gram.shape, stats(zeros([1, 0]))[1])  # expect: [0.0, 0.0] [0, 0] [[0.0]]
}
