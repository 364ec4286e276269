// Building LLVM IR from typed values of any lane count.
//
// A value wider than a register is kept in *parts* of one register each, and every operation here
// is emitted once a part. Left to split wide vectors itself, LLVM packs and unpacks their masks.
// A mask has the parts of the comparison that made it, and is regrouped where it is used.
#ifndef TD_CPU_VECTOR_H
#define TD_CPU_VECTOR_H

#include <llvm-c/Core.h>

#include "base/map.h"
#include "cpu/cpu.h"

// The making of one LLVM module. It belongs to one thread, as does its compiler.
typedef struct Translation {
    Compiler *c;
    const CpuTarget *target;
    const char *entry;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMValueRef function;
    LLVMBuilderRef builder;
    LLVMBuilderRef frame_builder; // Stays in the function's first block, which holds its stack.
    Map globals;                  // By the constant that each holds.
    const char *error;
} Translation;

// Sets `error` and unwinds.
_Noreturn void translation_fail(Translation *e, const char *format, ...) PRINTF_LIKE(2, 3);

// Never changed once made. One lane is an LLVM scalar, a bool an i1, and a 16-bit float an i16.
typedef struct Vector {
    Translation *e;
    DType dtype;
    int lanes, count;
    bool is_constant; // Every lane is `constant`.
    Scalar constant;
    bool is_steady;                 // It is an address from STEP_STEADY.
    bool holds_bytes;               // It is a float that came from a u8.
    struct Vector *as_i16, *as_i32; // The same, if that came more cheaply than converting would.
    struct Vector *mask_bits;       // For a mask, the integers that v_mask_of made it from.
    LLVMValueRef parts[];
} Vector;

static inline int v_part_lanes(const Vector *x) { return x->lanes / x->count; }
static inline bool has_fma(const Translation *e) {
    return e->target->isa == ISA_PORTABLE || e->target->isa >= ISA_AVX2;
}

// vector.c: types and constants.
int part_count(const Translation *e, DType t, int lanes);
LLVMTypeRef llvm_type(const Translation *e, DType t, int lanes);
LLVMValueRef llvm_int(const Translation *e, DType t, int64_t n);
bool masks_are_integers(const Translation *e, int lanes);  // As they are without mask registers.
DType mask_integers(const Translation *e, int part_lanes); // What fills a register, or else bool.

Vector *v_new(Translation *e, DType t, int lanes, int count); // The caller fills in the parts.
Vector *v_scalar(Translation *e, DType t, LLVMValueRef scalar);
Vector *v_constant(Translation *e, DType t, int lanes, Scalar constant);
Vector *v_float(const Vector *like, double x);
Vector *v_int(const Vector *like, int64_t n);
Vector *v_index(Translation *e, int64_t n);                       // A scalar i64.
Vector *v_ramp(Translation *e, DType t, int lanes, int64_t step); // 0, step, 2 step...

// vector.c: single instructions, chosen by the operands' type. Integers wrap, but shifting too far
// and dividing by zero are the caller's to avoid.
Vector *v_add(Vector *x, Vector *y);
Vector *v_sub(Vector *x, Vector *y);
Vector *v_mul(Vector *x, Vector *y);
Vector *v_div(Vector *x, Vector *y);
Vector *v_neg(Vector *x);
Vector *v_abs(Vector *x);
Vector *v_fma(Vector *x, Vector *y, Vector *z); // Rounds twice unless has_fma.
Vector *v_and(Vector *x, Vector *y);
Vector *v_or(Vector *x, Vector *y);
Vector *v_xor(Vector *x, Vector *y);
Vector *v_not(Vector *x);
Vector *v_shl(Vector *x, Vector *count);
Vector *v_shr(Vector *x, Vector *count);
Vector *v_shl_by(Vector *x, int count);
Vector *v_shr_by(Vector *x, int count);
Vector *v_eq(Vector *x, Vector *y);
Vector *v_ne(Vector *x, Vector *y);
Vector *v_lt(Vector *x, Vector *y);
Vector *v_le(Vector *x, Vector *y);
Vector *v_is_nan(Vector *x);
Vector *v_mask_of(Vector *bits); // From signed integers that are each 0 or -1.
Vector *v_select(Vector *mask, Vector *x, Vector *y);

// These give `x` unless `limit` is beyond it, so NaN passes only from `x`.
Vector *v_at_most(Vector *x, Vector *limit);
Vector *v_at_least(Vector *x, Vector *limit);

Vector *v_cast(LLVMOpcode opcode, Vector *x, DType to);
Vector *v_as(DType t, Vector *x); // The same bits as another type of that size.
Vector *v_bits(Vector *x);        // As unsigned_dtype.

// Calls an intrinsic. `types` are those that it is overloaded on, and end in NULL.
LLVMValueRef llvm_intrinsic(Translation *e, const char *name, LLVMTypeRef *types,
                            LLVMValueRef *arguments, int count);
Vector *v_intrinsic(const char *name, Vector *x); // One whose result is like its operand.

// lanes.c: moving values between lanes.
Vector *v_regroup(Vector *x, int count);
Vector *v_part(const Vector *x, int index);
Vector *v_half(const Vector *x, int index); // Of one with several parts.
Vector *v_join(const Vector *low, const Vector *high);
Vector *v_recast(const Vector *x, DType t, int lanes); // The bits of one part, as other lanes.
Vector *v_splat(Vector *scalar, int lanes);
Vector *v_lane(const Vector *x, int lane);
Vector *v_blank(Translation *e, DType t, int lanes); // Its lanes, 2 or more, are then set in turn.
void v_set_lane(Vector *blank, int lane, const Vector *scalar);
Vector *v_from_lanes(Vector *const *scalars, int lanes);
Vector *v_any(Vector *mask);
Vector *v_first(Vector *mask); // The lane count if no lane is set.

// Lane i is lane `picks`[i] of the sources end to end. They are alike in type and lanes.
Vector *v_shuffle(Vector *const *sources, int source_count, const int *picks, int lanes);

// control.c: variables, branches and loops.
typedef struct Variable Variable;
Variable *v_variable_new(Translation *e, DType t, int lanes);
Variable *v_variable_of(Vector *initial);
Vector *v_variable_get(const Variable *variable);
void v_variable_set(const Variable *variable, Vector *x);

LLVMValueRef stack_bytes(Translation *e, int64_t bytes, int alignment);

// Blocks lie in the order in which they are entered.
LLVMBasicBlockRef v_block_new(Translation *e);
void v_block_enter(Translation *e, LLVMBasicBlockRef block);
void v_block_jump(Translation *e, LLVMBasicBlockRef to); // Does nothing if the block has ended.
void v_block_branch(Vector *condition, LLVMBasicBlockRef yes, LLVMBasicBlockRef no, bool is_rare);

// What is emitted between these runs if the scalar `condition` holds.
LLVMBasicBlockRef v_rarely_begin(Vector *condition);
void v_rarely_end(Translation *e, LLVMBasicBlockRef after);

// The value is `usual`, unless a lane of `mask` is set. Then what is emitted between these runs,
// and gives all the lanes.
typedef struct {
    Variable *value;
    LLVMBasicBlockRef after;
} Exception;
Exception v_exception_begin(Vector *usual, Vector *mask);
Vector *v_exception_end(Exception exception, Vector *instead);

typedef struct {
    Vector *index, *end, *step;
    LLVMBasicBlockRef body, after;
} Loop;

// What is emitted between these runs for each i64 `index` from `start` while below `end`.
Loop v_loop_begin(Vector *start, Vector *end, Vector *step);
Loop v_lane_loop_begin(const Vector *x);
void v_loop_end(const Loop *loop);

#endif
