#include "transform/sums/network.h"

#include "ir/nest.h"
#include "transform/sums/choices.h"

// Narrower integers would wrap in each product, and only then be widened for the sum.
static bool distributes(DType t) { return t == DT_F32 || t == DT_F64 || t == DT_I64; }

// `unguard terms` has the branches on positions.
static bool is_mere_mask(Algebra *a, const Choice *choice) {
    return choice_is_safe(choice) &&
           (!choice->branch || branch_tests_data(a->c, choice->branch->owner));
}

// Makes two factors of one, or takes its sign away. Gives false if it is whole.
static bool split_factor(Algebra *a, Network *n, Factor *f) {
    const Value *value = f->value;
    if (f->divides || !instr_contains(n->site.nests[0], value->block)) return false;
    if (value_op(value, OP_NEG)) {
        n->is_negated = !n->is_negated;
        f->value = value->def->operands.items[0];
        return true;
    }
    if (n->factor_count == MOST_FACTORS || value->type.dtype == DT_BOOL) return false;
    Choice choice;
    if (value_op(value, OP_MUL) || value_op(value, OP_DIV)) {
        f->value = value->def->operands.items[0];
        n->factors[n->factor_count++] =
            (Factor){.value = value->def->operands.items[1], .divides = value->def->op == OP_DIV};
    } else if (choice_find(value, COMBINE_SUM, &choice) && is_mere_mask(a, &choice)) {
        f->value = choice.chosen;
        n->factors[n->factor_count++] = (Factor){.value = choice.condition};
    }
    return f->value != value;
}

static bool is_view(Algebra *a, const Factor *f, const Instr *root) {
    const Instr *read = value_def(f->value, IR_READ);
    return read && !f->divides && !instr_contains(root, read->operands.items[0]->block) &&
           !index_uses_results(access_position(a, read), root);
}

bool network_find(Algebra *a, const Site *s, Network *found) {
    const Instr *root = s->nests[0];
    if (s->how != COMBINE_SUM || !distributes(site_term(s)->type.dtype) || !site_is_box(s) ||
        (instr_on_gpu(root) && !instr_is_gpu_kernel(root)))
        return false;
    *found = (Network){.site = *s, .factors = {{.value = site_term(s)}}, .factor_count = 1};
    for (int i = 0; i < found->factor_count;) i += !split_factor(a, found, &found->factors[i]);
    bool has_one_sum = s->count == s->outer_count + 1;
    if (found->factor_count < 2 + has_one_sum || s->count < 2) return false;
    Axes used = 0;
    for (Factor *f = found->factors; f < found->factors + found->factor_count; f++) {
        f->axes = site_axes_of(a->c, s, f->value);
        f->is_view = is_view(a, f, root);
        used |= f->axes;
    }
    return used == site_all_axes(s);
}
