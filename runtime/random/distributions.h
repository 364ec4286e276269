// The distributions that the CPU and GPUs both draw. Their order is part of RUNTIME_CALLS.
#ifndef TD_RUNTIME_RANDOM_DISTRIBUTIONS_H
#define TD_RUNTIME_RANDOM_DISTRIBUTIONS_H

#define DISTRIBUTIONS(X, prefix)                                                                   \
    X(prefix##uniform)                                                                             \
    X(prefix##normal)                                                                              \
    X(prefix##exponential)                                                                         \
    X(prefix##bernoulli)                                                                           \
    X(prefix##dropout)                                                                             \
    X(prefix##thresholds)                                                                          \
    X(prefix##picks)                                                                               \
    X(prefix##randint)                                                                             \
    X(prefix##randperm)

#endif
