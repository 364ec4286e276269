// The evaluator's model of the freedom that compiled code has with floats: it may fuse a multiply
// with an add, reorder a reduction, approximate a maths function and keep a half float wide.
//
// Each function moves a result at random, by somewhat more than that freedom could, and leaves
// alone a result that every valid compilation gives exactly. The spread of several such evaluations
// is a tolerance that follows the conditioning of each element.
#ifndef TESTS_EVALUATOR_JITTER_H
#define TESTS_EVALUATOR_JITTER_H

#include "ir/op.h"

// With a seed of 0 nothing moves.
typedef struct {
    uint64_t seed, draws;
} Jitter;

// What is known of the terms of a sum or the factors of a product. A zeroed one has none.
typedef struct {
    int64_t count;
    double magnitude; // The sum of the absolute values of the finite ones.
    double grain;     // The largest power of two that divides them all; 0 if they are all 0.
} Summands;

void summands_add(Summands *terms, double term);
void summands_join(Summands *terms, const Summands *inner); // Those of a sum that has been added.

// These take the plain `result` of type `t`, which must be a float type.
double jitter_op(Jitter *jitter, Op op, DType t, const Scalar *operands, double result);
double jitter_sum(Jitter *jitter, DType t, const Summands *terms, double result);
double jitter_product(Jitter *jitter, DType t, const Summands *factors, double result);

// `wide` narrowed to the half float `t`, or left as it is, by the instruction whose result is `id`.
double jitter_narrow(Jitter *jitter, DType t, int id, double wide);

#endif
