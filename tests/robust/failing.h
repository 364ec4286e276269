// Stands between tdc and the C library, and refuses memory when told to. mk/robust.mk lists the
// calls.
#ifndef TESTS_ROBUST_FAILING_H
#define TESTS_ROBUST_FAILING_H

#include <stdatomic.h>
#include <stdbool.h>

// Grants that many requests, and then refuses one, or all that follow. A negative number grants
// all.
void fail_after(long requests, bool stays_failing);

extern atomic_long refusals, mapped_bytes;

#endif
