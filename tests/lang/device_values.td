fn main() {
  print(cpu, cuda:1, device("/device:GPU:1"), device("CPU:0"), device("cuda", 2))  # expect: cpu cuda:1 cuda:1 cpu cuda:2
  print(cpu == cuda, cuda:1 == device("gpu:1"), cuda:0 != cuda:1, cpu == "cpu")  # expect: false true true true
}
