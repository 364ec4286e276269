// Rebuilds a loop as its stages.
#include "schedule/stages.h"

enum { CHUNK_STEPS = 8 };

typedef struct {
    Emitter *e;
    const Stages *stages;
    const Step *loop;
    Map buffers; // For each link that a later stage needs.
    int stage;
    Step *counter, *turn; // The step that the stage is at, and how far that is into the chunk.
    Map present;          // For each link of another stage, its value in this one.
} Building;

static bool needs_buffer(const Stages *stages, const Link *link) {
    return !link->is_repeatable && stages->links[link->last_use].stage > link->stage;
}

static int64_t value_bytes(const Step *step) {
    return (int64_t)step->lanes * dtype_bytes(step->dtype);
}

static Step *slot_of(Building *b, const Link *link) {
    Step *elements = emit_with(b->e, OP_MUL, b->turn, link->step->lanes);
    return emit_offset(b->e, map_get(&b->buffers, link), elements, link->step->dtype);
}

static Step *value_in_stage(Building *b, Step *value);

static Step *repeat_step(Building *b, const Step *step) {
    StepList operands = {0};
    VEC_EACH (operand, step->operands) VEC_PUSH(b->e->c, operands, value_in_stage(b, operand));
    Step *copy =
        emit_step(b->e, step->kind, step->dtype, step->lanes, operands.items, operands.count);
    int id = copy->id;
    operands = copy->operands;
    *copy = *step;
    copy->id = id;
    copy->operands = operands;
    return copy;
}

static Step *value_in_stage(Building *b, Step *value) {
    if (value == b->loop) return b->counter;
    const Link *link = value ? map_get(&b->stages->by_step, value) : NULL;
    if (!link || (!link->is_repeatable && link->stage == b->stage)) return value;
    Step *present = map_get(&b->present, link);
    if (present) return present;
    present = link->is_repeatable
                  ? repeat_step(b, value)
                  : emit_load(b->e, value->dtype, value->lanes, slot_of(b, link), NULL);
    map_put(b->e->c, &b->present, link, present);
    return present;
}

static void redirect_operands(Building *b, Step *step) {
    for (int i = 0; i < step->operands.count; i++)
        step->operands.items[i] = value_in_stage(b, step->operands.items[i]);
    for (int side = 0; side < COUNT_OF(step->bodies); side++)
        VEC_EACH (inner, step->bodies[side]) redirect_operands(b, inner);
}

static void build_stage(Building *b, Step *first, Step *turns, Step *stride) {
    Emitter *e = b->e;
    Region region = emit_count(e, turns);
    b->turn = region.step;
    b->counter = emit_binary(e, OP_ADD, first, emit_binary(e, OP_MUL, b->turn, stride));
    b->present = (Map){0};
    for (Link *link = b->stages->links; link < b->stages->links + b->stages->count; link++) {
        if (link->stage != b->stage || link->is_repeatable) continue;
        redirect_operands(b, link->step);
        VEC_PUSH(e->c, *e->body, link->step);
        if (needs_buffer(b->stages, link)) emit_store(e, slot_of(b, link), NULL, link->step);
    }
    emit_end(e, region);
}

static int64_t buffer_bytes(const Stages *stages) {
    int64_t bytes = 0;
    for (const Link *link = stages->links; link < stages->links + stages->count; link++)
        if (needs_buffer(stages, link)) bytes += CHUNK_STEPS * value_bytes(link->step);
    return bytes;
}

// So that memory is busy in every stage.
static void spread_prefetches(Stages *stages) {
    int turn = 0;
    for (Link *link = stages->links; link < stages->links + stages->count; link++) {
        bool may_move = link->inputs.count == 1 && link->inputs.items[0]->is_repeatable;
        if (link->step->kind == STEP_PREFETCH && may_move)
            link->stage = turn++ % stages->stage_count;
    }
}

void run_in_stages(Emitter *e, Step *loop, int64_t room) {
    Stages stages = stages_plan(e->c, loop);
    if (stages.stage_count < 2 || buffer_bytes(&stages) > room) return;
    Building b = {.e = e, .stages = &stages, .loop = loop};
    spread_prefetches(&stages);
    e->body->count--;
    for (const Link *link = stages.links; link < stages.links + stages.count; link++)
        if (needs_buffer(&stages, link))
            map_put(e->c, &b.buffers, link, emit_stack(e, CHUNK_STEPS * value_bytes(link->step)));
    Step *end = loop->operands.items[1], *stride = loop->operands.items[2];
    Region chunks = emit_for(e, loop->operands.items[0], end, CHUNK_STEPS * stride->constant.i);
    Step *left =
        emit_with(e, OP_ADD, emit_binary(e, OP_SUB, end, chunks.step), stride->constant.i - 1);
    Step *turns = emit_with(e, OP_MIN, emit_binary(e, OP_FLOORDIV, left, stride), CHUNK_STEPS);
    for (; b.stage < stages.stage_count; b.stage++) build_stage(&b, chunks.step, turns, stride);
    emit_end(e, chunks);
}
