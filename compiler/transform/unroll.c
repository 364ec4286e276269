// Writes out the steps of short nests.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

static bool is_short(const Instr *nest, int shortest, int longest) {
    if (nest->kind != IR_NEST || nest->traits & (HAS_WRITES | HAS_EFFECTS)) return false;
    const Index *extent = nest_extent(nest);
    return index_is_const(extent) && extent->constant >= shortest && extent->constant <= longest;
}

static ValueList copy_step(Rewriter *r, const Instr *nest, int64_t step) {
    rewrite_bind_axis(r, nest, index_const(r->b.algebra, step));
    rewrite_block(r, nest->blocks[0]);
    rewrite_locate(r, nest);
    return rewrite_values(r, nest->blocks[0]->yields);
}

typedef struct {
    Compiler *c;
    const Instr *nest;
} Components;

static bool is_long_reduction_with_shared_read(const void *data, const Instr *instr) {
    enum { LONG = 16 };
    const Components *outer = data;
    if (instr->kind != IR_NEST || !nest_all(instr, combine_reduces) || nest_steps(instr) < LONG)
        return false;
    VEC_EACH (inner, instr->blocks[0]->instrs)
        if (inner->kind == IR_READ &&
            !value_varies_with(outer->c, inner->results.items[0], outer->nest))
            return true;
    return false;
}

// The three components of a force share most of their work. As three nests they merge, and do it
// once.
static bool is_component_axis(const void *compiler, const Instr *nest) {
    enum { MOST_COMPONENTS = 4, LARGEST = 100 };
    if (!is_short(nest, 2, MOST_COMPONENTS) || !nest_is(nest, COMBINE_STACK) || nest->flag)
        return false;
    Components components = {(Compiler *)compiler, nest};
    return instr_size(nest) <= LARGEST && !contraction_within(components.c, nest) &&
           instr_any(nest, is_long_reduction_with_shared_read, &components) &&
           !contraction_around(components.c, nest);
}

static void stack_components(Rewriter *r, const Instr *nest) {
    ValueList components = {0};
    for (int64_t step = 0; step < nest_extent(nest)->constant; step++)
        VEC_PUSH(r->b.c, components, copy_step(r, nest, step).items[0]);
    rewrite_bind(r, nest->results.items[0], ir_stack(&r->b, components));
}

Function *unroll_components(const Function *f) {
    return rewrite_where(f, is_component_axis, stack_components, f->algebra->c);
}

// Its size once unrolled, or 0 if it is not to be.
static int unrolled_size(const Instr *nest) {
    enum { MOST_STEPS = 7, LARGEST = 300 };
    // Eight neighbours fill a vector, but the eight rows of a band's strip are not neighbours.
    if (!is_short(nest, 1, MOST_STEPS + nest->stays) || !nest->results.count ||
        !nest_all(nest, combine_folds))
        return 0;
    int size = 1;
    VEC_EACH (instr, nest->blocks[0]->instrs) {
        int inner = instr_is_light(instr) ? instr_size(instr) : unrolled_size(instr);
        if (!inner) return 0;
        size += inner;
    }
    size *= (int)nest_extent(nest)->constant;
    return size <= LARGEST ? size : 0;
}

static bool is_short_reduction(const void *compiler, const Instr *nest) {
    // At the top it is a kernel's whole work, which the host must not be left with.
    return unrolled_size(nest) && nest->parent->owner &&
           !contraction_around((Compiler *)compiler, nest);
}

static void chain_steps(Rewriter *r, const Instr *nest) {
    static const Op ops[] = {[COMBINE_SUM] = OP_ADD,
                             [COMBINE_PROD] = OP_MUL,
                             [COMBINE_MIN] = OP_MIN,
                             [COMBINE_MAX] = OP_MAX};
    ValueList totals = copy_step(r, nest, 0);
    for (int64_t step = 1; step < nest_extent(nest)->constant; step++) {
        ValueList terms = copy_step(r, nest, step);
        for (int i = 0; i < totals.count; i++)
            totals.items[i] =
                ir_binary(&r->b, ops[nest->combines.items[i]], totals.items[i], terms.items[i]);
    }
    rewrite_bind_all(r, nest->results, totals);
}

Function *unroll_reductions(const Function *f) {
    return rewrite_where(f, is_short_reduction, chain_steps, f->algebra->c);
}
