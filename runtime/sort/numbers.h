// Sorts any number of distinct words. Many are first dealt into buckets by their leading bits, and
// the network finishes each bucket while it is in the cache.
#ifndef TD_RUNTIME_SORT_WORDS_H
#define TD_RUNTIME_SORT_WORDS_H

#include "runtime/abi.h"
#include "runtime/sort/network.h"

// `spare` has room for as many, and is overwritten.
void td_sort_words(uint64_t *words, uint64_t *spare, int64_t count);

// The same on several threads, where that pays. Gives a status.
int64_t td_sort_words_together(Worker *worker, const char *site, uint64_t *words, uint64_t *spare,
                               int64_t count);

// Runs `work` on parts of the range from 0 up to `count`, on several threads if there is enough to
// do. Gives a status.
typedef void RangeWork(void *data, int64_t begin, int64_t end);
int64_t td_share_range(Worker *worker, RangeWork *work, void *data, int64_t count,
                       int64_t step_cycles);

typedef struct {
    uint64_t low, high;
} WordSpan;

WordSpan td_find_span(const uint64_t *words, int64_t count);

// How many bits it takes to write the number.
static inline int td_bit_length(uint64_t n) { return n ? 64 - __builtin_clzll(n) : 0; }

#endif
