// Counts, and sums of small integers, are i64s. One that cannot pass 2^31 is taken in i32s, of
// which a vector holds twice as many.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

// What the term at `position` was before it was widened, or NULL if its sum needs 64 bits.
static Value *narrow_term(Algebra *a, const Instr *nest, int position) {
    const Value *term = nest->blocks[0]->yields.items[position];
    if (nest->combines.items[position] != COMBINE_SUM || term->type.dtype != DT_I64 ||
        !value_def(term, IR_CAST))
        return NULL;
    Value *source = term->def->operands.items[0];
    DType t = source->type.dtype;
    if (dtype_is_float(t) || dtype_bytes(t) > 2) return NULL;
    int64_t most_steps = INT32_MAX >> (t == DT_BOOL ? 0 : 8 * dtype_bytes(t));
    const Index *spare = index_sub(a, index_const(a, most_steps), nest_extent(nest));
    return index_nonnegative(a, spare) ? source : NULL;
}

static bool has_narrow_sum(const void *algebra, const Instr *nest) {
    if (nest->kind != IR_NEST) return false;
    for (int i = 0; i < nest->combines.count; i++)
        if (narrow_term((Algebra *)algebra, nest, i)) return true;
    return false;
}

static void narrow(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Instr *nest = rewrite_open_nest(r, old);
    rewrite_block(r, old->blocks[0]);
    rewrite_locate(r, old);
    VEC_EACH (yield, old->blocks[0]->yields) {
        const Value *source = narrow_term(b->algebra, old, yield_at);
        rewrite_yield(r, nest, old, yield_at,
                      source ? ir_cast(b, rewrite_value(r, source), DT_I32)
                             : rewrite_value(r, yield));
    }
    ValueList totals = rewrite_close_nest(r, nest, old);
    VEC_EACH (result, old->results) {
        Value *total = totals.items[result_at];
        rewrite_bind(r, result,
                     narrow_term(b->algebra, old, result_at) ? ir_cast(b, total, DT_I64) : total);
    }
}

Function *narrow_sums(const Function *f) {
    return rewrite_cpu_where(f, has_narrow_sum, narrow, f->algebra);
}
