// The library sorts through an argsort, which gives gradients and GPUs one case to know. On the CPU
// this does no more than the readers need: where positions only pick the keys, it sorts the keys
// themselves, and where only some places are read, as for the best few or a median, it finds those.
#include "transform/passes.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"

// The argsort whose position a read picks its own key by, or NULL.
static const Instr *picking_sort(const Instr *read) {
    if (read->kind != IR_READ || read->indices.count != 1) return NULL;
    const Value *position = index_as_var(read->indices.items[0]);
    const Instr *lookup = position ? value_def(position, IR_READ) : NULL;
    const Instr *sort = lookup ? value_def(lookup->operands.items[0], IR_ARGSORT) : NULL;
    return sort && sort->operands.items[0] == read->operands.items[0] ? sort : NULL;
}

static bool only_picks_keys(const Uses *uses, const Instr *sort) {
    const Value *keys = sort->operands.items[0];
    int others = 0;
    VEC_EACH (read, uses_of(uses, sort->results.items[0])->reads)
        others += uses_of(uses, read->results.items[0])->count;
    VEC_EACH (read, uses_of(uses, keys)->reads) others -= picking_sort(read) == sort;
    return !others && dtype_bytes(keys->type.dtype) >= 4;
}

// The most that `sign` times any place that is read can be, in values from before the sort; or
// NULL.
static const Index *furthest_read(const Uses *uses, const Instr *sort, int sign) {
    Algebra *a = uses->f->algebra;
    const Index *furthest = NULL;
    VEC_EACH (read, uses_of(uses, sort->results.items[0])->reads) {
        const Instr *reader = read;
        while (reader->parent != sort->parent) reader = reader->parent->owner;
        const Index *most =
            index_upper_bound(a, index_scale(a, read->indices.items[0], sign), reader);
        if (!most) return NULL;
        for (int i = 0; i < most->value_count; i++)
            if (uses_of(uses, most->values[i])->position >= uses_position(uses, sort)) return NULL;
        furthest = furthest ? index_max(a, furthest, most) : most;
    }
    return furthest;
}

typedef struct {
    const Index *first, *end; // Of the places that are read.
    bool is_partial, sorts_keys;
} Need;

// False if nothing less than the whole argsort will do.
static bool find_need(const Uses *uses, const Instr *sort, Need *need) {
    enum { FEW_IN = 32 }; // So few of the keys are found sooner by their positions.
    Algebra *a = uses->f->algebra;
    const Use *use = uses_of(uses, sort->results.items[0]);
    Type keys = sort->operands.items[0]->type;
    if (keys.rank != 1 || use->count != use->reads.count) return false;
    const Index *zero = index_const(a, 0), *count = keys.sizes[0];
    const Index *before = furthest_read(uses, sort, -1), *last = furthest_read(uses, sort, 1);
    need->first = before ? index_scale(a, before, -1) : zero;
    need->end = last ? index_min(a, index_max(a, index_offset(a, last, 1), zero), count) : count;
    need->is_partial = need->end != count;
    const Index *wanted = last && index_is_const(last) ? last : need->end;
    need->sorts_keys =
        only_picks_keys(uses, sort) && FEW_IN * index_estimate(wanted) >= index_estimate(count);
    return need->is_partial || need->sorts_keys;
}

static bool can_narrow(const void *uses, const Instr *instr) {
    Need need;
    if (instr->kind == IR_ARGSORT) return find_need(uses, instr, &need);
    return picking_sort(instr) && find_need(uses, picking_sort(instr), &need) && need.sorts_keys;
}

// Where the keys are sorted they stand for the order, so that a position has become its key.
static void narrow(Rewriter *r, const Instr *instr) {
    if (instr->kind == IR_READ) {
        rewrite_bind(r, instr->results.items[0],
                     rewrite_value(r, index_as_var(instr->indices.items[0])));
        return;
    }
    Need need;
    find_need(r->pass, instr, &need);
    Value *keys = rewrite_value(r, instr->operands.items[0]);
    const Index *end = rewrite_index(r, need.end);
    rewrite_bind(r, instr->results.items[0],
                 need.sorts_keys
                     ? ir_sort(&r->b, keys, instr->flag, rewrite_index(r, need.first), end)
                     : ir_argsort_first(&r->b, keys, instr->flag, end));
}

Function *narrow_sorts(const Function *f) {
    if (!function_holds(f, IR_ARGSORT) || function_uses_gpus(f)) return (Function *)f;
    Uses uses = uses_find(f);
    return rewrite_where(f, can_narrow, narrow, &uses);
}
