fn gradient() { grad(|x| x) }  # error: `grad` is not available yet
