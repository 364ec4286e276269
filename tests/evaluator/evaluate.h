// The plain meaning of the tensor IR: the oracle that tests compare compiled code with. It is never
// a way to run a user's program.
#ifndef TESTS_EVALUATOR_EVALUATE_H
#define TESTS_EVALUATOR_EVALUATE_H

#include "ir/ir.h"

// A tensor or scalar, as widened elements in row-major order.
typedef struct {
    DType dtype;
    int rank;
    int64_t sizes[MAX_RANK];
    Scalar *elements;
} Array;

int64_t array_count(const Array *array);

typedef struct {
    const Instr *failed_check; // NULL if the function ran to its end.
    const char *message;       // The failed check's template, filled in.
    const Array *results;      // Otherwise one for each of the function's.
    const char *printed;
    uint64_t places; // A hash of where its updates wrote.
    bool gave_up;    // It ran out of steps, and nothing else here is set.
} Evaluation;

// Runs `f` on one array for each of its parameters, sizes included, for at most `step_limit`
// instructions. Float sums and products accumulate in double. What the IR promises never happens
// (a subscript out of range, sizes that disagree) is an internal error, and so is touching a file.
Evaluation ir_evaluate(const Function *f, const Array *arguments, int64_t step_limit);

// The same, with inexact floats moved as tests/evaluator/jitter.h describes: differently for each
// seed.
Evaluation ir_evaluate_jittered(const Function *f, const Array *arguments, int64_t step_limit,
                                uint64_t seed);

#endif
