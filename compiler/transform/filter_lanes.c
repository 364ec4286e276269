#include "transform/filter_lanes.h"

#include "ir/nest.h"
#include "runtime/windows.h"

#include <math.h>
#include <stdlib.h>

static bool is_float_product(const Contraction *found) {
    const Instr *product = value_op(found->term, OP_MUL);
    DType dtype = found->term->type.dtype;
    if (!product || (dtype != DT_F32 && dtype != DT_F64)) return false;
    VEC_EACH (factor, product->operands)
        if (factor != found->left && factor != found->right) return false;
    return found->sums[0]->combines.items[0] == COMBINE_SUM;
}

// Whether K is channels and then a window of known size.
static bool reads_windows(Algebra *a, const Contraction *found) {
    enum { MOST_TAPS = 128 };
    const Index *taps = nests_extent(a, found->sums + 1, found->sum_count - 1);
    if (found->map_count - found->m_count > PIXEL_AXES || found->sum_count > 1 + TAP_AXES ||
        !index_is_const(taps) || taps->constant < 1 || taps->constant > MOST_TAPS)
        return false;
    VEC_EACH (subscript, found->right->def->indices)
        if (found->sum_count > 1 && index_inside(subscript, found->sums[1]) &&
            index_mentions(subscript, nest_axis(found->maps[found->map_count - 1])))
            return true;
    return false;
}

// Whether there is work enough to transpose the weights and the result. It takes less where lanes
// along the rows would have to be gathered, or would be idle.
static bool repays_transposing(const Contraction *found, const Runs *runs) {
    enum { FEWEST_PIXELS = 12, FEWEST_TERMS = 64, SHORT_ROW = 16 };
    bool has_plain_rows = !runs->follow_k && runs->step == 1 && runs->length >= SHORT_ROW;
    return found->n >= FEWEST_PIXELS && found->k >= FEWEST_TERMS * (1 + has_plain_rows);
}

int filter_lanes_multiple(const Function *f, const Contraction *found) {
    enum { FILTERS_FOR_IDLE_LANE = 16 };
    Algebra *a = f->algebra;
    const Index *filters = nests_extent(a, found->maps, found->m_count);
    if (getenv("OFF")) return 0;
    Runs runs;
    if (!is_float_product(found) || !index_is_const(filters) || !contraction_find_runs(a, found, &runs) || !reads_windows(a, found) || !repays_transposing(found, &runs)) return 0;
    int lanes = function_lanes(f, found->total->type.dtype);
    int64_t narrowest = 2 * (int64_t)lanes, idle = (narrowest - filters->constant % narrowest) % narrowest;
    if (idle * FILTERS_FOR_IDLE_LANE > filters->constant) return 0;
    bool takes_wide_panels = f->registers != 16 && filters->constant % (2 * narrowest) == 0;
    return (int)narrowest * (takes_wide_panels ? 2 : 1);
}

static bool is_zero(const Value *value) {
    return value_def(value, IR_CONST) && value->def->constant.f == 0;
}

// Finds the only one of the nests that `*x` depends on, and takes its part out.
static bool take_axis(Algebra *a, const Index **x, Instr *const *nests, int first, int end,
                      int *position, int64_t *step) {
    *position = -1;
    for (int i = first; i < end; i++) {
        Value *axis = nest_axis(nests[i]);
        if (!index_mentions(*x, axis)) continue;
        const Index *stride = index_stride(a, *x, axis);
        if (*position >= 0 || !stride || !index_is_const(stride)) return false;
        *position = i;
        *step = stride->constant;
        *x = index_sub(a, *x, index_scale(a, index_var(a, axis), *step));
    }
    return *position >= 0;
}

typedef struct {
    Rewriter *r;
    const Contraction *found;
    Instr *const *maps, *const *sums;
    const Instr *input; // The outermost of the maps that make it.
    MarginList margins;
} Search;

// The input is zero unless the condition holds. A part of that which is not understood is ignored.
static void note_condition(Search *s, const Value *condition) {
    Algebra *a = s->r->b.algebra;
    const Contraction *found = s->found;
    if (value_op(condition, OP_AND))
        VEC_EACH (part, condition->def->operands) note_condition(s, part);
    if (!value_def(condition, IR_NONNEG) || s->margins.count == MOST_MARGINS ||
        index_uses_results(condition->def->indices.items[0], s->input))
        return;
    Margin m = {.base = rewrite_index(s->r, condition->def->indices.items[0])};
    if (!index_nonnegative(a, m.base) &&
        take_axis(a, &m.base, s->maps, found->m_count, found->map_count, &m.map, &m.step) &&
        take_axis(a, &m.base, s->sums, 1, found->sum_count, &m.sum, &m.dilation) &&
        !index_inside(m.base, s->maps[0]))
        VEC_PUSH(a->c, s->margins, m);
}

static void find_margins(Search *s) {
    const Instr *read = s->found->right->def;
    const Value *element = read->operands.items[0];
    IndexList at = rewrite_indices(s->r, read->indices);
    s->input = element->def;
    VEC_EACH (subscript, at) {
        const Instr *map = value_def(element, IR_NEST);
        if (!map || !nest_is(map, COMBINE_STACK) || map->join_axis || !instr_contains(s->input, map->blocks[0]))
            return;
        rewrite_bind_axis(s->r, map, subscript);
        element = map->blocks[0]->yields.items[0];
    }
    while (value_def(element, IR_IF) && element->def->results.count == 1 &&
           is_zero(element->def->blocks[1]->yields.items[0])) {
        note_condition(s, element->def->operands.items[0]);
        element = element->def->blocks[0]->yields.items[0];
    }
}

MarginList filter_lanes_margins(Rewriter *r, const Contraction *found, Instr *const *maps,
                              Instr *const *sums) {
    Search s = {.r = r, found, maps, sums};
    find_margins(&s);
    return s.margins;
}
