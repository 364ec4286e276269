// The only way to make tensor IR.
//
// The builder folds constants, reuses an equal pure instruction, drops checks that it can prove,
// and places each instruction in the outermost block where that is safe. So what comes back may be
// an existing value, and may live outside the current block. It trusts its caller: types must fit,
// and subscripts must have been checked.
#ifndef TD_IR_BUILD_H
#define TD_IR_BUILD_H

#include "ir/ir.h"

typedef struct {
    Compiler *c;
    Algebra *algebra;
    Function *function;
    Block *block;               // Where instructions go. The caller may set it to any open block.
    Span at;                    // Copied to each new instruction, as is the placement.
    const Placement *placement; // NULL is the CPU.
    bool keeps_kernels; // Only constants and index arithmetic leave an outermost nest on a GPU.
} Builder;

Builder ir_new_function(Algebra *algebra, const char *name);
Type ir_type(Compiler *c, DType dtype, int rank, const Index *const *sizes); // Copies `sizes`.
Type ir_stacked_type(Compiler *c, const Index *steps, Type row);
static inline Type ir_scalar_type(DType dtype) { return (Type){.dtype = dtype}; }

// Parameters are in order of creation. A size is an i64 that is never negative.
Value *ir_param(Builder *b, Type type, const char *name);
Value *ir_size_param(Builder *b, const char *name);
void ir_return(Builder *b, ValueList results);

// Scalars. ir_int and ir_float convert the number to `dtype`.
Value *ir_const(Builder *b, DType dtype, Scalar value);
Value *ir_int(Builder *b, DType dtype, int64_t n);
Value *ir_float(Builder *b, DType dtype, double x);
Value *ir_bool(Builder *b, bool truth);
Value *ir_string(Builder *b, const char *text);
Value *ir_op(Builder *b, Op op, Value *const *operands);
Value *ir_unary(Builder *b, Op op, Value *x);
Value *ir_binary(Builder *b, Op op, Value *x, Value *y);
Value *ir_fold(Builder *b, Combine how, ValueList terms); // From the left; at least one.
Value *ir_select(Builder *b, Value *condition, Value *x, Value *y);
Value *ir_cast(Builder *b, Value *x, DType dtype);
Value *ir_narrow(Builder *b, Value *x, DType dtype); // See IR_NARROW.

// The second is for floats, and does without `pow` for more exponents: those of which the third is
// true. It must not be differentiated.
Value *ir_power(Builder *b, Value *x, Value *y);
Value *ir_plain_power(Builder *b, Value *x, Value *y);
bool ir_power_is_plain(Algebra *a, const Value *y);

Value *ir_philox(Builder *b, Value *key, Value *stream, const Index *position);

// Between i64 values and the index algebra. Arithmetic and comparisons on sizes and axes enter the
// algebra by themselves. ir_to_index also sees through arithmetic on other i64 values.
Value *ir_index(Builder *b, const Index *x);
const Index *ir_to_index(Builder *b, Value *x);
const Index *ir_as_index(Algebra *a, Value *x); // Sees through constants and ir_index only.
// A plain value in its place, so that the algebra does not take it apart. It must be no farther
// from zero than LARGEST_OPAQUE.
#define LARGEST_OPAQUE (INT64_C(1) << 50)
const Index *ir_opaque(Builder *b, const Index *x);
// An i64 again, with a range that the branches around the current block make sure of.
Value *ir_within(Builder *b, Value *x, int64_t low, int64_t high);
Value *ir_nonnegative(Builder *b, const Index *x);
Value *ir_is_fixed(Builder *b, const Index *x);
Value *ir_index_equal(Builder *b, const Index *x, const Index *y);

// Whether `x >= 0` here, given the enclosing extents and conditions.
bool ir_proves(Builder *b, const Index *x);

// Whether every value in `x` can be used in the current block.
bool ir_index_visible(const Builder *b, const Index *x);

// Tensors. A read takes one subscript an axis, and gives a scalar back as it is. ir_stack joins
// values of one type along a new leading axis. ir_table keeps `data`, which is dense.
Value *ir_read(Builder *b, Value *tensor, const Index *const *subscripts);
Value *ir_zeros(Builder *b, Type type);
Value *ir_blank(Builder *b, Type type);
Value *ir_convert(Builder *b, Value *tensor, DType dtype);
Value *ir_is_finite(Builder *b, Value *tensor);                   // Whether all of its floats are.
Value *ir_move_axis(Builder *b, Value *tensor, int from, int to); // A copy that stays stored.
Value *ir_reshape(Builder *b, Value *tensor, Type type); // To another rank, or else as it is.
// The part of a tensor under its first `count` subscripts, or under one; and the tensor with
// another in that one's place.
Value *ir_part(Builder *b, Value *tensor, const Index *const *first, int count);
Value *ir_row(Builder *b, Value *tensor, const Index *step);
Value *ir_set_row(Builder *b, Value *tensor, const Index *step, Value *row);
Value *ir_stack(Builder *b, ValueList items);
Value *ir_from_elements(Builder *b, ValueList elements, Type type); // In row-major order.
Value *ir_table(Builder *b, Type type, const void *data);
Value *ir_argsort(Builder *b, Value *keys, bool descending);

// For a vector on the CPU: the first `count` positions of its argsort, which has as many; and its
// elements in that order, of which only those from `first` up to `end` may be read.
Value *ir_argsort_first(Builder *b, Value *keys, bool descending, const Index *count);
Value *ir_sort(Builder *b, Value *keys, bool descending, const Index *first, const Index *end);

// `result`, which is the vector `keys` in order, and which may be made in another way.
Value *ir_sorted(Builder *b, Value *result, Value *keys, bool descending);

// A transfer goes to the builder's placement. For a GPU, `where` is its index, -1 for the current
// one, or a tensor that lies on it; for the CPU it is NULL. ir_pin gives page-locked memory.
Value *ir_transfer(Builder *b, Value *x, Value *where);
Value *ir_pin(Builder *b, Value *tensor);
Value *ir_gpu_index(Builder *b, Value *tensor); // With NULL, the current GPU's.

// A nest: begin, build the body from nest_axis, yield any number of times, end. Ending gives one
// result for each yield. The extent is not negative; the sizes of a yielded tensor are visible
// outside the nest; what is summed or multiplied is a number, and no reduction takes f16 or bf16.
Instr *ir_begin_nest(Builder *b, const Index *extent, const char *axis_name);
void ir_yield(Builder *b, Instr *nest, Value *value, Combine how);
// For COMBINE_CONCAT: along the nest's `join_axis`, every piece but the last has `rows` rows, and
// together they have `total`.
void ir_yield_piece(Builder *b, Instr *nest, Value *piece, const Index *rows, const Index *total);
ValueList ir_end_nest(Builder *b, Instr *nest);
ValueList ir_end_nest_here(Builder *b, Instr *nest); // It stays in the block where it began.

// Several nests, one inside the other, with one result. `rank` may be 0.
typedef struct {
    int rank;
    Instr *nests[MAX_RANK];
    const Index *axes[MAX_RANK];
} Grid;
Grid ir_begin_grid(Builder *b, int rank, const Index *const *extents);
const Index *ir_grid_add(Grid *grid, Algebra *a, Instr *nest); // A nest just begun. Gives its axis.
Value *ir_end_grid(Builder *b, Grid *grid, Value *element, Combine how); // NULL yields nothing.

// An update: begin, write any number of times, also from inside nests and branches, end. Writes
// take effect in program order. Reads of `base` see its old elements throughout. ir_write
// gives the instruction, whose `is_distinct` the caller may set.
Instr *ir_begin_update(Builder *b, Value *base);
Instr *ir_write(Builder *b, Instr *update, const Index *const *subscripts, Value *value, bool add);
Value *ir_end_update(Builder *b, Instr *update);

// Asks for an element that will be used after a while. It need not exist. To stay where it is put
// this counts as a write, so it must lie inside some update.
void ir_prefetch(Builder *b, Value *tensor, const Index *const *subscripts);

// A branch. ir_begin_if enters blocks[0]; set `b->block` to move between the two blocks at will.
// The yields pair up in type and rank, and sizes that differ become new unnamed ones. Ending gives
// one value for each pair.
Instr *ir_begin_if(Builder *b, Value *condition);
ValueList ir_end_if(Builder *b, Instr *branch, ValueList then_yields, ValueList else_yields);

// A loop runs its body `limit` times (without end if that is NULL, never if it is negative), or
// until a step yields false for `again`. The body's parameters are the step number (nest_axis) and
// then the carried values; it yields `again` and then their next values; the operands are their
// first values, and the results their last. A size that changes is carried as an i64, and may then
// stand in the `type` of later carried values. Carry everything before building the body.
Instr *ir_begin_loop(Builder *b, const Index *limit);
Value *ir_carry(Builder *b, Instr *loop, Value *first, Type type);
ValueList ir_carry_all(Builder *b, Instr *loop, ValueList firsts); // Each keeps its type.
ValueList ir_end_loop(Builder *b, Instr *loop, Value *again, ValueList next);

// Checks and effects, in program order. A check inside a nest is dropped with the elements that
// need it. Bounds checks written with ir_nonnegative, one bound a check, can leave their nests.
void ir_check(Builder *b, Value *condition, const char *template, ValueList values);
void ir_print(Builder *b, const char *template, ValueList values);
Value *ir_format(Builder *b, const char *template, ValueList values);
Value *ir_same_text(Builder *b, Value *x, Value *y);
Value *ir_load(Builder *b, Value *path, const char *key, DType dtype, int rank); // Unnamed sizes.
void ir_save(Builder *b, Value *path, ValueList keys_and_tensors);
Value *ir_exists(Builder *b, Value *path);
ValueList ir_call(Builder *b, const char *name, ValueList operands, const Type *results, int count);

static inline ValueList values_after_first(ValueList values) {
    return (ValueList){values.items + 1, values.count - 1, values.count - 1};
}

// A list of the given values, as in VALUES(c, x, y).
ValueList ir_values(Compiler *c, Value *const *values, int count);
#define VALUES(c, ...)                                                                             \
    ir_values(c, (Value *[]){__VA_ARGS__},                                                         \
              (int)(sizeof((Value *[]){__VA_ARGS__}) / sizeof(Value *)))

#endif
