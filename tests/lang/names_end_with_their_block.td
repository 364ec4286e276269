fn f() {
  { let inner = 1; print(inner) }
  inner  # error: unknown name `inner`
}
