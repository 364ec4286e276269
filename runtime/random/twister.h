// MT19937, the engine of PyTorch's CPU generator, with the counters that its state holds.
#ifndef TD_RUNTIME_RANDOM_TWISTER_H
#define TD_RUNTIME_RANDOM_TWISTER_H

#include "runtime/random/lanes.h"

#include <stdbool.h>

typedef struct {
    int left, next; // `left - 1` words are still unused, from `next` on.
    bool has_spare, has_float_spare;
    double spare;      // The second normal number of a pair.
    float float_spare; // No draw uses it: it only passes from one of PyTorch's states to the next.
    uint32_t words[TWISTER_WORDS + LANES_SLACK];
} Twister;

void td_twister_seed(Twister *t, uint32_t seed);

// Takes from 1 to `wanted` words, not yet tempered, and returns how many.
int td_twister_take(Twister *t, int64_t wanted, const uint32_t **words);

// The next `count` outputs. `out` has room for LANES_SLACK more.
void td_twister_draw(Twister *t, int count, uint32_t *out);

#endif
