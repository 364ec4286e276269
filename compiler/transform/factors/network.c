#include "transform/factors/network.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/folds.h"

static bool is_sum(const Instr *instr) { return instr && nest_is(instr, COMBINE_SUM); }

static bool find_nests(const Instr *sum, int depth, Network *n) {
    const Instr *around = sum->parent->owner;
    if (!is_sum(sum) || (is_sum(around) && nest_inner(around) == sum)) return false;
    Folds sums = folds_from(sum);
    if (sums.count < 2 || depth + sums.count > MAX_RANK) return false;
    *n = (Network){.count = depth + sums.count, .outer_count = depth};
    for (int i = 0; i < sums.count; i++) n->nests[depth + i] = sums.nests[i];
    for (int i = depth - 1; i >= 0; i--, around = around->parent->owner) {
        if (!around || around->kind != IR_NEST) return false;
        n->nests[i] = around;
    }
    const Instr *root = n->nests[0];
    for (int i = 0; i < n->count; i++)
        if (index_inside(nest_extent(n->nests[i]), root)) return false;
    return !(root->traits & ~MAY_MISBEHAVE) && (!instr_on_gpu(root) || instr_is_gpu_kernel(root));
}

// Narrower integers would wrap in each product, and only then be widened for the sum.
static bool distributes(DType t) { return t == DT_F32 || t == DT_F64 || t == DT_I64; }

// The outermost products come apart first, for as long as there is room.
static void split_term(Network *n, const Value *term) {
    n->factors[n->factor_count++].value = term;
    for (int i = 0; i < n->factor_count;) {
        const Value **value = &n->factors[i].value;
        bool is_inside = instr_contains(n->nests[0], (*value)->block);
        const Instr *negation = value_op(*value, OP_NEG), *product = value_op(*value, OP_MUL);
        if (is_inside && negation) {
            n->is_negated = !n->is_negated;
            *value = negation->operands.items[0];
        } else if (is_inside && product && n->factor_count < MOST_FACTORS) {
            *value = product->operands.items[0];
            n->factors[n->factor_count++].value = product->operands.items[1];
        } else {
            i++;
        }
    }
}

static bool is_view(Algebra *a, const Value *value, const Instr *root) {
    const Instr *read = value_def(value, IR_READ);
    return read && !instr_contains(root, read->operands.items[0]->block) &&
           !index_uses_results(access_position(a, read), root);
}

bool network_find(Algebra *a, const Instr *sum, int depth, Network *found) {
    if (!find_nests(sum, depth, found) || !distributes(sum->results.items[0]->type.dtype))
        return false;
    split_term(found, found->nests[found->count - 1]->blocks[0]->yields.items[0]);
    if (found->factor_count < 2) return false;
    Axes used = 0;
    for (Factor *f = found->factors; f < found->factors + found->factor_count; f++) {
        for (int i = 0; i < found->count; i++)
            if (value_varies_with(a->c, f->value, found->nests[i])) f->axes |= 1U << i;
        f->is_view = is_view(a, f->value, found->nests[0]);
        used |= f->axes;
    }
    return used == network_all_axes(found);
}

double network_steps(const Network *n, Axes axes) {
    double steps = 1;
    for (int i = 0; i < n->count; i++)
        if (axes >> i & 1) steps *= nest_steps(n->nests[i]);
    return steps;
}
