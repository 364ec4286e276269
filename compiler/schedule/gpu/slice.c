// Lowers one value of a nest at a chosen step, for code that walks the steps in an order of its
// own.
#include "schedule/gpu/gpu.h"

#include "ir/nest.h"

void gpu_bind_axes(Lowering *l, const Instr *const *nests, int count, Step *position) {
    Emitter *e = l->e;
    DType t = position_type(nests_extent(l->algebra, nests, count));
    Step *rest = count > 1 ? emit_cast(e, position, t) : position;
    for (int i = count - 1; i >= 0; i--) {
        Step *digit =
            i ? emit_take_digit(e, &rest, emit_cast(e, lower_index(l, nest_extent(nests[i])), t))
              : rest;
        *scalar_of(l, nest_axis(nests[i])) = emit_cast(e, digit, DT_I64);
    }
}

typedef struct {
    Lowering *l;
    const Instr *root;
    const Value *given;
    Map done;
} Slice;

static void lower_needed(Slice *s, const Value *value) {
    const Instr *def = value->def;
    if (!def || value == s->given || !instr_contains(s->root, value->block) ||
        map_get(&s->done, def))
        return;
    map_put(s->l->c, &s->done, def, s);
    ValueList used = instr_free_values(s->l->c, def);
    VEC_EACH (operand, used) lower_needed(s, operand);
    lower_instr(s->l, &(Scope){.block = def->parent}, def);
}

Step *gpu_lower_slice(Lowering *l, const Instr *root, const Value *value, const Value *given) {
    lower_needed(&(Slice){l, root, given, {0}}, value);
    return lower_value(l, value);
}
