fn lengths() { tensor([[1, 2], [3]]) }  # error: sizes differ: 2 and 1
fn depths() { tensor([[1], 2]) }        # error: different ranks
fn words() { tensor([1, "two"]) }       # error: expected a tensor or a number
