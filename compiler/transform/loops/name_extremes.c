// `if d > worst { worst = d }` is a maximum that passes over NaN. Once it is named so, it can
// become a reduction, and its loop a map.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"

#include <math.h>

static bool is_carried(const Value *x) {
    return !x->def && !x->low && x->block->owner && x->block->owner->kind == IR_LOOP;
}

// A test that also keeps a position still needs every step's extreme.
static bool keeps_extreme(const void *uses, const Instr *select) {
    if (select->kind != IR_OP || select->op != OP_SELECT) return false;
    const Value *term = select->operands.items[1], *total = select->operands.items[2];
    const Instr *test = value_op(select->operands.items[0], OP_LT);
    if (!test || !is_carried(total) || dtype_is_half(total->type.dtype) ||
        uses_of(uses, test->results.items[0])->count != 1 || uses_of(uses, total)->count != 2)
        return false;
    bool grows = test->operands.items[0] == total;
    return test->operands.items[!grows] == total && test->operands.items[grows] == term;
}

static void name(Rewriter *r, const Instr *select) {
    Builder *b = &r->b;
    const Instr *test = select->operands.items[0]->def;
    bool grows = test->operands.items[0] == select->operands.items[2];
    Value *term = rewrite_value(r, select->operands.items[1]);
    if (dtype_is_float(term->type.dtype))
        term = ir_select(b, ir_binary(b, OP_EQ, term, term), term,
                         ir_float(b, term->type.dtype, grows ? -INFINITY : INFINITY));
    Value *total = rewrite_value(r, select->operands.items[2]);
    rewrite_bind(r, select->results.items[0], ir_binary(b, grows ? OP_MAX : OP_MIN, total, term));
}

Function *name_extremes(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    Uses uses = uses_find(f);
    return rewrite_where(f, keeps_extreme, name, &uses);
}
