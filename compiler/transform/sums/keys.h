// The tests, such as `label[n] == k`, without which a reduction's term counts for nothing.
#ifndef TD_TRANSFORM_SUMS_KEYS_H
#define TD_TRANSFORM_SUMS_KEYS_H

#include "transform/sums/ahead.h"

enum { MOST_KEYS = 4 };

// A test that some value equals one of a site's axes, plus an offset.
typedef struct {
    const Value *test, *value;
    int position;
    int64_t offset;
} Key;

typedef struct {
    Key items[MOST_KEYS];
    int count;
    Axes axes, choosers;     // The second are those that the keys' values vary with.
    const Value *multiplied; // If set, the term is this float times 0 or 1.
    IndexList needs;         // Each must be >= 0.
} Keys;

// At most one for each of `candidates`.
Keys keys_find(Algebra *a, const Site *s, Axes candidates);

// Binds the key's axis to the step that it names, and its test to true. Gives that step. If it
// names none, this gives the axis's extent, and binds its last step.
const Index *key_enter(Rewriter *r, const Site *s, const Key *key);

const Value *value_without_casts(const Value *x);

#endif
