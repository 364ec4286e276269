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

// Whether `nest` is the first M axis of a contraction with enough reuse to be worth tiles, or of
// one of those tiles.
bool contraction_match(Compiler *c, const Instr *nest, Contraction *found);
bool contraction_match_any_size(Compiler *c, const Instr *nest, Contraction *found);

// Whether the first is true of `instr` or of a nest inside it.
bool contraction_within(Compiler *c, const Instr *instr);

// Whether it is true of a nest around `instr`.
bool contraction_around(Compiler *c, const Instr *instr);

enum { MOST_ROWS_IN_TILE = 528 }; // On the CPU.

// Whether each term is one multiply-add of the operands as they are.
bool contraction_sums_float_products(const Contraction *found);
bool contraction_adds_dots(const Contraction *found); // Of words, by an operation that also adds.

// Whether there is work enough for each element of the operands and the result to transpose them.
bool contraction_repays_moves(const Contraction *found);

// A reduction that would be a contraction if the nests around it were maps, in order and alone.
typedef struct {
    Contraction inner; // Its `maps` are all the nests around it.
    const Instr *root; // The outermost M or N axis.
    InstrList batch;   // Those inside `root`.
    InstrList groups[2];
    bool is_interleaved; // A batch axis is the innermost, as in `ikc,jkc->ijc`.
} BuriedContraction;

bool contraction_find_buried(Compiler *c, const Instr *sum, BuriedContraction *found);

// Whether it would be one, but for the branch that it lies directly in.
bool contraction_under_branch(Compiler *c, const Instr *sum);

// Whether it would be one if it added up only that part of its term.
bool contraction_with_term(Compiler *c, const Instr *sum, Value *term, BuriedContraction *found);

// An operand as a matrix in memory: the strides along its own group and along K. One of them is 1.
typedef struct {
    const Index *own, *k;
} MatrixStrides;

// False unless the operand is a plain read of such a matrix. `group` is the nests of its own group.
bool contraction_operand_strides(Algebra *a, const Contraction *found, const Value *operand,
                                 const Instr *const *group, int count, MatrixStrides *strides);

// The right operand as *runs* of evenly spaced elements in memory: the rows of a matrix, or of a
// convolution's windows. The last axes of N, or of K, make up a run.
typedef struct {
    bool follow_k;
    int axes;
    int64_t step; // From one element to the next. It is 1 if they follow K.
    double length;
    bool is_whole; // There is one run for each step of the other group.
} Runs;

// False unless it is a plain read in which each axis has a stride of its own.
bool contraction_find_runs(Algebra *a, const Contraction *found, Runs *runs);

// Whether each term has one dense row.
static inline bool runs_are_rows(const Runs *runs) {
    return runs->is_whole && !runs->follow_k && runs->step == 1;
}

// Whether the runs follow N, and each is a whole number of dense vectors of so many lanes.
bool runs_hold_vectors(Algebra *a, const Contraction *found, const Runs *runs, int lanes);

// Whether `value` changes with the axis of `nest`. What a loop carries counts only after the loop.
bool value_varies_with(Compiler *c, const Value *value, const Instr *nest);

#endif
