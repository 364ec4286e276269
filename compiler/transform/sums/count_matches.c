// `any(a[i] & b[:, j])` and `sum(a[i] & b[:, j])` are products of matrices of zeros and ones. Here
// they become sums of such products, which get tiles, and several terms to an instruction.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

// The `and` of two bools that the nest counts or looks for, or NULL.
static const Instr *counted_match(const Instr *nest) {
    if (!nest_is(nest, COMBINE_MAX) && !nest_is(nest, COMBINE_SUM)) return NULL;
    const Value *term = nest->blocks[0]->yields.items[0];
    if (nest_is(nest, COMBINE_SUM)) {
        if (!value_def(term, IR_CAST) || term->type.dtype != DT_I64) return NULL;
        term = term->def->operands.items[0];
    }
    return term->type.dtype == DT_BOOL ? value_op(term, OP_AND) : NULL;
}

static bool is_read_across(Compiler *c, const Value *x, const Instr *own, const Instr *other) {
    return value_varies_with(c, x, own) && !value_varies_with(c, x, other);
}

// A count of open length might not fit in an i32, but a float sum of ones is never 0.
static DType counter_for(Algebra *a, const Instr *nest) {
    if (index_nonnegative(a, index_sub(a, index_const(a, INT32_MAX), nest_extent(nest))))
        return DT_I32;
    return nest_is(nest, COMBINE_MAX) ? DT_F32 : DT_F64;
}

static bool multiplies_bools(const void *compiler, const Instr *nest) {
    enum { SHORTEST_SIDE = 32, LEAST_WORK = 1 << 20 };
    Compiler *c = (Compiler *)compiler;
    const Instr *match = counted_match(nest), *columns = nest->parent->owner;
    const Instr *rows = columns ? columns->parent->owner : NULL;
    if (!match || !rows || !nest_is(rows, COMBINE_STACK) || !nest_is(columns, COMBINE_STACK) ||
        !nest_has_light_body(nest) || rows->traits & ~MAY_MISBEHAVE ||
        index_inside(nest_extent(nest), rows) || index_inside(nest_extent(columns), rows))
        return false;
    const Instr *sides[] = {rows, columns, nest};
    for (int i = 0; i < COUNT_OF(sides); i++)
        if (nest_steps(sides[i]) < SHORTEST_SIDE) return false;
    Value *const *x = match->operands.items;
    for (int left = 0; left < 2; left++)
        if (is_read_across(c, x[left], rows, columns) && is_read_across(c, x[!left], columns, rows))
            return nest_steps_in_all(nest) >= LEAST_WORK;
    return false;
}

static void count(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    DType t = counter_for(b->algebra, old);
    Instr *sum = rewrite_open_nest(r, old);
    rewrite_block(r, old->blocks[0]);
    Value **x = rewrite_values(r, counted_match(old)->operands).items;
    ir_yield(b, sum, ir_binary(b, OP_MUL, ir_cast(b, x[0], t), ir_cast(b, x[1], t)), COMBINE_SUM);
    const Value *result = old->results.items[0];
    rewrite_bind(r, result, ir_cast(b, ir_end_nest(b, sum).items[0], result->type.dtype));
}

Function *count_matches(const Function *f) {
    return rewrite_cpu_where(f, multiplies_bools, count, f->algebra->c);
}
