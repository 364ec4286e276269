// Tensors whose elements lie at any strides. Failures leave a message in td_last_error().
#ifndef TD_RUNTIME_STRIDED_H
#define TD_RUNTIME_STRIDED_H

#include "runtime/datum.h"

// Copy between a tensor and dense row-major memory that does not overlap it.
void td_strided_pack(const Datum *from, void *dense);
void td_strided_unpack(Datum *to, const void *dense);

// The addresses from `low` up to `high` hold every element. Both are 0 if there is none.
typedef struct {
    uintptr_t low, high;
} Extent;
Extent td_strided_extent(const Datum *tensor);

// Sets `*shares` to whether an element of `a` has a byte in common with one of `b`; or, if `b` is
// NULL, with another of `a`. This is exact, so two columns of one matrix share nothing.
bool td_strided_overlap(const Datum *a, const Datum *b, bool *shares);

#endif
