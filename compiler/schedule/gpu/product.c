// A contraction in tiles. A block stages a slab of each operand in shared memory, and each of its
// threads keeps a small part of the result's tile in registers. The next slab is already on its way
// while this one is used. The operands are any light code, so convolutions need nothing more.
//
// A thread's rows and columns lie SIDE apart, so that neighbours store neighbouring results. In
// shared memory they lie together, so that one wide load gets them.
//
// A long sum of floats is made in *stretches*, each of which is then added to an f64 total. The
// registers have no room for those totals, so they lie in the thread's own memory.
#include "schedule/gpu/gpu.h"

#include "ir/nest.h"

#include <math.h>

enum {
    SIDE = 16, // The threads are a square.
    MOST_EACH = 8,
    PADDING_BYTES = 16, // After each row of a slab, which spreads its columns over the banks.
    ENOUGH_TILES = 128,
    LARGEST_EPILOGUE = 2048,
    STRETCH_TERMS = 512, // A multiple of every slab's depth.
};
_Static_assert(SIDE *SIDE == PRODUCT_THREADS, "a block is one square");

// The M or the N axes.
typedef struct {
    const Instr *const *nests;
    int count;
    const Value *operand;
    const Index *size;
    int each, tile;  // How many a thread has, and how many the block has.
    bool is_along_k; // Whether neighbouring terms are neighbours in memory.
    Step *first;     // Of the current tile.
    Step *slab;
    StepList staged; // Variables for this thread's share of the next slab.
} Group;

typedef struct {
    Lowering *l;
    const Contraction *found;
    const Instr *root; // What is inside this is lowered as it is needed.
    DType dtype;
    Group groups[2];
    const Index *terms;
    int depth;                               // Of a slab.
    Accumulator held[MOST_EACH * MOST_EACH]; // This thread's part of the tile, by rows.
} Tiling;

static int held_count(const Tiling *t) { return t->groups[0].each * t->groups[1].each; }

static Accumulator held_at(const Tiling *t, int row, int column) {
    return t->held[row * t->groups[1].each + column];
}

typedef struct {
    Algebra *algebra;
    const Instr *root, *innermost;
} Walk;

static bool reads_along(const void *data, const Instr *instr) {
    const Walk *w = data;
    if (instr->kind != IR_READ) return false;
    const Index *stride =
        index_stride(w->algebra, access_position(w->algebra, instr), nest_axis(w->innermost));
    return stride && index_is(stride, 1);
}

static bool slice_reads_along(const Walk *w, const Value *value) {
    if (!value->def || !instr_contains(w->root, value->block)) return false;
    if (instr_any(value->def, reads_along, w)) return true;
    return value->def->operands.count && slice_reads_along(w, value->def->operands.items[0]);
}

static Group group_of(const Tiling *t, int side) {
    const Contraction *found = t->found;
    Group g = {.nests = found->maps + (side ? found->m_count : 0),
               .count = side ? found->map_count - found->m_count : found->m_count,
               .operand = side ? found->right : found->left};
    g.size = nests_extent(t->l->algebra, g.nests, g.count);
    g.is_along_k =
        !slice_reads_along(&(Walk){t->l->algebra, t->root, g.nests[g.count - 1]}, g.operand);
    g.each = dtype_bytes(t->dtype) > 4 ? MOST_EACH / 2 : MOST_EACH;
    while (g.each > 1 && g.each * SIDE / 2.0 >= (side ? found->n : found->m)) g.each /= 2;
    return g;
}

// Small tiles spend their time waiting for each slab, so theirs are as deep as registers allow.
static int slab_depth(const Tiling *t, bool is_whole_kernel) {
    enum { DEEPEST = 64, STAGED_BYTES = 64 };
    int sides = t->groups[0].tile + t->groups[1].tile, held = held_count(t);
    int depth = held > 2 * SIDE ? SIDE / 2 : held < SIDE && is_whole_kernel ? DEEPEST : SIDE;
    while (depth > SIDE && (depth / 2.0 >= t->found->k ||
                            depth * sides * dtype_bytes(t->dtype) > STAGED_BYTES * PRODUCT_THREADS))
        depth /= 2;
    return depth;
}

// `items` is how many such contractions share the GPU; 0 if this one has only one block.
static Tiling plan_tiles(Lowering *l, const Contraction *found, const Instr *root, double items) {
    Tiling t = {.l = l, .found = found, .root = root, .dtype = found->term->type.dtype};
    Group *m = &t.groups[0], *n = &t.groups[1];
    for (int side = 0; side < 2; side++) t.groups[side] = group_of(&t, side);
    int epilogue =
        instr_code_size(found->maps[found->map_count - 1]) - instr_code_size(found->sums[0]);
    for (;;) {
        double tiles =
            items * ceil(found->m / (m->each * SIDE)) * ceil(found->n / (n->each * SIDE));
        int each = m->each * n->each;
        // Large tiles must be many, or the last of them would run with half the GPU idle.
        bool is_busy = each > SIDE ? tiles >= 2 * ENOUGH_TILES : !items || tiles >= ENOUGH_TILES;
        if (each == 1 || (is_busy && each * epilogue <= LARGEST_EPILOGUE)) break;
        (m->each >= n->each ? m : n)->each /= 2;
    }
    for (int side = 0; side < 2; side++) t.groups[side].tile = t.groups[side].each * SIDE;
    t.terms = nests_extent(l->algebra, found->sums, found->sum_count);
    t.depth = slab_depth(&t, items > 0);
    return t;
}

static const Index *tiles_in(const Tiling *t, int side) {
    return index_ceil_div(t->l->algebra, t->groups[side].size, t->groups[side].tile);
}

static int lanes_of(const Tiling *t, const Group *g) {
    int widest = PADDING_BYTES / dtype_bytes(t->dtype);
    return g->each < widest ? g->each : widest;
}

static int row_length(const Tiling *t, const Group *g) {
    return g->tile + PADDING_BYTES / dtype_bytes(t->dtype);
}

static Step *in_slab(const Tiling *t, const Group *g, Step *term, Step *position) {
    Emitter *e = t->l->e;
    Step *offset = emit_binary(e, OP_ADD, emit_with(e, OP_MUL, term, row_length(t, g)), position);
    return emit_offset(e, g->slab, emit_cast(e, offset, DT_I64), t->dtype);
}

// Where this thread's element number `i` of a slab lies in it, as i32s.
typedef struct {
    Step *term, *own;
} Spot;

static Spot spot_of(const Tiling *t, const Group *g, int i) {
    Emitter *e = t->l->e;
    Step *number = emit_with(e, OP_ADD, t->l->gpu->thread, (int64_t)i * PRODUCT_THREADS);
    int base = g->is_along_k ? t->depth : g->tile;
    Step *fast = emit_with(e, OP_AND, number, base - 1),
         *slow = emit_with(e, OP_SHR, number, __builtin_ctz((unsigned)base));
    return g->is_along_k ? (Spot){fast, slow} : (Spot){slow, fast};
}

// Positions beyond the end repeat the last, and are never used.
static void bind_clamped(Lowering *l, const Instr *const *nests, int count, Step *first,
                         Step *offset, int width) {
    Emitter *e = l->e;
    const Index *extent = nests_extent(l->algebra, nests, count);
    Step *last = emit_with(e, OP_SUB, lower_index(l, extent), 1);
    DType t = index_fits_in_i32(extent) ? DT_U32 : DT_I64;
    Step *position = emit_binary(e, OP_ADD, emit_cast(e, first, t), emit_cast(e, offset, t));
    if (!index_is_multiple(l->algebra, extent, width))
        position = emit_binary(e, OP_MIN, position, emit_cast(e, last, t));
    gpu_bind_axes(l, nests, count, emit_cast(e, position, DT_I64));
}

static void fetch(const Tiling *t, const Group *g, Step *first_term) {
    Lowering *l = t->l;
    VEC_EACH (variable, g->staged) {
        Spot spot = spot_of(t, g, variable_at);
        bind_clamped(l, g->nests, g->count, g->first, spot.own, g->tile);
        bind_clamped(l, t->found->sums, t->found->sum_count, first_term, spot.term, t->depth);
        emit_set(l->e, variable, gpu_lower_slice(l, t->root, g->operand, NULL));
    }
}

static void stage(const Tiling *t, const Group *g) {
    Emitter *e = t->l->e;
    int lanes = lanes_of(t, g);
    VEC_EACH (variable, g->staged) {
        Spot spot = spot_of(t, g, variable_at);
        Step *thread = emit_with(e, OP_AND, spot.own, SIDE - 1),
             *turn = emit_with(e, OP_SHR, spot.own, __builtin_ctz(SIDE));
        Step *run = emit_with(e, OP_MUL, emit_with(e, OP_AND, turn, -lanes), SIDE);
        Step *within = emit_binary(e, OP_ADD, emit_with(e, OP_MUL, thread, lanes),
                                   emit_with(e, OP_AND, turn, lanes - 1));
        emit_store(e, in_slab(t, g, spot.term, emit_binary(e, OP_ADD, run, within)), NULL,
                   emit_get(e, variable));
    }
}

// The thread's row or column among the square's, as an i32. A warp has four rows of eight, and two
// neighbours always share one or the other: shared memory then serves a wide load in half the time.
static Step *own_line(const Tiling *t, int side) {
    static const int row_bits[] = {1, 4, 6, 7}, column_bits[] = {0, 2, 3, 5};
    Emitter *e = t->l->e;
    Step *line = emit_number(e, DT_I32, 0);
    for (int i = 0; i < COUNT_OF(row_bits); i++) {
        Step *moved =
            emit_with(e, OP_SHR, t->l->gpu->thread, (side ? column_bits : row_bits)[i] - i);
        line = emit_binary(e, OP_OR, line, emit_with(e, OP_AND, moved, 1 << i));
    }
    return line;
}

static void load_own(const Tiling *t, int side, Step *term, Step **elements) {
    Emitter *e = t->l->e;
    const Group *g = &t->groups[side];
    int lanes = lanes_of(t, g);
    for (int i = 0; i < g->each; i += lanes) {
        Step *position =
            emit_with(e, OP_ADD, emit_with(e, OP_MUL, own_line(t, side), lanes), (int64_t)i * SIDE);
        Step *wide = emit_load(e, t->dtype, lanes, in_slab(t, g, term, position), NULL);
        wide->number = 1;
        wide->flag = lanes > 1;
        for (int lane = 0; lane < lanes; lane++)
            elements[i + lane] =
                lanes > 1 ? emit_step(e, STEP_LANE, t->dtype, 1, STEPS(wide, emit_int(e, lane)))
                          : wide;
    }
}

static void multiply_slabs(const Tiling *t, Step *first_term) {
    Lowering *l = t->l;
    Emitter *e = l->e;
    bool is_whole = index_is_multiple(l->algebra, t->terms, t->depth);
    Step *left = emit_binary(e, OP_SUB, lower_index(l, t->terms), first_term);
    Step *count = is_whole ? emit_int(e, t->depth) : emit_with(e, OP_MIN, left, t->depth);
    Region term = emit_for(e, emit_number(e, DT_I32, 0), emit_cast(e, count, DT_I32), 1);
    unroll_by(term, is_whole ? SIDE : held_count(t) < SIDE ? SIDE / 2 : 4);
    Step *elements[2][MOST_EACH] = {{NULL}};
    for (int side = 0; side < 2; side++) load_own(t, side, term.step, elements[side]);
    for (int i = 0; i < t->groups[0].each; i++)
        for (int j = 0; j < t->groups[1].each; j++)
            accumulator_add_term(e, held_at(t, i, j), t->found, elements[0][i], elements[1][j]);
    emit_end(e, term);
}

static int64_t slab_bytes(const Tiling *t, int side) {
    return (int64_t)t->depth * row_length(t, &t->groups[side]) * dtype_bytes(t->dtype);
}

static void place_slabs(Tiling *t) {
    Emitter *e = t->l->e;
    t->groups[0].slab = gpu_slabs(t->l, slab_bytes(t, 0) + slab_bytes(t, 1));
    t->groups[1].slab = emit_offset(e, t->groups[0].slab, emit_int(e, slab_bytes(t, 0)), DT_U8);
}

// Takes in the terms from `start` up to `end`. The first turn only fetches.
static void sweep_terms(const Tiling *t, Step *start, Step *end) {
    Lowering *l = t->l;
    Emitter *e = l->e;
    Region slab = emit_for(e, emit_with(e, OP_SUB, start, t->depth), end, t->depth);
    Step *has_slab = emit_binary(e, OP_LE, start, slab.step),
         *next = emit_with(e, OP_ADD, slab.step, t->depth);
    Region part = emit_if(e, has_slab);
    team_wait(l);
    for (int side = 0; side < 2; side++) stage(t, &t->groups[side]);
    team_wait(l);
    emit_end(e, part);
    part = emit_if(e, emit_binary(e, OP_LT, next, end));
    for (int side = 0; side < 2; side++) fetch(t, &t->groups[side], next);
    emit_end(e, part);
    part = emit_if(e, has_slab);
    multiply_slabs(t, slab.step);
    emit_end(e, part);
    emit_end(e, slab);
}

static bool has_stretches(const Tiling *t) {
    Algebra *a = t->l->algebra;
    return nest_is(t->found->sums[0], COMBINE_SUM) && dtype_is_float(t->dtype) &&
           !index_nonnegative(a, index_sub(a, index_const(a, 2 * STRETCH_TERMS), t->terms));
}

// Adds each of a stretch's sums to its total, and puts that in its place. This must stay a loop, or
// the compiler would move the totals into registers and then spill the tile.
static void add_to_totals(const Tiling *t, Step *sums, Step *has_totals) {
    Emitter *e = t->l->e;
    Step *totals = emit_stack(e, held_count(t) * (int64_t)dtype_bytes(DT_F64));
    Region each = emit_count(e, emit_int(e, held_count(t)));
    unroll_by(each, 1);
    Step *total = emit_offset(e, totals, each.step, DT_F64);
    Step *sum = emit_offset(e, sums, each.step, t->dtype);
    Step *before = emit_load(e, DT_F64, 1, total, has_totals);
    Step *after =
        emit_binary(e, OP_ADD, before, emit_cast(e, emit_load(e, t->dtype, 1, sum, NULL), DT_F64));
    emit_store(e, total, NULL, after);
    emit_store(e, sum, NULL, emit_cast(e, after, t->dtype));
    emit_end(e, each);
}

// The thread then holds the sums of all the stretches so far.
static void end_stretch(const Tiling *t, Step *is_later) {
    Emitter *e = t->l->e;
    Step *sums = emit_stack(e, held_count(t) * (int64_t)dtype_bytes(t->dtype));
    Step *places[MOST_EACH * MOST_EACH];
    for (int i = 0; i < held_count(t); i++) {
        places[i] = emit_offset(e, sums, emit_int(e, i), t->dtype);
        emit_store(e, places[i], NULL, emit_get(e, t->held[i].value));
    }
    add_to_totals(t, sums, is_later);
    for (int i = 0; i < held_count(t); i++)
        emit_set(e, t->held[i].value, emit_load(e, t->dtype, 1, places[i], NULL));
}

// A sum that turns out to be short stays in the registers.
static void sweep_stretches(const Tiling *t, Step *terms) {
    Emitter *e = t->l->e;
    Region stretch = emit_for(e, emit_int(e, 0), terms, STRETCH_TERMS);
    for (int i = 0; i < held_count(t); i++) accumulator_clear(e, t->held[i]);
    Step *end = emit_binary(e, OP_MIN, emit_with(e, OP_ADD, stretch.step, STRETCH_TERMS), terms);
    sweep_terms(t, stretch.step, end);
    emit_break_if(e, emit_with(e, OP_LE, terms, STRETCH_TERMS));
    end_stretch(t, emit_with(e, OP_NE, stretch.step, 0));
    emit_end(e, stretch);
}

// Opens a branch for the thread's row or column number `i`, if that exists.
static Region enter_line(const Tiling *t, int side, int i) {
    Lowering *l = t->l;
    Emitter *e = l->e;
    const Group *g = &t->groups[side];
    Step *offset = emit_cast(e, emit_with(e, OP_ADD, own_line(t, side), (int64_t)i * SIDE), DT_I64);
    Step *position = emit_binary(e, OP_ADD, g->first, offset);
    bool is_whole = index_is_multiple(l->algebra, g->size, g->tile);
    Region exists = is_whole ? (Region){NULL, e->body}
                             : emit_if(e, emit_binary(e, OP_LT, position, lower_index(l, g->size)));
    gpu_bind_axes(l, g->nests, g->count, position);
    return exists;
}

static void store_results(const Tiling *t, Place place) {
    Lowering *l = t->l;
    const Contraction *found = t->found;
    for (int i = 0; i < found->map_count; i++) place = place_part(l, &place, found->maps[i], 0);
    for (int i = 0; i < t->groups[0].each; i++) {
        Region row = enter_line(t, 0, i);
        for (int j = 0; j < t->groups[1].each; j++) {
            Region column = enter_line(t, 1, j);
            *scalar_of(l, found->total) = emit_get(l->e, held_at(t, i, j).value);
            Step *element = gpu_lower_slice(l, t->root, found->element, found->total);
            emit_store(l->e, place_address(l, &place, element->dtype), NULL, element);
            emit_end(l->e, column);
        }
        emit_end(l->e, row);
    }
}

// `*number` loses the digits that name the tile, which come last.
static void choose_tile(Tiling *t, Step **number) {
    Emitter *e = t->l->e;
    for (int side = 1; side >= 0; side--) {
        Step *count = emit_cast(e, lower_index(t->l, tiles_in(t, side)), (*number)->dtype);
        Step *tile = emit_cast(e, emit_take_digit(e, number, count), DT_I64);
        t->groups[side].first = emit_with(e, OP_MUL, tile, t->groups[side].tile);
    }
}

static void run_tile(Tiling *t, Place result) {
    Emitter *e = t->l->e;
    // Left to itself, the assembler takes all the registers, or spills to make room for a third.
    e->routine->resident_blocks = 2;
    place_slabs(t);
    for (Group *g = t->groups; g < t->groups + 2; g++)
        for (int i = 0; i < g->tile * t->depth; i += PRODUCT_THREADS)
            VEC_PUSH(e->c, g->staged, emit_var(e, t->dtype, 1));
    for (int i = 0; i < held_count(t); i++)
        t->held[i] =
            accumulator_begin(e, t->found->sums[0]->combines.items[0], t->dtype, DT_I64, 1);
    Step *terms = lower_index(t->l, t->terms);
    if (has_stretches(t))
        sweep_stretches(t, terms);
    else
        sweep_terms(t, emit_int(e, 0), terms);
    store_results(t, result);
}

void gpu_launch_contraction(Lowering *l, const GpuContraction *found) {
    Algebra *a = l->algebra;
    Tiling t = plan_tiles(l, &found->inner, found->root, found->items);
    const Index *blocks = index_mul(a, nests_extent(a, found->batch, found->batch_count),
                                    index_mul(a, tiles_in(&t, 0), tiles_in(&t, 1)));
    if (index_is(blocks, 0)) return;
    GpuKernel kernel;
    gpu_kernel_begin(l, &kernel, found->root, PRODUCT_THREADS);
    kernel.team = (Team){1, PRODUCT_THREADS, NULL};
    Step *block;
    Region each = gpu_each_block(l, blocks, &block);
    Step *number = emit_cast(l->e, block, position_type(blocks));
    choose_tile(&t, &number);
    gpu_bind_axes(l, found->batch, found->batch_count, emit_cast(l->e, number, DT_I64));
    Place result = *place_of(l, found->root->results.items[0]);
    for (int i = 0; i < found->batch_count; i++)
        result = place_part(l, &result, found->batch[i], 0);
    // The number of terms may be computed from the batch's axes.
    for (int i = 0; i < t.terms->value_count; i++)
        gpu_lower_slice(l, t.root, t.terms->values[i], NULL);
    run_tile(&t, result);
    emit_end(l->e, each);
    gpu_kernel_launch(l, &kernel, blocks);
}

bool gpu_lower_contraction(Lowering *l, const Instr *nest) {
    Team team = l->gpu->team;
    Contraction found;
    if (team.low != 1 || team.high != PRODUCT_THREADS || !contraction_match(l->c, nest, &found))
        return false;
    Tiling t = plan_tiles(l, &found, nest, 0);
    const Index *tiles = index_mul(l->algebra, tiles_in(&t, 0), tiles_in(&t, 1));
    Region each = emit_count(l->e, lower_index(l, tiles));
    Step *number = emit_cast(l->e, each.step, position_type(tiles));
    choose_tile(&t, &number);
    run_tile(&t, *place_of(l, nest->results.items[0]));
    emit_end(l->e, each);
    return true;
}
