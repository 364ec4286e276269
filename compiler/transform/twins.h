// A *twin* of a wide integer is its low 8, 16 or 32 bits, computed with no wide step. Sums and
// products only need their operands' low bits. A quotient, an extreme or a comparison needs twins
// that are *exact*: whose values are known to lie in the range of the narrow type.
#ifndef TD_TRANSFORM_TWINS_H
#define TD_TRANSFORM_TWINS_H

#include "ir/build.h"

typedef struct {
    bool exists;
    double low, high; // Of the wide value; infinite if not known.
    int steps;        // Roughly how many operations it took.
    bool packs_masks; // It takes a bool that wider numbers gave, which costs a few shuffles.
    Value *value;     // Signed. NULL while there is no builder.
} Twin;

// Without a builder, these functions only tell what would come of them.
typedef struct {
    Builder *b;
    int bytes;
} Width;

DType twin_dtype(Width w);
bool twin_is_exact(Width w, Twin x);

// The twin's value in the type, signed or not, in which it is exact.
Value *twin_exact_value(Width w, Twin x);

Twin twin_constant(Width w, int64_t n);

// Of a bool, or of an integer of type `t` that is no wider than the twin.
Twin twin_source(Width w, DType t, Value *source);

// Forgets the range if the wide type `t` would wrap.
Twin twin_within(Twin x, DType t);

// An operation of one operand takes it twice. A comparison gives a bool as its `value`.
Twin twin_op(Width w, Op op, Twin x, Twin y);

// One that may be either, and the sum of up to `count` terms. The caller gives these their values.
Twin twin_either(Twin x, Twin y);
Twin twin_total(Twin term, int64_t count);

#endif
