// Where each lane walks along a row of its own, every element would be moved apart, and rows that
// lie a power of two apart would evict one another. So a loop's read transposes the next few steps'
// elements into a buffer now and then, and each lane's scratch is transposed as a whole.
#include "schedule/matrix.h"

#include "ir/build.h"
#include "ir/nest.h"

enum { BUFFERED_STEPS = 16, FEWEST_STEPS = 2 * BUFFERED_STEPS };

// 1 or -1 if the read moves so with the loop that holds it, and otherwise 0.
static int direction(Algebra *a, const Instr *read) {
    const Index *along = index_stride(a, access_position(a, read), nest_axis(read->parent->owner));
    return along && (index_is(along, 1) || index_is(along, -1)) ? (int)along->constant : 0;
}

static bool uses_carried(const Index *x, const Instr *loop) {
    VEC_EACH (param, values_after_first(loop->blocks[0]->params))
        if (index_mentions(x, param)) return true;
    return false;
}

// Whether all lanes take its steps together, from the first to the last. Nests that lie one inside
// the other may be run as one.
static bool counts_steps(const Plan *plan, const Instr *loop) {
    if (loop->kind != IR_NEST) return loop_runs_to_limit(loop) && !plan_varies(plan, loop);
    const Instr *outer = loop->parent->owner;
    // Other rows do better with lanes along them.
    return plan->updates_scratch && loop != plan_innermost(plan) &&
           (outer == plan_innermost(plan) || outer->kind != IR_NEST) &&
           !plan_index_varies(plan, nest_extent(loop));
}

bool plan_buffers_read(Algebra *a, const Plan *plan, const Instr *read) {
    const Instr *loop = read->parent->owner;
    const Value *tensor = read->operands.items[0];
    if (read->kind != IR_READ || !instr_contains(plan_innermost(plan), read->parent) ||
        !counts_steps(plan, loop) || nest_steps(loop) < FEWEST_STEPS ||
        dtype_bytes(tensor->type.dtype) < 4 || instr_contains(plan->nests[0], tensor->block) ||
        tensor_destination(tensor))
        return false;
    // A check may be what keeps a later step from reading out of range.
    if (loop->traits & MAY_FAIL && read->traits & MAY_MISBEHAVE) return false;
    const Index *position = access_position(a, read), *down = plan_stride(a, plan, position);
    return down && !index_inside(down, loop) && index_estimate(down) > MOST_COMPONENTS &&
           direction(a, read) && !index_uses_results(position, loop) &&
           !uses_carried(position, loop);
}

typedef struct {
    Lowering *l;
    const Instr *read;
    DType dtype;
    Step *slots; // A vector for each step. There are as many again before them.
    Step *down;  // From one lane's row to the next.
} Buffer;

static Step *slot(const Buffer *b, Step *position) {
    Emitter *e = b->l->e;
    return emit_offset(e, b->slots, emit_with(e, OP_MUL, position, b->l->lanes.count), b->dtype);
}

// The same place in another lane's row. The lanes that a tail leaves idle repeat its last.
static Step *in_row(const Buffer *b, Step *first, Step *lane) {
    Emitter *e = b->l->e;
    if (b->l->lanes.mask)
        lane = emit_binary(e, OP_MIN, lane, emit_with(e, OP_SUB, b->l->lanes.left, 1));
    return emit_offset(e, first, emit_binary(e, OP_MUL, lane, b->down), b->dtype);
}

static Step *address_at_step(const Buffer *b, Step *step) {
    Step **axis = scalar_of(b->l, nest_axis(b->read->parent->owner)), *current = *axis;
    *axis = step;
    Step *address = element_address(b->l, b->read->operands.items[0], b->read->indices.items);
    *axis = current;
    return address;
}

// For `side` lanes from `lane` on, and as many steps and slots.
static void fill_square(const Buffer *b, Step *lane, Step *step, Step *position, int side) {
    Emitter *e = b->l->e;
    bool is_backward = direction(b->l->algebra, b->read) < 0;
    Step *lowest = address_at_step(b, emit_with(e, OP_ADD, step, is_backward ? side - 1 : 0));
    Step *vectors[WIDEST_SQUARE];
    for (int i = 0; i < side; i++) vectors[i] = in_row(b, lowest, emit_with(e, OP_ADD, lane, i));
    load_transposed(e, b->dtype, vectors, side);
    for (int i = 0; i < side; i++) {
        Step *to = slot(b, emit_with(e, OP_ADD, position, is_backward ? side - 1 - i : i));
        emit_store(e, emit_offset(e, to, lane, b->dtype), NULL, vectors[i]);
    }
}

// Fills the slots from `position` on, with the elements of the steps from `step` on.
static void fill_by_squares(const Buffer *b, Step *step, Step *position) {
    Emitter *e = b->l->e;
    int lanes = b->l->lanes.count, side = square_side(b->l->planner.machine, b->dtype);
    if (side > lanes) side = lanes;
    Region group = emit_for(e, emit_int(e, 0), emit_int(e, lanes), side);
    for (int i = 0; i < BUFFERED_STEPS; i += side)
        fill_square(b, group.step, emit_with(e, OP_ADD, step, i), emit_with(e, OP_ADD, position, i),
                    side);
    emit_end(e, group);
}

static void fill_by_elements(const Buffer *b, Step *count) {
    Emitter *e = b->l->e;
    Region steps = emit_count(e, count), lanes = emit_count(e, emit_int(e, b->l->lanes.count));
    Step *from = in_row(b, address_at_step(b, steps.step), lanes.step);
    emit_store(e, emit_offset(e, slot(b, steps.step), lanes.step, b->dtype), NULL,
               emit_load(e, b->dtype, 1, from, NULL));
    emit_end(e, lanes);
    emit_end(e, steps);
}

// The last fill moves back, to end with the loop.
static void fill(const Buffer *b, Step *step) {
    Emitter *e = b->l->e;
    Step *limit = lower_index(b->l, nest_extent(b->read->parent->owner));
    Region is_short = emit_if(e, emit_with(e, OP_LT, limit, BUFFERED_STEPS));
    fill_by_elements(b, limit);
    emit_else(e, is_short);
    Step *first = emit_binary(e, OP_MIN, step, emit_with(e, OP_SUB, limit, BUFFERED_STEPS));
    fill_by_squares(b, first, emit_binary(e, OP_SUB, first, step));
    emit_end(e, is_short);
}

Step *lower_buffered_read(Lowering *l, const Instr *read) {
    Emitter *e = l->e;
    DType t = read->results.items[0]->type.dtype;
    int64_t bytes = (int64_t)BUFFERED_STEPS * l->lanes.count * dtype_bytes(t);
    if (l->gpu || l->lanes.count < 2 || l->lanes.mask != l->lanes.tail_mask ||
        stack_room(l) < 2 * bytes || !plan_buffers_read(l->algebra, l->lanes.plan, read))
        return NULL;
    Buffer b = {l, read, t, emit_offset(e, emit_stack(e, 2 * bytes), emit_int(e, bytes), DT_U8),
                lower_index(l, lane_stride(l, access_position(l->algebra, read)))};
    Step *step = *scalar_of(l, nest_axis(read->parent->owner));
    Step *position = emit_with(e, OP_AND, step, BUFFERED_STEPS - 1);
    Region is_empty = emit_if(e, emit_with(e, OP_EQ, position, 0));
    is_empty.step->flag = true;
    fill(&b, step);
    emit_end(e, is_empty);
    return emit_load(e, t, l->lanes.count, slot(&b, position), NULL);
}

bool copy_own_rows(Lowering *l, const Value *tensor, const Place *destination) {
    const Place *source = place_of(l, tensor);
    bool gathers = destination->lanes > 1;
    const Place *rows = gathers ? source : destination, *scratch = gathers ? destination : source;
    const Index *count = index_product(l->algebra, tensor->type.sizes, tensor->type.rank);
    const Index *down = rows->lanes <= 1 && rows->offset ? lane_stride(l, rows->offset) : NULL;
    if (l->lanes.mask || scratch->lanes <= 1 || scratch->offset || !down || index_is(down, 0) ||
        index_estimate(count) < FEWEST_STEPS)
        return false;
    DType t = tensor->type.dtype;
    Emitter *e = l->e;
    // So few rows can stay in one set of the cache.
    int together = l->lanes.count < CACHE_WAYS ? l->lanes.count : CACHE_WAYS;
    Step *lanes = emit_int(e, l->lanes.count), *length = lower_index(l, count),
         *few = emit_int(e, together);
    Step *first = place_address(l, rows, t), *stride = lower_index(l, down);
    Region group = emit_for(e, emit_int(e, 0), lanes, together);
    Step *in_rows = matrix_element(e, first, stride, group.step, emit_int(e, 0), t);
    Step *in_lanes = emit_offset(e, scratch->address, group.step, t);
    Routine *helper = matrix_transpose(l, t, UNCACHED_NEITHER);
    if (gathers)
        emit_call(e, helper, STEPS(in_lanes, lanes, in_rows, stride, length, few));
    else
        emit_call(e, helper, STEPS(in_rows, stride, in_lanes, lanes, few, length));
    emit_end(e, group);
    return true;
}
