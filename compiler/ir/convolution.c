#include "ir/convolution.h"

#include "ir/nest.h"
#include "runtime/windows.h"

static bool list_bounds(Compiler *c, const Value *condition, IndexList *bounds) {
    if (value_def(condition, IR_NONNEG)) {
        VEC_PUSH(c, *bounds, condition->def->indices.items[0]);
        return true;
    }
    if (!value_op(condition, OP_AND)) return false;
    VEC_EACH (part, condition->def->operands)
        if (!list_bounds(c, part, bounds)) return false;
    return true;
}

const Value *value_within_bounds(Compiler *c, const Value *value, IndexList *bounds) {
    while (value_def(value, IR_IF)) {
        const Instr *branch = value->def;
        int known = bounds->count;
        if (branch->results.count != 1 || branch->traits & ~MAY_MISBEHAVE ||
            !value_is_float_zero(branch->blocks[1]->yields.items[0]) ||
            !list_bounds(c, branch->operands.items[0], bounds)) {
            bounds->count = known;
            break;
        }
        value = branch->blocks[0]->yields.items[0];
    }
    return value;
}

// Takes out of `*x` the part that follows one of the axes. False if it follows several.
static bool take_axis(Algebra *a, const Index **x, Axes axes, int *position, int64_t *step) {
    for (int i = 0; i < axes.count; i++) {
        Value *axis = nest_axis(axes.nests[i]);
        if (!index_mentions(*x, axis)) continue;
        const Index *stride = index_stride(a, *x, axis);
        if (*step || !stride || !index_is_const(stride)) return false;
        *position = i;
        *step = stride->constant;
        *x = index_sub(a, *x, index_scale(a, index_var(a, axis), *step));
    }
    return true;
}

bool convolution_add_margin(Algebra *a, const Contraction *found, Convolution *conv,
                            const Index *bound) {
    Margin m = {.base = bound};
    if (conv->margins.count == MOST_MARGINS ||
        !take_axis(a, &m.base, conv->pixels, &m.pixel_axis, &m.step) ||
        !take_axis(a, &m.base, conv->taps, &m.tap_axis, &m.dilation) ||
        index_inside(m.base, found->maps[0]))
        return false;
    VEC_PUSH(a->c, conv->margins, m);
    return true;
}

static bool find_input(Algebra *a, const Contraction *found, Convolution *conv) {
    IndexList bounds = {0};
    const Value *windows = conv->side ? found->right : found->left;
    conv->input = value_def(value_within_bounds(a->c, windows, &bounds), IR_READ);
    if (!conv->input || instr_contains(found->maps[0], conv->input->operands.items[0]->block))
        return false;
    VEC_EACH (bound, bounds)
        if (!convolution_add_margin(a, found, conv, bound)) return false;
    const Index *position = access_position(a, conv->input);
    return has_own_strides(a, position, conv->pixels.nests, conv->pixels.count, found->maps[0]) &&
           has_own_strides(a, position, found->sums, found->sum_count, found->maps[0]);
}

bool convolution_match(Algebra *a, const Contraction *found, int side, bool has_channels_last,
                       Convolution *conv) {
    enum { MOST_TAPS = 128 };
    const Axes groups[] = {{found->maps, found->m_count},
                           {found->maps + found->m_count, found->map_count - found->m_count}};
    *conv = (Convolution){side,
                          groups[!side],
                          groups[side],
                          .taps = {found->sums + !has_channels_last, found->sum_count - 1},
                          .channels = found->sums[has_channels_last ? found->sum_count - 1 : 0],
                          .has_channels_last = has_channels_last,
                          .pixel_count = side ? found->n : found->m,
                          .weights = side ? found->left : found->right};
    DType dtype = found->term->type.dtype;
    if (!contraction_sums_float_products(found) || (dtype != DT_F32 && dtype != DT_F64) ||
        conv->pixels.count > PIXEL_AXES || conv->taps.count < 1 || conv->taps.count > TAP_AXES)
        return false;
    const Index *taps = nests_extent(a, conv->taps.nests, conv->taps.count);
    conv->tap_count = taps->constant;
    return index_is_const(taps) && taps->constant >= 1 && taps->constant <= MOST_TAPS &&
           find_input(a, found, conv);
}

static bool follows_one(const Index *x, Axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (index_mentions(x, nest_axis(axes.nests[i]))) return true;
    return false;
}

bool convolution_slides(const Convolution *conv) {
    bool slides = false;
    VEC_EACH (subscript, conv->input->indices) {
        if (!follows_one(subscript, conv->pixels)) continue;
        if (index_mentions(subscript, nest_axis(conv->channels))) return false;
        slides |= follows_one(subscript, conv->taps);
    }
    return slides;
}
