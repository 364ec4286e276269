// The instructions that ask for gradients, and those that gradients are first made of.
#ifndef TD_IR_BUILD_GRADIENT_H
#define TD_IR_BUILD_GRADIENT_H

#include "ir/build.h"

// `x` as a value of its own. One that `stops` passes no gradient. Any other stays in the current
// block, to be an input of a derivative.
Value *ir_mark(Builder *b, Value *x, bool stops);

// The derivative of the outputs by the inputs, which are marks in the current block. In reverse, a
// seed is an output's cotangent, and there is a result for each input. Going forward, a seed is an
// input's tangent, made before the marks, and there is a result for each output. All are floats.
typedef struct {
    ValueList inputs, outputs, seeds;
    bool is_forward;
} Derivative;
ValueList ir_derive(Builder *b, Derivative d);
Derivative derivative_of(const Instr *derive);

// A rule gives its first `count` operands as they are, and has their derivative by the others, its
// arguments. blocks[0] takes the results and their cotangents, and yields those of the arguments.
// blocks[1] takes the results and the arguments' tangents, and yields those of the results. The
// caller enters each block that a derivative will need, and sets its yields.
Instr *ir_begin_rule(Builder *b, ValueList operands, int count);
ValueList ir_end_rule(Builder *b, Instr *rule);
ValueList rule_arguments(const Instr *rule);

// A tally may be added to from any depth, in any order, until its one total is taken in its own
// block. With NULL for `subscripts`, `amount` is like the whole tally; if that is no scalar, no
// nest may lie between the two.
Value *ir_tally(Builder *b, Type type);
void ir_add_to(Builder *b, Value *tally, const Index *const *subscripts, Value *amount);
Value *ir_total(Builder *b, Value *tally);

#endif
