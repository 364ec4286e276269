// What the two ways of starting a sort of numbers share.
#ifndef TD_RUNTIME_SORT_PARTS_H
#define TD_RUNTIME_SORT_PARTS_H

#include "runtime/sort/numbers.h"

// Numbers that belong at the places from `start` on.
typedef struct {
    int64_t start, count;
    NumberSpan span;
    bool is_in_spare;
    bool is_lopsided; // A sampled pivot has just taken few from it.
} Part;

static inline uint64_t width_of(NumberSpan span) {
    return (uint64_t)span.high - (uint64_t)span.low;
}

void td_sort_part(const NumberSort *s, Part part);

// buckets.c. The second gives a status.
bool td_suits_buckets(const NumberSort *s);
int64_t td_sort_by_buckets(Worker *worker, const NumberSort *s);

#endif
