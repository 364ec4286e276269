// What the sorters for any processor have in common.
#define TARGET
#include "runtime/sort/sorter_body.h"

INLINE Row exchange(Row x, int flips) {
    Row moved = x;
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i++) moved[i] = x[i ^ flips];
    return moved;
}

INLINE Row blend(Row early, Row late, int bit) {
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i++) early[i] = i & bit ? late[i] : early[i];
    return early;
}

INLINE int deal(Row x, Number pivot, Number *low, Number *end) {
    int above = 0;
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i++) above += deal_one(x[i], pivot, low + i - above, end - above);
    return above;
}
