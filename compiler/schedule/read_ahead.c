// A loop that has much to do for each vector, or many rows to follow, fills the processor's queues
// before it reaches its next loads. So each read of a large tensor asks for what lies beyond it.
#include "schedule/lower.h"

#include "ir/nest.h"

#include <math.h>
#include <stdlib.h>

enum {
    LONG_ROW = 256,
    WIDEST_GAPS = 5, // Shorter rows count if the next one starts within so many of their lengths.
    BUSY_CYCLES = 12,
    UNCACHED_BYTES = 12 << 20, // With so much, even a light loop gains.
    STREAM_BYTES_AHEAD = 2048,
    STRIP_BYTES_AHEAD = 1024,
    LARGEST_BAND_BYTES = 1 << 16,
};

typedef struct {
    Algebra *algebra;
    const Instr *pass, *read;
    double pitch; // How far the read moves from one run of the pass to the next, or 0.
} Reading;

static double stride_along(Algebra *a, const Instr *read, const Instr *nest) {
    if (!nest || nest->kind != IR_NEST) return 0;
    const Index *stride = index_stride(a, access_position(a, read), nest_axis(nest));
    return stride ? index_estimate(stride) : 0;
}

// Whether another read has just fetched the same memory: another pass, or a stencil's neighbour in
// the same row or in one that this will come to.
static bool fetches_first(const void *data, const Instr *other) {
    enum { SAME_ROW = 16, NEAR = 1 << 16 };
    const Reading *r = data;
    if (other->kind != IR_READ || other->operands.items[0] != r->read->operands.items[0])
        return false;
    if (!instr_contains(r->pass, other->parent)) return true;
    const Index *lead = index_sub(r->algebra, access_position(r->algebra, other),
                                  access_position(r->algebra, r->read));
    double ahead = index_estimate(lead);
    return !index_inside(lead, outermost_nest(other)) && ahead > 0 && ahead < NEAR &&
           (ahead < SAME_ROW || ahead + SAME_ROW > r->pitch);
}

// As `split bands` makes them: a step of a loop within one of a kernel's tasks.
static bool walks_strip(const Plan *plan) {
    const Instr *loop = plan->nests[0]->parent->owner;
    return loop && loop->kind == IR_LOOP && outermost_nest(loop) &&
           index_estimate(plan->extent) >= LONG_ROW;
}

// The elements of the band of narrow rows that each lane goes down, or 0 if there is none.
static double band_elements(Algebra *a, const Plan *plan, const Instr *read) {
    const Instr *down = read->parent->owner;
    double pitch = down == plan_innermost(plan) ? 0 : stride_along(a, read, down);
    bool is_narrow = pitch >= index_estimate(plan->extent) && pitch < LONG_ROW;
    return is_narrow && instr_work_is_known(down) ? pitch * nest_steps(down) : 0;
}

// Parts of a tensor that are reduced side by side keep memory busy as it is.
static bool is_jammed(const Instr *nest, const Value *tensor) {
    int reads = 0;
    VEC_EACH (instr, nest->blocks[0]->instrs)
        reads += instr->kind == IR_READ && instr->operands.items[0] == tensor;
    return reads > 1 && nest_all(nest, combine_folds);
}

static int64_t bytes_ahead(const Lowering *l, const Instr *read) {
    Algebra *a = l->algebra;
    const Plan *plan = l->lanes.plan;
    const Instr *pass = plan->nests[0], *body = plan_innermost(plan);
    const Value *tensor = read->operands.items[0];
    if (!comes_from_memory(l, read, tensor) || is_jammed(body, tensor)) return 0;
    if (walks_strip(plan)) return STRIP_BYTES_AHEAD;
    double bytes = dtype_bytes(tensor->type.dtype), band = band_elements(a, plan, read) * bytes;
    if (band) return band <= LARGEST_BAND_BYTES ? (int64_t)band : STREAM_BYTES_AHEAD;
    Reading reading = {a, pass, read, stride_along(a, read, pass->parent->owner)};
    double steps = index_estimate(plan->extent);
    if (steps < LONG_ROW && (reading.pitch <= 0 || reading.pitch > WIDEST_GAPS * steps)) return 0;
    double elements = type_elements(tensor->type);
    double cycles =
        fmax(block_cycles(body->blocks[0]), instr_cycles(outermost_nest(pass)) / elements);
    if (cycles < BUSY_CYCLES && elements * bytes < UNCACHED_BYTES) return 0;
    return instr_any(outermost_nest(pass), fetches_first, &reading) ? 0 : STREAM_BYTES_AHEAD;
}

void read_ahead(Lowering *l, const Instr *read, Step *address, int64_t stride) {
    if (l->gpu || l->lanes.count < 2 || !stride || llabs(stride) > 2) return;
    int64_t ahead = bytes_ahead(l, read);
    int64_t span = llabs(stride) * l->lanes.count * dtype_bytes(read->results.items[0]->type.dtype);
    for (int64_t at = ahead; ahead && at < ahead + span; at += CACHE_LINE) {
        Step *distance = emit_int(l->e, stride > 0 ? at : -at);
        emit_prefetch(l->e, emit_offset(l->e, address, distance, DT_U8), 1);
    }
}
