struct Log { values: f32[_], name: str }

fn main() {
  var log = Log([], "log")
  for i in range(2) { log.values = concat([log.values, [f32(i)]]) }
  print(log)  # expect: Log(values=[0.0, 1.0], name="log")
}
