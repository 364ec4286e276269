// A quicksort of signed numbers. It deals them back and forth between two arrays, and a network
// finishes each small part.
#ifndef TD_RUNTIME_SORT_NUMBERS_H
#define TD_RUNTIME_SORT_NUMBERS_H

#include "runtime/abi.h"
#include "runtime/sort/sorter.h"

typedef struct {
    const Sorter *sorter;
    void *numbers, *spare; // The second has room for as many, and is overwritten.
    int64_t count;
    int64_t first, end; // The places that are wanted. The others may be left with anything.
    NumberSpan span;    // It holds them all.
    const char *site;
} NumberSort;

// On several threads, where that pays. Gives a status.
int64_t td_sort_numbers(Worker *worker, const NumberSort *sort);

// Runs `work` on parts of the range from 0 up to `count`, on several threads if there is enough to
// do. Gives a status.
typedef void RangeWork(void *data, int64_t begin, int64_t end);
int64_t td_share_range(Worker *worker, RangeWork *work, void *data, int64_t count,
                       int64_t step_cycles);

// How many bits it takes to write the number.
static inline int td_bit_length(uint64_t n) { return n ? 64 - __builtin_clzll(n) : 0; }

// Room for a short row, which would spend much of its time on the heap.
typedef struct {
    int64_t numbers[256];
} SmallSpare;

static inline void *td_take_spare(Worker *worker, SmallSpare *small, int64_t bytes,
                                  const char *site) {
    return bytes <= (int64_t)sizeof *small ? small->numbers : td_rt_alloc(worker, bytes, site);
}

static inline int64_t td_drop_spare(Worker *worker, const SmallSpare *small, void *spare) {
    return spare == small->numbers ? 0 : td_rt_free(worker, spare);
}

#endif
