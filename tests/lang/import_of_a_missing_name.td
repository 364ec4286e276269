from nn import rleu  # error: did you mean `relu`?
