// A long map that has much to do for each vector, or many rows to follow, fills the processor's
// queues before it reaches its next loads. So each read asks for what lies some way beyond it.
#include "schedule/lower.h"

#include "ir/nest.h"

#include <stdlib.h>

enum {
    LONG_ROW = 256,
    WIDEST_GAPS = 5, // Shorter rows count if the next one starts within so many of their lengths.
    BUSY_CYCLES = 12,
    UNCACHED_BYTES = 12 << 20, // With so much, even a light map gains.
    STREAM_BYTES_AHEAD = 2048,
    STRIP_BYTES_AHEAD = 1024,
};

typedef struct {
    Algebra *algebra;
    const Instr *map, *read;
    double pitch; // How far the read moves from one run of the map to the next, or 0.
} Reading;

static double pitch_of(Algebra *a, const Instr *map, const Instr *read) {
    const Instr *rows = map->parent->owner;
    const Index *pitch = rows && rows->kind == IR_NEST
                             ? index_stride(a, access_position(a, read), nest_axis(rows))
                             : NULL;
    return pitch ? index_estimate(pitch) : 0;
}

// Whether another read has just fetched the same memory: an earlier pass, or a stencil's neighbour
// in the same row or in one that this will come to.
static bool fetches_first(const void *data, const Instr *other) {
    enum { SAME_ROW = 16, NEAR = 1 << 16 };
    const Reading *r = data;
    if (other->kind != IR_READ || other->operands.items[0] != r->read->operands.items[0])
        return false;
    if (!instr_contains(r->map, other->parent)) return true;
    const Index *lead = index_sub(r->algebra, access_position(r->algebra, other),
                                  access_position(r->algebra, r->read));
    double ahead = index_estimate(lead);
    return !index_inside(lead, outermost_nest(other)) && ahead > 0 && ahead < NEAR &&
           (ahead < SAME_ROW || ahead + SAME_ROW > r->pitch);
}

// As `split bands` makes them: a step of a loop within one of a kernel's tasks.
static bool walks_strip(const Instr *map) {
    const Instr *loop = map->parent->owner;
    return loop && loop->kind == IR_LOOP && outermost_nest(loop);
}

static int bytes_ahead(const Lowering *l, const Instr *read) {
    const Plan *plan = l->lanes.plan;
    const Instr *map = plan->nests[0], *body = plan_innermost(plan);
    if (!nest_all(body, combine_stacks) || !comes_from_memory(l, read, read->operands.items[0]))
        return 0;
    Reading reading = {l->algebra, map, read, pitch_of(l->algebra, map, read)};
    double steps = index_estimate(plan->extent);
    bool runs_on = reading.pitch > 0 && reading.pitch <= WIDEST_GAPS * steps;
    if (steps < LONG_ROW && !runs_on) return 0;
    if (walks_strip(map)) return STRIP_BYTES_AHEAD;
    Type type = read->operands.items[0]->type;
    if (block_cycles(body->blocks[0]) < BUSY_CYCLES &&
        type_elements(type) * dtype_bytes(type.dtype) < UNCACHED_BYTES)
        return 0;
    return instr_any(outermost_nest(map), fetches_first, &reading) ? 0 : STREAM_BYTES_AHEAD;
}

void read_ahead(Lowering *l, const Instr *read, Step *address, int64_t stride) {
    if (l->gpu || l->lanes.count < 2 || !stride || llabs(stride) > 2) return;
    int64_t ahead = bytes_ahead(l, read);
    int64_t span = llabs(stride) * l->lanes.count * dtype_bytes(read->results.items[0]->type.dtype);
    for (int64_t at = ahead; ahead && at < ahead + span; at += CACHE_LINE)
        emit_prefetch(l->e,
                      emit_offset(l->e, address, emit_int(l->e, stride > 0 ? at : -at), DT_U8), 1);
}
