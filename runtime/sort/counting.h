// Sorts of keys that have one or two bytes, by counting how often each value occurs.
#ifndef TD_RUNTIME_SORT_COUNTING_H
#define TD_RUNTIME_SORT_COUNTING_H

#include "runtime/sort/ranks.h"

// Gives the stable order, or else false if the keys are too wide or too few.
bool td_order_by_counting(const Keys *keys, int64_t count, int64_t *order);

#endif
