// Asks for memory that the processor would not foresee.
//
// A row that is passed over several times, as a softmax's is, comes from memory in its first pass
// and leaves in its last, and memory idles during the others. So the costliest of those asks for
// the next row and, if it has the time, for the place of this row's result. A tile of a large
// tensor lies in short pieces, and each asks for a later one. So do short rows that are reduced
// side by side or lie in a lane each, whose loads keep changing their stride. A thin product's
// tiles ask for the next rows while they go over their own again.
#include "schedule/lower.h"

#include "ir/nest.h"

#include <math.h>

enum { SHORTEST_ROW = 64, MOST_STREAMS = 6 };

typedef struct {
    Lowering *l;
    const Instr *rows, *pass;
    Streams streams;
} Finder;

static bool outgrows_cache(const Lowering *l, const Value *tensor) {
    return type_elements(tensor->type) * dtype_bytes(tensor->type.dtype) >
           2 * (double)l->planner.machine->l2_bytes;
}

bool comes_from_memory(const Lowering *l, const Instr *reader, const Value *tensor) {
    return !instr_contains(outermost_nest(reader), tensor->block) && outgrows_cache(l, tensor);
}

static void add_stream(Finder *f, Place place, DType dtype, int64_t spread) {
    VEC_EACH (known, f->streams)
        if (known.place.address == place.address && known.place.offset == place.offset) return;
    if (f->streams.count < MOST_STREAMS)
        VEC_PUSH(f->l->c, f->streams, ((Stream){place, dtype, spread}));
}

static void add_next_row(Finder *f, const Instr *read, const Instr *pass) {
    Algebra *a = f->l->algebra;
    const Value *tensor = read->operands.items[0];
    if (!comes_from_memory(f->l, pass, tensor)) return;
    Place place = *place_of(f->l, tensor);
    const Index *position = place_position(f->l, &place, tensor->type, read->indices.items);
    const Index *along = index_stride(a, position, nest_axis(pass));
    const Index *down = index_stride(a, position, nest_axis(f->rows));
    if (!along || !index_is(along, 1) || !down || index_is(down, 0) ||
        index_uses_results(position, f->rows))
        return;
    place.offset = index_substitute(a, index_add(a, position, down), nest_axis(pass),
                                    index_var(a, nest_axis(f->pass)));
    add_stream(f, place, tensor->type.dtype, 1);
}

static void add_result(Finder *f, const Value *row) {
    const Instr *root = outermost_nest(f->rows);
    if (row->type.rank != 1 || tensor_destination(row) != f->rows || !root->results.count ||
        !outgrows_cache(f->l, root->results.items[0]))
        return;
    Place place = *place_of(f->l, row);
    if (place_is_streamed(&place) || place.strides) return;
    const Index *axis = index_var(f->l->algebra, nest_axis(f->pass));
    place.offset = place_position(f->l, &place, row->type, &axis);
    add_stream(f, place, row->type.dtype, 1);
}

static bool stores_row(const Instr *pass) {
    VEC_EACH (result, pass->results)
        if (result->type.rank && tensor_destination(result)) return true;
    return false;
}

// The other passes of the same length, or none unless this is the costliest of those that leave
// memory alone.
static InstrList other_passes(Lowering *l, const Instr *pass) {
    InstrList others = {0};
    bool is_later = false;
    if (stores_row(pass)) return others;
    VEC_EACH (other, pass->parent->instrs) {
        is_later |= other == pass;
        if (other == pass || other->kind != IR_NEST || nest_extent(other) != nest_extent(pass))
            continue;
        double excess = instr_cycles(other) - instr_cycles(pass);
        if (!stores_row(other) && (excess > 0 || (excess == 0 && !is_later))) return (InstrList){0};
        VEC_PUSH(l->c, others, other);
    }
    return others;
}

static void add_later_piece(Finder *f, const Plan *plan, Place place, DType dtype, int64_t ahead) {
    Algebra *a = f->l->algebra;
    const Index *along = plan_stride(a, plan, place.offset);
    const Index *down = index_stride(a, place.offset, nest_axis(f->rows));
    if (!along || !index_is(along, 1) || !down || index_is(down, 0) ||
        index_uses_results(place.offset, f->rows))
        return;
    place.offset = index_add(a, place.offset, index_scale(a, down, ahead));
    add_stream(f, place, dtype, 1);
}

static void add_pieces_read(Finder *f, const Plan *plan, const Block *block, int64_t ahead) {
    VEC_EACH (instr, block->instrs) {
        for (int side = 0; instr->kind == IR_IF && side < 2; side++)
            add_pieces_read(f, plan, instr->blocks[side], ahead);
        const Value *tensor = instr->kind == IR_READ ? instr->operands.items[0] : NULL;
        if (!tensor || !comes_from_memory(f->l, f->pass, tensor)) continue;
        Place place = *place_of(f->l, tensor);
        place.offset = place_position(f->l, &place, tensor->type, instr->indices.items);
        add_later_piece(f, plan, place, tensor->type.dtype, ahead);
    }
}

Streams prefetch_find_pieces(Lowering *l, const Plan *plan, const Place *results) {
    enum { ELEMENTS_AHEAD = 1024 };
    Finder f = {.l = l, .pass = plan->nests[0]};
    double piece = 0, covered = index_estimate(plan->extent);
    for (const Instr *map = f.pass; map && map->stays && nest_is(map, COMBINE_STACK);
         map = tensor_destination(map->results.items[0])) {
        if (map == f.pass || index_is(nest_extent(map), 1)) continue;
        f.rows = map;
        piece = covered;
        covered *= nest_steps(map);
    }
    if (l->gpu || !f.rows || piece < 1) return f.streams;
    int64_t ahead = (int64_t)ceil(ELEMENTS_AHEAD / piece);
    add_pieces_read(&f, plan, plan_innermost(plan)->blocks[0], ahead);
    const Value *whole = f.pass->results.items[0];
    for (const Instr *outer; (outer = tensor_destination(whole));) whole = outer->results.items[0];
    if (outermost_nest(f.pass) == whole->def && outgrows_cache(l, whole) &&
        !place_is_streamed(results))
        add_later_piece(&f, plan, *results, whole->type.dtype, ahead);
    return f.streams;
}

// Of a large tensor whose rows are short, and as long as the pass.
static bool reads_short_row(Lowering *l, const Instr *pass, const Instr *read) {
    enum { LONGEST_BYTES = 4096 };
    if (read->kind != IR_READ) return false;
    const Value *tensor = read->operands.items[0];
    const Index *length = nest_extent(pass);
    return tensor->type.rank > 1 && tensor->type.sizes[tensor->type.rank - 1] == length &&
           index_is_const(length) &&
           length->constant <= LONGEST_BYTES / dtype_bytes(tensor->type.dtype) &&
           VEC_LAST(read->indices) == index_var(l->algebra, nest_axis(pass)) &&
           comes_from_memory(l, pass, tensor);
}

// The nest around `instr`, if that is over tiles.
static const Instr *tiles_around(const Instr *instr) {
    const Instr *outer = instr ? instr->parent->owner : NULL;
    return outer && nest_is(outer, COMBINE_STACK) && outer->flag ? outer : NULL;
}

// The tiles of a thin product that share some rows each ask for their part of the next rows.
static void add_next_tile(Finder *f, const Instr *across) {
    Algebra *a = f->l->algebra;
    const Index *tiles = nest_extent(across), *term = index_var(a, nest_axis(f->pass));
    const Index *done =
        index_add(a, index_mul(a, index_var(a, nest_axis(across)), nest_extent(f->pass)), term);
    done = index_div(a, done, index_is_const(tiles) ? tiles : index_const(a, 2));
    VEC_EACH (read, f->pass->blocks[0]->instrs) {
        const Value *tensor = read->kind == IR_READ ? read->operands.items[0] : NULL;
        if (!tensor || !comes_from_memory(f->l, f->pass, tensor)) continue;
        Place place = *place_of(f->l, tensor);
        const Index *at = place_position(f->l, &place, tensor->type, read->indices.items);
        const Index *along = index_stride(a, at, nest_axis(f->pass));
        if (!along || !index_is(along, 1) || index_uses_results(at, f->rows) ||
            !index_mentions(at, nest_axis(f->rows)))
            continue;
        const Index *next = index_offset(a, index_var(a, nest_axis(f->rows)), 1);
        at = index_substitute(a, at, nest_axis(f->rows), next);
        place.offset = index_substitute(a, at, nest_axis(f->pass), done);
        add_stream(f, place, tensor->type.dtype, 1);
    }
}

Streams prefetch_find_side_by_side(Lowering *l, const Plan *plan) {
    enum { LEAST_BYTES_AHEAD = 8192, ROWS_AHEAD = 4 };
    Finder f = {.l = l, .pass = plan->nests[0]};
    if (l->gpu || plan->count > 1 || !nest_all(f.pass, combine_folds)) return f.streams;
    f.rows = tiles_around(tiles_around(f.pass));
    if (f.rows && f.pass->results.count > 1) add_next_tile(&f, tiles_around(f.pass));
    if (f.streams.count) return f.streams;
    const Value *tensor = NULL;
    VEC_EACH (read, f.pass->blocks[0]->instrs) {
        if (!reads_short_row(l, f.pass, read) || (tensor && tensor != read->operands.items[0]))
            continue;
        tensor = read->operands.items[0];
        Place place = *place_of(l, tensor);
        const Index *position = place_position(l, &place, tensor->type, read->indices.items);
        if (index_uses_results(position, f.pass)) continue;
        int64_t least = LEAST_BYTES_AHEAD / dtype_bytes(tensor->type.dtype);
        int64_t ahead = ROWS_AHEAD * plan->extent->constant;
        place.offset = index_offset(l->algebra, position, ahead > least ? ahead : least);
        add_stream(&f, place, tensor->type.dtype, 1);
    }
    return f.streams.count > 1 ? f.streams : (Streams){0};
}

static void add_rows_in_lanes(Finder *f, const Plan *plan, const Block *block) {
    enum { SHORTEST = 5, LONGEST_BYTES = 128, BYTES_AHEAD = 4096 };
    Algebra *a = f->l->algebra;
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_NEST) add_rows_in_lanes(f, plan, instr->blocks[0]);
        const Value *tensor = instr->kind == IR_READ ? instr->operands.items[0] : NULL;
        if (!tensor || !comes_from_memory(f->l, f->rows, tensor)) continue;
        Place place = *place_of(f->l, tensor);
        const Index *position = place_position(f->l, &place, tensor->type, instr->indices.items);
        const Index *down = plan_stride(a, plan, position);
        int64_t bytes = dtype_bytes(tensor->type.dtype);
        if (!down || !index_is_const(down) || down->constant < SHORTEST ||
            down->constant > LONGEST_BYTES / bytes || !index_is_polynomial(position))
            continue;
        const Index *start = index_at_step_start(a, position, f->rows);
        place.offset =
            index_offset(a, start, BYTES_AHEAD / bytes - start->constant % down->constant);
        add_stream(f, place, tensor->type.dtype, down->constant);
    }
}

Streams prefetch_find_rows_in_lanes(Lowering *l, const Plan *plan) {
    enum { ONE_COLUMN = 4 }; // A loop that small has one load, with one stride.
    Finder f = {.l = l, .rows = plan->nests[0]};
    if (!l->gpu && plan->count == 1 && instr_size(f.rows) > ONE_COLUMN)
        add_rows_in_lanes(&f, plan, f.rows->blocks[0]);
    return f.streams;
}

Streams prefetch_find(Lowering *l, const Plan *plan) {
    Finder f = {.l = l, .pass = plan->nests[0], .rows = plan->nests[0]->parent->owner};
    double length = nest_steps(f.pass);
    if (l->gpu || plan->count > 1 || plan->lanes == 1 || !f.rows || f.rows->kind != IR_NEST ||
        length < SHORTEST_ROW || 32 * length > (double)l->planner.machine->l2_bytes)
        return f.streams;
    InstrList others = other_passes(l, f.pass);
    // Three passes over a short row, with several steps for each line, have the time in any case.
    // So has a scan.
    bool is_slow = others.count > 1 && l->planner.machine->vector_bytes < CACHE_LINE &&
                   16 * length <= (double)l->planner.machine->l1_bytes;
    is_slow |= nest_scans(f.pass);
    VEC_EACH (other, others) {
        VEC_EACH (instr, other->blocks[0]->instrs)
            if (instr->kind == IR_READ) add_next_row(&f, instr, other);
        if (!is_slow && instr_cycles(other) >= instr_cycles(f.pass)) continue;
        VEC_EACH (result, other->results) add_result(&f, result);
    }
    return f.streams;
}

void prefetch_step(Lowering *l, Streams streams) {
    VEC_EACH (stream, streams) {
        Step *address = place_address(l, &stream.place, stream.dtype);
        for (int at = 0; at < l->lanes.count * stream.spread * dtype_bytes(stream.dtype);
             at += CACHE_LINE)
            emit_prefetch(l->e, emit_offset(l->e, address, emit_int(l->e, at), DT_U8), 1);
    }
}
