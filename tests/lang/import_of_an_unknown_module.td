import numpy  # error: unknown module `numpy`
