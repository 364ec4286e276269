import optim  # error: `optim` is not available yet
