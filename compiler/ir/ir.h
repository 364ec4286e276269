// The tensor IR: typed SSA with nesting regions.
//
// A function is a block, a block is a list of instructions, and some instructions hold blocks.
// Values never change. Every tensor is dense, and a rank-0 tensor is a scalar. Broadcasts, slices,
// reshapes and products have no instruction of their own: they are nests that read.
#ifndef TD_IR_IR_H
#define TD_IR_IR_H

#include "base/diag.h"
#include "ir/index.h"
#include "ir/machine.h"
#include "ir/op.h"

typedef struct Instr Instr;
typedef struct Block Block;
typedef VEC(Value *) ValueList;
typedef VEC(Instr *) InstrList;

typedef struct {
    DType dtype;
    int rank;
    const Index *const *sizes;
} Type;

// Where an instruction runs. The checker settles it once the devices are unified.
typedef enum { DEVICE_CPU, DEVICE_CUDA } DeviceKind;
typedef enum {
    GPU_CURRENT,
    GPU_NUMBERED,     // The index is `number`.
    GPU_OF_PARAMETER, // The index is the function's parameter at position `number`.
    // That of its first tensor operand, or with none the current one. The program chooses such a
    // GPU as it runs, and `number` only tells one choice from another.
    GPU_OF_OPERANDS,
} GpuChoice;
typedef struct {
    DeviceKind kind;
    GpuChoice gpu;
    int number;
} Placement;

struct Value {
    int id;
    Type type;
    Instr *def;                 // NULL for a block's parameter.
    Block *block;               // Where it is defined.
    const Index *low, *high;    // Inclusive bounds of an i64 scalar; NULL where unknown.
    const char *name;           // For messages and listings; may be NULL.
    const Placement *placement; // Where a tensor lies.
};

// NULL stands for the CPU.
static inline bool placement_is_gpu(const Placement *p) { return p && p->kind == DEVICE_CUDA; }
static inline bool value_on_gpu(const Value *value) {
    return value->type.rank && placement_is_gpu(value->placement);
}
static inline bool placements_equal(const Placement *x, const Placement *y) {
    if (!placement_is_gpu(x) || !placement_is_gpu(y))
        return placement_is_gpu(x) == placement_is_gpu(y);
    return x->gpu == y->gpu && x->number == y->number;
}

// Templates are those of runtime/abi.h: `{}` stands for the next operand.
#define INSTR_KINDS(X)                                                                             \
    X(CONST, "const")   /* `constant`, or for a string `text`. */                                  \
    X(TABLE, "table")   /* A constant tensor, whose elements are `data`. */                        \
    X(BLANK, "blank")   /* A tensor of sizes `indices`, whose elements must be set before use. */  \
    X(INDEX, "index")   /* indices[0] as an i64. */                                                \
    X(NONNEG, "nonneg") /* Whether indices[0] >= 0. */                                             \
    X(FIXED, "fixed")   /* Whether indices[0] becomes a constant. Specialising ends it. */         \
    X(OP, "op")         /* `op` on scalar operands. */                                             \
    X(CAST, "cast")     /* A scalar, converted to the result's type. */                            \
    X(NARROW, "narrow") /* f32 back to f16 or bf16 after arithmetic; need not round. */            \
    X(READ, "read")     /* operands[0] at `indices`, which are in range. */                        \
    X(NEST, "nest")     /* blocks[0] for each axis value below indices[0]; see Combine. */         \
    X(UPDATE, "update") /* operands[0] after the writes to the parameter of blocks[0]. */          \
    X(WRITE, "write")   /* Sets operands[0] at `indices` to operands[1]; adds if `flag`. */        \
    X(PREFETCH, "prefetch") /* See ir_prefetch. */                                                 \
    X(IF, "if")             /* What blocks[0] yields if operands[0], else what blocks[1] does. */  \
    X(LOOP, "loop")         /* See ir_begin_loop. */                                               \
    X(ARGSORT, "argsort")   /* The stable order along the last axis; descending if `flag`. */      \
    X(SORT, "sort")         /* See ir_sort; descending if `flag`. */                               \
    X(SORTED, "sorted")     /* See ir_sorted; descending if `flag`. The first pass ends it. */     \
    X(TRANSFER, "transfer") /* operands[0] on `placement`; see ir_transfer. Pinned if `flag`. */   \
    X(GPU_INDEX, "gpu_index") /* Of the GPU that operands[0] lies on, or of the current one. */    \
    X(CHECK, "check")         /* Fails unless operands[0], with the template `text`. */            \
    X(PRINT, "print")         /* Prints the template `text` and a line end. */                     \
    X(FORMAT, "format")       /* The template `text` as a string. */                               \
    X(SAME_TEXT, "same_text") /* Whether two strings are equal. */                                 \
    X(LOAD, "load")           /* The sizes, then the tensor, under key `text` in operands[0]. */   \
    X(SAVE, "save")           /* Writes to operands[0] the keys and tensors that follow. */        \
    X(PHILOX, "philox")       /* The u32 philox_word of the u64 operands, at indices[0]. */        \
    X(CALL, "call")           /* Calls the RuntimeEffect named `text`, in program order. */        \
    X(EXISTS, "exists")       /* Whether the path operands[0] exists. */                           \
    X(MARK, "mark") /* operands[0], as a value of its own. No gradient passes if `flag`. */        \
    /* The rest are those of ir/build_gradient.h, and gone once gradients have been made. */       \
    X(DERIVE, "derive") /* See ir_derive. */                                                       \
    X(RULE, "rule")     /* See ir_begin_rule. */                                                   \
    X(TALLY, "tally")   /* A sum that is being made, at first all zeros. */                        \
    X(ADD_TO, "add_to") /* Adds operands[1] to the tally operands[0], at `indices` or whole. */    \
    X(TOTAL, "total")   /* What the tally operands[0] has come to. */

#define INSTR_AS_ENUM(tag, name) IR_##tag,
typedef enum { INSTR_KINDS(INSTR_AS_ENUM) } InstrKind;

// How a nest makes one result from what its body yields at each step. Only the first two take
// tensors. Over no steps a sum is 0, a product 1, `min` and `max` the type's largest and smallest
// value (an infinity for floats) and a position 0.
#define COMBINES(X)                                                                                \
    X(STACK, "stack") /* A new axis at `join_axis`, which is 0 until layouts are chosen: a map. */ \
    X(CONCAT,                                                                                      \
      "concat") /* Pieces joined along `join_axis`; all but the last have indices[1] rows. */      \
    X(SUM, "sum")                                                                                  \
    X(PROD, "prod")                                                                                \
    X(MIN, "min")                                                                                  \
    X(MAX, "max")                                                                                  \
    X(ARGMIN, "argmin") /* The first position of the extreme; NaN beats everything. */             \
    X(ARGMAX, "argmax")                                                                            \
    X(CUMSUM, "cumsum") /* A vector of the results so far, the current step included. */           \
    X(CUMPROD, "cumprod")

#define COMBINE_AS_ENUM(tag, name) COMBINE_##tag,
typedef enum { COMBINES(COMBINE_AS_ENUM) } Combine;

// What an instruction may do besides giving its results, itself or in its blocks.
enum {
    MAY_FAIL = 1,      // It holds a check.
    MAY_MISBEHAVE = 2, // Run where it was not written, it may read out of range or never end.
    HAS_WRITES = 4,    // It writes to an update that encloses it, or adds to a tally.
    HAS_EFFECTS = 8,   // It prints or touches files.
};

// What the product of a tile knows of the whole. A tile's own sizes depend on the number of
// threads, so they must never decide the order of its sums.
typedef struct {
    double rows;      // An estimate. It is 0 for any other nest.
    int odd_columns;  // So many last columns may be summed in another order.
    bool is_streamed; // Few rows meet a wide matrix from memory. See schedule/product/stream.c.
    // If set, the tile's row at which its first column meets the diagonal. What lies below the
    // diagonal need not be computed.
    const Index *diagonal;
    // Whether it is a convolution with its filters in the lanes. The next two are then for
    // convolution_match, and the last is as in a WindowShape.
    bool has_filter_lanes, window_side, has_channels_last, has_lone_corners;
} WholeProduct;

// Whether a nest is a band of rows as in ir/squares.h, and if so whether it is stored past the
// caches.
typedef enum { SQUARES_NONE, SQUARES_CACHED, SQUARES_STREAMED } SquaresKind;

struct Instr {
    InstrKind kind;
    Span at; // Always in the user's source.
    const Placement *placement;
    Block *parent;
    ValueList operands, results;
    IndexList indices;
    Block *blocks[2];
    int traits;
    Op op;
    Scalar constant;
    const char *text;
    const void *data;
    // A nest with this flag was made to be stored, so fusion must not inline it. A scan with it is
    // of narrower numbers, and will be rounded to those. An operation or a narrowing with it has
    // copies elsewhere, so it must round as they do. An update with it is known to use nothing that
    // it has overwritten. A loop with it has no work for threads.
    bool flag;
    bool stays;      // For a nest: it is scratch of its block, and must not be hoisted out of that.
    bool runs_whole; // For a nest that was a loop: every step's checks count, whatever is used.
    bool is_distinct;  // For a write: no two steps of a nest around it name the same element.
    bool writes_apart; // For a nest: the same is known of its own steps.
    bool is_sweep;     // For a loop: it is a gradient's, so its totals have no set order.
    SquaresKind squares;
    int join_axis; // If a result has no such axis, its last.
    WholeProduct whole;
    VEC(Combine) combines;
};

struct Block {
    Instr *owner; // NULL for a function's body.
    Block *parent;
    int depth;
    ValueList params, yields;
    InstrList instrs;
    IndexList facts; // Each is >= 0 throughout the block; those of its parents are included.
    int traits;      // Those of its instructions so far.
    Map known;       // Its pure instructions, by content.
};

// What --check-nan has still to guard.
typedef enum { NANS_UNCHECKED, NANS_IN_VALUES, NANS_IN_DERIVATIVES } NanChecks;

typedef struct Function {
    Algebra *algebra;
    const char *name;
    NanChecks nan_checks;
    Block *body;          // Its parameters and yields are the function's.
    ValueList writable;   // The `inout` parameters, whose memory the function may reuse.
    VEC(int) last_values; // For each of those, the position of its last value among the yields.
    int threads;          // How many it is tiled for, or 0 if unknown. Never changes a result.
    Machine machine;      // What it is tiled for; all 0 if unknown.
    bool has_byte_dots;   // Likewise, whether `dot_bytes` is one instruction.
    bool has_half_dots;   // Whether `dot_halves` is, and a quick one.
    bool is_placed;       // It uses GPUs, and keeps the rules of ir/verify_placement.c.
    int derivative_order; // How deeply the derivatives that it was made from were nested.
    int first_id;         // None of its values has a lower id.
    // If set, for each result, a bit for each axis of one step that it lacks until the last passes.
    const unsigned *dropped_axes;
    // If set, whether each parameter is the size of an open batch. After the last pass, another
    // function may run in place of this one when each of those is from 1 to its `most_rows`.
    const bool *is_batch;
    bool has_large_items; // The batch is not of products' rows, and only one item is too few.
    const struct Function *for_fewer;
    int64_t most_rows;
} Function;

// A library is tiled once, for all processors.
static inline int64_t function_l1_bytes(const Function *f) {
    return f->machine.l1_bytes ? f->machine.l1_bytes : 32 << 10;
}
static inline int64_t function_l2_bytes(const Function *f) {
    return f->machine.l2_bytes ? f->machine.l2_bytes : 1 << 20;
}
static inline int function_lanes(const Function *f, DType dtype) {
    return (f->machine.vector_bytes ? f->machine.vector_bytes : 64) / dtype_bytes(dtype);
}
static inline int function_threads(const Function *f) { return f->threads ? f->threads : 8; }

// Whether it is a parameter that must be copied before it is changed.
bool function_borrows(const Function *f, const Value *value);

// A table with a zeroed T for each of a function's values, and a value's position in it.
#define VALUE_TABLE(f, T)                                                                          \
    NEW_ARRAY((f)->algebra->c, T, (f)->algebra->value_count - (f)->first_id + 1)
static inline int value_slot(const Function *f, const Value *value) {
    return value->id - f->first_id;
}

static inline Value *nest_axis(const Instr *nest) { return nest->blocks[0]->params.items[0]; }
static inline const Index *nest_extent(const Instr *nest) { return nest->indices.items[0]; }
// Where the nest's axis lies in a result of that rank.
static inline int nest_join_axis(const Instr *nest, int rank) {
    return nest->join_axis < rank ? nest->join_axis : rank - 1;
}
static inline bool combine_stacks(Combine how) { return how == COMBINE_STACK; }
static inline bool combine_sums(Combine how) { return how == COMBINE_SUM; }
static inline bool combine_collects(Combine how) { return how <= COMBINE_CONCAT; }
static inline bool combine_folds(Combine how) { return how >= COMBINE_SUM && how <= COMBINE_MAX; }
static inline bool combine_stacks_or_folds(Combine how) {
    return combine_stacks(how) || combine_folds(how);
}
static inline bool combine_locates(Combine how) {
    return how == COMBINE_ARGMIN || how == COMBINE_ARGMAX;
}
static inline bool combine_scans(Combine how) { return how >= COMBINE_CUMSUM; }
static inline bool combine_reduces(Combine how) {
    return !combine_collects(how) && !combine_scans(how);
}

// Whether `inner` is `outer` or lies inside it.
bool block_contains(const Block *outer, const Block *inner);

// Whether `block` is one of the instruction's blocks or lies inside one.
bool instr_contains(const Instr *instr, const Block *block);

// How many instructions it is, with those in its blocks.
int instr_size(const Instr *instr);

// The instruction of that kind which defines `value`, or NULL.
static inline Instr *value_def(const Value *value, InstrKind kind) {
    return value->def && value->def->kind == kind ? value->def : NULL;
}

// The same for an operation.
static inline Instr *value_op(const Value *value, Op op) {
    return value_def(value, IR_OP) && value->def->op == op ? value->def : NULL;
}

// Which of its instruction's results `value` is.
int result_position(const Value *value);

// A selection, or one result of a branch. The first side is taken if the condition holds.
typedef struct {
    const Value *condition, *sides[2];
} Fork;
bool fork_find(const Value *x, Fork *found);

// Whether `value` is a numeric constant, and which.
bool value_constant(const Value *value, Scalar *out);
bool value_is_float_zero(const Value *x);

// What an operation or a cast makes of those numbers.
Scalar instr_evaluate(const Instr *instr, const Scalar *operands);

// What a reduction or scan gives over no steps.
Scalar combine_identity(Combine how, DType t);
Op combine_op(Combine how); // What joins two of its values.

// What an atom that is no value does to its two indices.
static inline Op atom_op(const Atom *atom) {
    static const Op ops[] = {
        [ATOM_DIV] = OP_FLOORDIV, [ATOM_MOD] = OP_MOD, [ATOM_MIN] = OP_MIN, [ATOM_MAX] = OP_MAX};
    return ops[atom->kind];
}

// Calls `visit` on every value that the instruction or its blocks use, repeats included: operands,
// the values in indices and in sizes, and yields.
void instr_visit_uses(const Instr *instr, void (*visit)(void *data, Value *used), void *data);

// The values that it uses and that are defined outside it, once each.
ValueList instr_free_values(Compiler *c, const Instr *instr);

#endif
