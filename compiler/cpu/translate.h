// Translating kernel IR to LLVM IR, with the meanings given in schedule/kernel.h and ir/op.h.
#ifndef TD_CPU_TRANSLATE_H
#define TD_CPU_TRANSLATE_H

#include "cpu/vector.h"

// routine.c. A routine that is only called is declared, and can lie in another object.
void translate_routine(Translation *e, const Routine *routine);
LLVMValueRef routine_function(Translation *e, const Routine *routine);

// Calls a function by its symbol, such as one of libm.
LLVMValueRef translate_external_call(Translation *e, const char *name, DType result,
                                     LLVMValueRef *arguments, int count);

// arithmetic.c
Vector *v_op(Op op, Vector *const *operands);
Vector *v_floor(Vector *x);

// convert.c
Vector *v_convert(Vector *x, DType to);

// memory.c. A mask may be NULL, and strides and indices count elements.
Vector *v_offset(Vector *address, Vector *count, int64_t bytes);
Vector *v_steady(Vector *address);
Vector *v_load(Vector *address, Vector *mask, DType t, int lanes, int64_t stride);
Vector *v_load_member(Vector *groups, DType t, int lanes, int size, int member);
void v_store(Vector *address, Vector *mask, Vector *x, int64_t stride, bool is_streaming);
Vector *v_gather(Vector *address, Vector *mask, DType t, Vector *indices);
void v_scatter(Vector *address, Vector *mask, Vector *indices, Vector *x);
void v_prefetch(Vector *address, int64_t level);
Vector *v_unguessed_select(Vector *condition, Vector *x, Vector *y); // It never becomes a branch.
void translate_store_fence(Translation *e);

// shuffled.c. Lanes that lie a few elements apart. So many elements `before` the lowest lane and
// `after` the highest may be read too, and `lowest` is the address of the first of those.
typedef struct {
    Vector *lowest;
    DType dtype;
    int lanes, stride, before, after;
} Spread;
Vector *v_load_spread(const Spread *a);
Vector *v_look_up(Vector *table, DType t, Vector *indices);         // As STEP_LOOK_UP.
Vector *v_pick(Vector *table, DType t, int count, Vector *indices); // As STEP_PICK.

// The address of a copy of `x` on the stack, and one element of such a copy.
Vector *v_spill(Vector *x);
Vector *v_element(Vector *address, DType t, Vector *index);

#endif
