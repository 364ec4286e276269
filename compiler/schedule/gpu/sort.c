// A team sorts a short vector inside a kernel, with a bitonic network on the positions. Every
// comparison puts the earlier element first, so those that reach beyond the end can be left out.
// Ties go by position, which makes the order stable.
#include "schedule/gpu/gpu.h"

typedef struct {
    Lowering *l;
    const Instr *sort;
    Step *order, *count;
} Network;

static Step *key_at(const Network *n, Step *position) {
    Lowering *l = n->l;
    const Value *keys = n->sort->operands.items[0];
    const Place *place = place_of(l, keys);
    DType t = keys->type.dtype;
    if (place->strides)
        position = emit_binary(l->e, OP_MUL, position, lower_index(l, place->strides[0]));
    Step *key =
        emit_load(l->e, t, 1, emit_offset(l->e, place_address(l, place, t), position, t), NULL);
    return dtype_is_half(t) ? emit_cast(l->e, key, DT_F32) : key;
}

// NaN is above everything else.
static Step *is_below(Emitter *e, Step *x, Step *y) {
    if (!dtype_is_float(x->dtype)) return emit_binary(e, OP_LT, x, y);
    Step *not_above = emit_not(e, emit_binary(e, OP_LE, y, x));
    return emit_both(e, not_above, emit_binary(e, OP_EQ, x, x));
}

static void compare(const Network *n, Step *low, Step *high) {
    Emitter *e = n->l->e;
    Step *places[] = {emit_offset(e, n->order, low, DT_I64),
                      emit_offset(e, n->order, high, DT_I64)};
    Step *positions[2], *keys[2];
    for (int i = 0; i < 2; i++) {
        positions[i] = emit_load(e, DT_I64, 1, places[i], NULL);
        keys[i ^ n->sort->flag] = key_at(n, positions[i]);
    }
    Step *is_wrong = is_below(e, keys[1], keys[0]), *is_right = is_below(e, keys[0], keys[1]);
    Step *is_late = emit_binary(e, OP_LT, positions[1], positions[0]);
    is_late = emit_both(e, emit_not(e, is_right), is_late);
    Region swaps = emit_if(e, emit_binary(e, OP_OR, is_wrong, is_late));
    for (int i = 0; i < 2; i++) emit_store(e, places[i], NULL, positions[!i]);
    emit_end(e, swaps);
}

// Compares each element whose bit `half` is clear with the one whose position differs by `flip`.
static void run_stage(const Network *n, Step *half, Step *flip) {
    Emitter *e = n->l->e;
    Region pair = team_each(n->l, n->count);
    Step *within = emit_binary(e, OP_AND, pair.step, emit_with(e, OP_SUB, half, 1));
    Step *low = emit_binary(e, OP_SUB, emit_with(e, OP_MUL, pair.step, 2), within);
    emit_break_if(e, emit_binary(e, OP_LE, n->count, low));
    Step *high = emit_binary(e, OP_XOR, low, flip);
    Region exists = emit_if(e, emit_binary(e, OP_LT, high, n->count));
    compare(n, low, high);
    emit_end(e, exists);
    emit_end(e, pair);
    team_wait(n->l);
}

void gpu_lower_argsort(Lowering *l, const Instr *sort) {
    enum { MOST_LEVELS = 62 };
    Emitter *e = l->e;
    const Value *order = sort->results.items[0];
    Network n = {l, sort, place_of(l, order)->address, lower_index(l, order->type.sizes[0])};
    team_wait(l);
    Region each = team_each(l, n.count);
    emit_store(e, emit_offset(e, n.order, each.step, DT_I64), NULL, each.step);
    emit_end(e, each);
    team_wait(l);

    Region level = emit_count(e, emit_int(e, MOST_LEVELS));
    Step *run = emit_binary(e, OP_SHL, emit_int(e, 1), level.step);
    emit_break_if(e, emit_binary(e, OP_LE, n.count, run));
    Region stage = emit_count(e, emit_with(e, OP_ADD, level.step, 1));
    Step *half = emit_binary(e, OP_SHR, run, stage.step);
    Step *mirror = emit_with(e, OP_SUB, emit_with(e, OP_MUL, run, 2), 1);
    run_stage(&n, half, emit_select(e, emit_with(e, OP_EQ, stage.step, 0), mirror, half));
    emit_end(e, stage);
    emit_end(e, level);
}
