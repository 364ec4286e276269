// A loop that has much to do for each vector, or many rows to follow, fills the processor's queues
// before it reaches its next loads. So each read of a large tensor asks for what lies beyond it.
// Rows that a list picks, as an embedding's are, ask for those that it names later.
#include "schedule/lower.h"

#include "ir/nest.h"

#include <math.h>
#include <stdlib.h>

enum {
    SHORT_ROW = 96,
    LONG_ROW = 256,
    WIDEST_GAPS = 5, // Shorter rows count if the next one starts within so many of their lengths.
    BUSY_CYCLES = 12,
    UNCACHED_BYTES = 24 << 20, // A light kernel gains only if it moves so much.
    STREAM_BYTES_AHEAD = 2048,
    LISTED_BYTES_AHEAD = 8192,
    SHORTEST_LIST = 32,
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

// As `split bands` makes them: a step of a loop within one of a kernel's tasks. Lines that came
// early would evict its totals.
static bool walks_strip(const Plan *plan) {
    const Instr *loop = plan->nests[0]->parent->owner;
    return loop && loop->kind == IR_LOOP && outermost_nest(loop) &&
           index_estimate(plan->extent) >= SHORT_ROW;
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

static int64_t bytes_ahead(Lowering *l, const Instr *read) {
    Algebra *a = l->algebra;
    const Plan *plan = l->lanes.plan;
    const Instr *pass = plan->nests[0], *body = plan_innermost(plan);
    const Value *tensor = read->operands.items[0];
    if (!comes_from_memory(l, read, tensor) || is_jammed(body, tensor) || walks_strip(plan))
        return 0;
    double bytes = dtype_bytes(tensor->type.dtype), band = band_elements(a, plan, read) * bytes;
    if (band) return band <= LARGEST_BAND_BYTES ? (int64_t)band : STREAM_BYTES_AHEAD;
    Reading reading = {a, pass, read, stride_along(a, read, pass->parent->owner)};
    double steps = index_estimate(plan->extent);
    if (steps < LONG_ROW && (reading.pitch <= 0 || reading.pitch > WIDEST_GAPS * steps)) return 0;
    Launch kernel = launch_of(l, outermost_nest(pass));
    double cycles = fmax(block_cycles(body->blocks[0]),
                         instr_cycles(outermost_nest(pass)) / type_elements(tensor->type));
    if (cycles < BUSY_CYCLES && kernel.bytes < UNCACHED_BYTES) return 0;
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

// The read of a list of positions that gives `value`, if a nest steps through that list.
static const Instr *listing_read(Lowering *l, const Value *value) {
    if (value_def(value, IR_CAST)) value = value->def->operands.items[0];
    const Instr *read = value_def(value, IR_READ);
    if (!read || !dtype_is_integer(value->type.dtype) || lanes_for(l, value) > 1) return NULL;
    const Value *list = read->operands.items[0];
    const Instr *kernel = outermost_nest(read);
    bool is_walked = stride_along(l->algebra, read, read->parent->owner) == 1;
    bool is_long = type_elements(list->type) >= SHORTEST_LIST;
    return is_walked && is_long && !instr_contains(kernel, list->block) ? read : NULL;
}

// What the list holds so many places later, or else last.
static Step *later_entry(Lowering *l, const Instr *read, int64_t places) {
    Algebra *a = l->algebra;
    const Value *list = read->operands.items[0];
    const Index *count = index_product(a, list->type.sizes, list->type.rank);
    Step *at =
        emit_binary(l->e, OP_MIN, lower_index(l, index_offset(a, access_position(a, read), places)),
                    lower_index(l, index_offset(a, count, -1)));
    DType t = list->type.dtype;
    Step *address = emit_offset(l->e, place_of(l, list)->address, at, t);
    return emit_cast(l->e, emit_load(l->e, t, 1, address, NULL), DT_I64);
}

// An open size is asked as the program runs: a table that stays in the cache would only lose.
static Region if_large(Lowering *l, Type table) {
    const Index *count = index_product(l->algebra, table.sizes, table.rank);
    if (index_is_const(count)) return (Region){NULL, l->e->body};
    Step *cached = emit_int(l->e, 2 * l->planner.machine->l2_bytes / dtype_bytes(table.dtype));
    return emit_if(l->e, emit_binary(l->e, OP_LT, cached, lower_index(l, count)));
}

// As in a sparse matrix, where the list only says where rows start that lie end to end.
static bool starts_ragged_row(const Instr *access, const Value *entry, const Index *row) {
    const Instr *walk = access->parent->owner;
    return index_is(row, 1) && walk->indices.count && index_mentions(nest_extent(walk), entry);
}

void read_ahead_listed(Lowering *l, const Instr *access, Step *address) {
    const Value *tensor = access->operands.items[0];
    if (l->gpu || in_host(l) || !outermost_nest(access) || !comes_from_memory(l, access, tensor))
        return;
    // Where rows are dealt out, the later one may be another thread's.
    if (access->kind == IR_WRITE && outermost_nest(access)->writes_apart) return;
    Emitter *e = l->e;
    DType t = tensor->type.dtype;
    int span = l->lanes.count * dtype_bytes(t);
    const Index *position = access_position(l->algebra, access);
    for (int i = 0; i < position->value_count; i++) {
        const Value *entry = position->values[i];
        const Instr *read = listing_read(l, entry);
        const Index *row = read ? index_stride(l->algebra, position, entry) : NULL;
        // Long rows that are only added up have enough loads in flight.
        if (!row || index_varies(l, row) || starts_ragged_row(access, entry, row) ||
            (span > CACHE_LINE && instr_contains(l->lanes.plan->nests[0], read->parent)))
            continue;
        Region is_large = if_large(l, tensor->type);
        double rows = LISTED_BYTES_AHEAD / fmax(index_estimate(row) * dtype_bytes(t), CACHE_LINE);
        Step *later = later_entry(l, read, (int64_t)ceil(rows));
        Step *jump = emit_binary(e, OP_SUB, later, lower_value(l, entry));
        address = emit_offset(e, address, emit_binary(e, OP_MUL, jump, lower_index(l, row)), t);
        for (int at = 0; !at || at < span; at += CACHE_LINE)
            emit_prefetch(e, emit_offset(e, address, emit_int(e, at), DT_U8), 2);
        emit_end(e, is_large);
        return;
    }
}
