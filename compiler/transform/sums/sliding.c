#include "transform/sums/sliding.h"

typedef struct {
    Algebra *algebra;
    const Value *outer, *inner; // The two axes.
    int64_t shift;              // How many inner steps one outer step must be worth.
    Map seen;
} Sliding;

static bool index_slides(const Sliding *s, const Index *x) {
    const Index *outer = index_stride(s->algebra, x, s->outer),
                *inner = index_stride(s->algebra, x, s->inner);
    if (!s->shift) return !index_mentions(x, s->outer);
    return outer && inner && outer == index_scale(s->algebra, inner, s->shift);
}

static bool slides(Sliding *s, const Value *x);

// All else that it uses, such as the values in its subscripts.
static bool inputs_slide(Sliding *s, const Instr *instr) {
    VEC_EACH (operand, instr->operands)
        if (!slides(s, operand)) return false;
    VEC_EACH (index, instr->indices) {
        if (!index_slides(s, index)) return false;
        for (int i = 0; i < index->value_count; i++)
            if (index->values[i]->def && !slides(s, index->values[i])) return false;
    }
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++) {
        VEC_EACH (inner, instr->blocks[side]->instrs)
            if (!inputs_slide(s, inner)) return false;
        VEC_EACH (yield, instr->blocks[side]->yields)
            if (!slides(s, yield)) return false;
    }
    return true;
}

static bool slides(Sliding *s, const Value *x) {
    if (!x->def) return x != s->outer && (x != s->inner || !s->shift);
    if (!block_contains(s->outer->block, x->block) || map_get(&s->seen, x)) return true;
    map_put(s->algebra->c, &s->seen, x, x);
    return inputs_slide(s, x->def);
}

bool value_slides(Algebra *a, const Value *x, const Instr *outer, const Instr *inner,
                  int64_t shift) {
    return slides(&(Sliding){a, nest_axis(outer), nest_axis(inner), shift, {0}}, x);
}
