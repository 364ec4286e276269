// A long map that has much to do for each vector, or many rows to follow, fills the processor's
// queues before it reaches its next loads. So each read asks for what lies some way beyond it.
#include "schedule/lower.h"

#include "ir/nest.h"

#include <stdlib.h>

enum {
    LONG_ROW = 256,
    BUSY_CYCLES = 12,
    UNCACHED_BYTES = 12 << 20, // With so much, even a light map gains.
    STREAM_BYTES_AHEAD = 2048,
    STRIP_BYTES_AHEAD = 1024,
};

typedef struct {
    Algebra *algebra;
    const Instr *map, *read;
} Reading;

// Whether another read has just fetched the same memory: a stencil's leading one, or an earlier
// pass.
static bool fetches_first(const void *data, const Instr *other) {
    enum { NEAR = 1 << 16 };
    const Reading *s = data;
    if (other->kind != IR_READ || other->operands.items[0] != s->read->operands.items[0])
        return false;
    if (!instr_contains(s->map, other->parent)) return true;
    const Index *lead = index_sub(s->algebra, access_position(s->algebra, other),
                                  access_position(s->algebra, s->read));
    return index_is_const(lead) && lead->constant > 0 && lead->constant < NEAR;
}

// As `split bands` makes them: a step of a loop within one of a kernel's tasks.
static bool walks_strip(const Instr *map) {
    const Instr *loop = map->parent->owner;
    return loop && loop->kind == IR_LOOP && outermost_nest(loop);
}

static int bytes_ahead(const Lowering *l, const Instr *read) {
    const Plan *plan = l->lanes.plan;
    const Instr *map = plan->nests[0], *body = plan_innermost(plan);
    if (!nest_all(body, combine_stacks) || index_estimate(plan->extent) < LONG_ROW ||
        !comes_from_memory(l, read, read->operands.items[0]))
        return 0;
    if (walks_strip(map)) return STRIP_BYTES_AHEAD;
    Type type = read->operands.items[0]->type;
    if (block_cycles(body->blocks[0]) < BUSY_CYCLES &&
        type_elements(type) * dtype_bytes(type.dtype) < UNCACHED_BYTES)
        return 0;
    Reading reading = {l->algebra, map, read};
    return instr_any(outermost_nest(map), fetches_first, &reading) ? 0 : STREAM_BYTES_AHEAD;
}

void read_ahead(Lowering *l, const Instr *read, Step *address, int64_t stride) {
    if (l->gpu || l->lanes.count < 2 || l->lanes.tail_mask || llabs(stride) != 1) return;
    int64_t ahead = bytes_ahead(l, read);
    int64_t span = (int64_t)l->lanes.count * dtype_bytes(read->results.items[0]->type.dtype);
    for (int64_t at = ahead; ahead && at < ahead + span; at += CACHE_LINE)
        emit_prefetch(l->e, emit_offset(l->e, address, emit_int(l->e, stride * at), DT_U8), 1);
}
