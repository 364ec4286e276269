#include "schedule/gpu/survey.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"

#include <math.h>

static bool is_near(const Index *stride) { return stride && fabs(index_estimate(stride)) <= 1; }
static bool is_unit(const Index *stride) { return is_near(stride) && !index_is(stride, 0); }

typedef struct {
    Algebra *algebra;
    const Value *axis;
} Unclamping;

static const Index *moving_side(void *data, const Atom *atom) {
    const Unclamping *u = data;
    if (atom->kind != ATOM_MIN && atom->kind != ATOM_MAX) return NULL;
    bool is_left = index_mentions(atom->left, u->axis);
    if (is_left == index_mentions(atom->right, u->axis)) return NULL;
    return index_rewrite_atoms(u->algebra, is_left ? atom->left : atom->right, moving_side, data);
}

// The stride away from the borders, where nothing is clamped.
static const Index *usual_stride(Algebra *a, const Index *position, const Value *axis) {
    return index_stride(a, index_rewrite_atoms(a, position, moving_side, &(Unclamping){a, axis}),
                        axis);
}

// As in x[i - width:i], where the width is data. Neighbouring items then read neighbouring places.
static bool is_window(const Survey *s, const Instr *nest) {
    return s->axis && index_mentions(nest_extent(nest), s->axis) &&
           index_uses_results(nest_extent(nest), outermost_nest(nest));
}

static void survey_access(Survey *s, const Instr *access, const Value *inner_axis, double times) {
    Algebra *a = s->l->algebra;
    const Value *tensor = access->operands.items[0];
    if (!inner_axis || (tensor->block->owner && outermost_nest(tensor->block->owner))) return;
    const Index *position = access_position(a, access);
    const Index *inner = usual_stride(a, position, inner_axis);
    const Index *outer = s->axis ? usual_stride(a, position, s->axis) : NULL;
    bool is_shared = is_near(outer) && !index_uses_results(position, outermost_nest(access));
    is_shared |= is_window(s, inner_axis->block->owner);
    s->slides |= is_unit(inner) && is_unit(outer) && is_shared;
    if (is_unit(inner) && !is_shared) s->along += times;
    if (!is_unit(outer) || is_near(inner)) return;
    s->across += times;
    if (dtype_bytes(tensor->type.dtype) < s->narrowest)
        s->narrowest = dtype_bytes(tensor->type.dtype);
}

static void survey_results(Survey *s, const Instr *instr, double times) {
    VEC_EACH (result, instr->results) {
        if (result->type.rank && !tensor_destination(result))
            s->scratch_bytes += type_elements(result->type) * dtype_bytes(result->type.dtype);
        if (result->type.rank != 1 || !tensor_destination(result)) continue;
        Place place = place_in_whole(s->l, result);
        bool is_dense = !place.strides || index_is(place.strides[0], 1);
        *(is_dense ? &s->along : &s->across) += times;
    }
}

static void survey_nest(Survey *s, const Instr *nest) {
    double steps = 1;
    bool is_known = true;
    for (const Instr *inner = nest; inner && gpu_writes_commute(s->l->algebra, inner);
         inner = nest_inner(inner)) {
        steps *= nest_steps(inner);
        is_known &= index_is_known(nest_extent(inner));
    }
    s->is_irregular |= steps > 1 && !is_window(s, nest) &&
                       index_uses_results(nest_extent(nest), outermost_nest(nest));
    if (steps > s->steps) s->is_known = is_known;
    s->steps = fmax(s->steps, steps);
}

// Gives its work.
static double survey(Survey *s, const Instr *instr, const Value *inner_axis, double times) {
    bool is_nest = instr->kind == IR_NEST;
    if (instr->kind == IR_READ || instr->kind == IR_WRITE)
        survey_access(s, instr, inner_axis, times);
    if (is_nest || instr->kind == IR_LOOP) times *= nest_steps(instr);
    if (instr->kind == IR_LOOP && !inner_axis && !instr_holds(instr, IR_NEST)) s->in_turn += times;
    if (instr->kind == IR_LOOP && !inner_axis)
        VEC_EACH (part, instr->blocks[0]->instrs)
            s->has_looped_products |=
                part->kind == IR_NEST && nest_all(part, combine_stacks) && instr_reduces(part);
    if (is_nest) survey_nest(s, instr);
    if (is_nest && !index_is(nest_extent(instr), 1)) {
        s->passes += !inner_axis;
        inner_axis = nest_axis(instr);
    }
    if (outermost_nest(instr) != instr) survey_results(s, instr, times);
    double work = 1;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs)
            work = fmax(work, survey(s, inner, inner_axis, times));
    if (is_nest && gpu_writes_commute(s->l->algebra, instr)) work *= nest_steps(instr);
    s->work = fmax(s->work, work);
    return work;
}

Survey survey_item(Lowering *l, const Layout *layout, const Instr *nest) {
    Survey s = {.l = l, .steps = 1, .work = 1, .is_known = true, .narrowest = 8};
    if (!layout->count) {
        survey(&s, nest, NULL, 1);
        return s;
    }
    const Plan *last = layout->loops[layout->count - 1];
    if (!index_is(last->extent, 1)) s.axis = last->axis;
    VEC_EACH (instr, plan_innermost(last)->blocks[0]->instrs) survey(&s, instr, NULL, 1);
    return s;
}
