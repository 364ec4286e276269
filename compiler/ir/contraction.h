// Recognises contractions by their structure: matrix products, convolutions, distance tables.
#ifndef TD_IR_CONTRACTION_H
#define TD_IR_CONTRACTION_H

#include "ir/ir.h"

// Maps over the M axes and then the N axes, around reductions over the K axes of f(left, right),
// where `left` does not depend on N nor `right` on M. Batch axes are simply outside it.
typedef struct {
    const Instr *maps[MAX_RANK], *sums[MAX_RANK]; // Outermost first.
    int map_count, m_count, sum_count;
    Value *left, *right;
    Value *term;    // f(left, right): operations on those two and on constants.
    Value *total;   // The result of the outermost reduction.
    Value *element; // What the innermost map yields: `total`, or something computed from it.
    double m, n, k; // Estimates of the groups' sizes.
} Contraction;

// Whether `nest` is the first M axis of a contraction with enough reuse to be worth tiles.
bool contraction_match(Compiler *c, const Instr *nest, Contraction *found);

// Whether that is true of `instr` or of a nest inside it.
bool contraction_within(Compiler *c, const Instr *instr);

// A reduction that would be a contraction if the nests around it were maps, in order and alone.
typedef struct {
    Contraction inner; // Its `maps` are all the nests around it.
    const Instr *root; // The outermost M or N axis.
    InstrList batch;   // Those inside `root`.
    InstrList groups[2];
} BuriedContraction;

bool contraction_find_buried(Compiler *c, const Instr *sum, BuriedContraction *found);

// An operand as a matrix in memory: the strides along its own group and along K. One of them is 1.
typedef struct {
    const Index *own, *k;
} MatrixStrides;

// False unless the operand is a plain read of such a matrix. `group` is the nests of its own group.
bool contraction_operand_strides(Algebra *a, const Contraction *found, const Value *operand,
                                 const Instr *const *group, int count, MatrixStrides *strides);

// Whether the right operand is a plain read of windows, as in a convolution: each K axis has a
// stride of its own, and the N axes are runs of neighbouring elements, `run_stride` apart.
bool contraction_reads_windows(Algebra *a, const Contraction *found, const Instr *const *group,
                               int count, const Index **run_stride);

// Whether `value` changes with the axis of `nest`.
bool value_varies_with(Compiler *c, const Value *value, const Instr *nest);

#endif
