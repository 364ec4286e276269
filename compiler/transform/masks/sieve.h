// Lists the chosen steps of a chunk without a branch. It looks up eight at a time in a table,
// stores them all, and moves on only past those that are chosen.
#ifndef TD_TRANSFORM_MASKS_SIEVE_H
#define TD_TRANSFORM_MASKS_SIEVE_H

#include "ir/build.h"

// A map that makes the mask, padded to whole groups.
typedef struct {
    Instr *nest, *is_inside;
    const Index *step;
} Sieve;

// Between the two, build a u8 that is 1 if `step` is chosen, and else 0. Ending gives the mask.
Sieve sieve_begin(Builder *b, const Index *steps);
Value *sieve_end(Builder *b, const Sieve *sieve, Value *is_chosen);

// The chosen steps as i32, and then numbers that mean nothing.
Value *sieve_list(Builder *b, Value *mask);

#endif
