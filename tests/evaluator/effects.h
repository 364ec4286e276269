// The evaluator has no generators of its own, and calls the runtime's.
#ifndef TESTS_EVALUATOR_EFFECTS_H
#define TESTS_EVALUATOR_EFFECTS_H

#include "tests/evaluator/evaluate.h"

// Fills the results of an IR_CALL, whose types and sizes are set.
void evaluate_effect(Compiler *c, const Instr *call, Array *const *operands, Array *const *results);

#endif
