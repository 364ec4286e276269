// Packs a patch of the right operand, whose runs follow either N or K.
#include "schedule/product/product.h"

typedef struct {
    const Product *p;
    Emitter *e;
    Step *panel, *panel_rows;
    RunSource source;
    Patch patch;
} Packer;

RunSource source_params(Emitter *e) {
    RunSource source;
    source.address = emit_param(e, DT_PTR);
    source.run_offsets = emit_param(e, DT_PTR);
    source.run_length = emit_param(e, DT_I64);
    source.offsets_across = emit_param(e, DT_PTR);
    return source;
}

static Step *plus(const Packer *k, Step *x, Step *y) { return emit_binary(k->e, OP_ADD, x, y); }
static Step *minus(const Packer *k, Step *x, Step *y) { return emit_binary(k->e, OP_SUB, x, y); }

static Step *moved_by(const Packer *k, Step *address, Step *table, Step *position) {
    Step *offset = emit_load(k->e, DT_I64, 1, emit_offset(k->e, table, position, DT_I64), NULL);
    return emit_offset(k->e, address, offset, k->p->dtype);
}

static Step *moved_across(const Packer *k, Step *address, Step *step) {
    return moved_by(k, address, k->source.offsets_across, step);
}

static Step *run_of(const Packer *k, Step *place) {
    if (k->p->runs.is_whole) return emit_int(k->e, 0);
    Step *length = emit_cast(k->e, k->source.run_length, DT_U64);
    return emit_cast(k->e, emit_binary(k->e, OP_FLOORDIV, emit_cast(k->e, place, DT_U64), length),
                     DT_I64);
}

static Step *run_start(const Packer *k, Step *run) {
    return emit_binary(k->e, OP_MUL, run, k->source.run_length);
}

// Where a place along the runs would lie if that run reached it.
static Step *in_run(const Packer *k, Step *run, Step *place) {
    Step *along = emit_with(k->e, OP_MUL, minus(k, place, run_start(k, run)), k->p->runs.step);
    return emit_offset(k->e, moved_by(k, k->source.address, k->source.run_offsets, run), along,
                       k->p->dtype);
}

static Step *panel_at(const Packer *k, Step *term, Step *column) {
    return matrix_element(k->e, k->panel, emit_int(k->e, panel_width(k->p)), term, column,
                          k->p->dtype);
}

static Step *load_along(const Packer *k, Step *address, Step *mask) {
    Step *load = emit_load(k->e, k->p->dtype, k->p->lanes, address, mask);
    load->number = k->p->runs.step;
    return load;
}

static Region each_term(const Packer *k, Step *start, Step **address) {
    Region terms = emit_count(k->e, k->patch.terms);
    *address = moved_across(k, start, plus(k, k->patch.first_term, terms.step));
    return terms;
}

static void copy_panel_row(const Packer *k, Step *address, Step *term) {
    const Product *p = k->p;
    for (int64_t at = 0; at < panel_width(p); at += p->lanes) {
        Step *from = emit_offset(k->e, address, emit_int(k->e, at * p->runs.step), p->dtype);
        emit_store(k->e, panel_at(k, term, emit_int(k->e, at)), NULL, load_along(k, from, NULL));
    }
}

static void copy_whole_rows(const Packer *k, Step *run) {
    Step *address;
    Region terms = each_term(k, in_run(k, run, k->patch.first_column), &address);
    copy_panel_row(k, address, terms.step);
    emit_end(k->e, terms);
}

// For the panel that starts so many columns into the patch.
static Packer panel_packer(const Packer *k, Step *column) {
    Packer one = *k;
    one.panel =
        matrix_element(k->e, k->panel, k->panel_rows, column, emit_int(k->e, 0), k->p->dtype);
    one.patch.first_column = plus(k, k->patch.first_column, column);
    one.patch.columns =
        emit_with(k->e, OP_MIN, minus(k, k->patch.columns, column), panel_width(k->p));
    return one;
}

// A matrix is read along its rows, through all the whole panels. Gives how many columns those have.
static Step *copy_matrix_rows(const Packer *k) {
    enum { ROWS_AHEAD = 6 };
    Emitter *e = k->e;
    const Product *p = k->p;
    Step *whole =
        minus(k, k->patch.columns, emit_with(e, OP_MOD, k->patch.columns, panel_width(p)));
    Step *origin = in_run(k, emit_int(e, 0), k->patch.first_column), *address;
    Region term = each_term(k, origin, &address);
    Step *later = emit_binary(e, OP_MIN, emit_with(e, OP_ADD, term.step, ROWS_AHEAD),
                              emit_with(e, OP_SUB, k->patch.terms, 1));
    Step *ahead = moved_across(k, origin, plus(k, k->patch.first_term, later));
    Region column = emit_for(e, emit_int(e, 0), whole, panel_width(p));
    Step *along = emit_with(e, OP_MUL, column.step, p->runs.step);
    for (int64_t at = 0; at < panel_width(p) * p->runs.step;
         at += CACHE_LINE / dtype_bytes(p->dtype))
        emit_prefetch(e, emit_offset(e, ahead, emit_with(e, OP_ADD, along, at), p->dtype), 1);
    Packer one = panel_packer(k, column.step);
    copy_panel_row(&one, emit_offset(e, address, along, p->dtype), term.step);
    emit_end(e, column);
    emit_end(e, term);
    return whole;
}

// One vector of each row, from every run that it touches. The first also clears the other lanes.
static void copy_vector(const Packer *k, Step *column) {
    Emitter *e = k->e;
    int lanes = k->p->lanes;
    Step *first = plus(k, k->patch.first_column, column), *first_run = run_of(k, first), *address;
    Step *count = emit_with(e, OP_MIN, minus(k, k->patch.columns, column), lanes);
    Region run = emit_for(e, first_run, emit_int(e, k->p->runs.is_whole ? 1 : INT64_MAX), 1);
    Step *start = minus(k, run_start(k, run.step), first);
    emit_break_if(e, emit_binary(e, OP_LE, count, start));
    Step *end = emit_binary(e, OP_MIN, plus(k, start, k->source.run_length), count);
    Step *skipped = emit_cast(e, emit_with(e, OP_MAX, start, 0), DT_I32);
    Step *mask = emit_both(e, emit_binary(e, OP_LE, skipped, emit_iota(e, DT_I32, lanes)),
                           emit_first_lanes(e, end, lanes));
    Step *origin = in_run(k, run.step, first);
    Region is_first = emit_if(e, emit_binary(e, OP_EQ, run.step, first_run));
    for (int side = 0; side < (k->p->runs.is_whole ? 1 : 2); side++) {
        if (side) emit_else(e, is_first);
        Region terms = each_term(k, origin, &address);
        Step *to = panel_at(k, terms.step, column), *row = load_along(k, address, mask);
        if (side) row = emit_select(e, mask, row, emit_load(e, k->p->dtype, lanes, to, NULL));
        emit_store(e, to, NULL, row);
        emit_end(e, terms);
    }
    emit_end(e, is_first);
    emit_end(e, run);
}

static void copy_vectors(const Packer *k) {
    Region column = emit_for(k->e, emit_int(k->e, 0), k->patch.columns, k->p->lanes);
    copy_vector(k, column.step);
    emit_end(k->e, column);
}

static void copy_runs(const Packer *k) {
    Emitter *e = k->e;
    int width = panel_width(k->p);
    Step *run = run_of(k, k->patch.first_column);
    Step *run_end = plus(k, run_start(k, run), k->source.run_length);
    Step *room = emit_binary(e, OP_MIN, minus(k, run_end, k->patch.first_column), k->patch.columns);
    Region is_in_one_run = emit_if(e, emit_not(e, emit_with(e, OP_LT, room, width)));
    copy_whole_rows(k, run);
    emit_else(e, is_in_one_run);
    copy_vectors(k);
    emit_end(e, is_in_one_run);
}

// A square's last rows may lie past its run. The next run overwrites them.
static void transpose_run(const Packer *k, Step *run, Step *column, Step *const *columns,
                          int side) {
    Emitter *e = k->e;
    Step *square[WIDEST_SQUARE], *first = k->patch.first_term;
    Step *start = emit_binary(e, OP_MAX, run_start(k, run), first);
    Step *end = emit_binary(e, OP_MIN, plus(k, run_start(k, run), k->source.run_length),
                            plus(k, first, k->patch.terms));
    Region term = emit_for(e, start, end, side);
    Step *mask = emit_first_lanes(e, minus(k, end, term.step), side),
         *origin = in_run(k, run, term.step);
    for (int i = 0; i < side; i++)
        square[i] = emit_load(e, k->p->dtype, side, moved_across(k, origin, columns[i]), mask);
    transpose_square(e, square, side);
    Step *corner = panel_at(k, minus(k, term.step, first), column);
    for (int64_t i = 0; i < side; i++)
        emit_store(e, emit_offset(e, corner, emit_int(e, i * panel_width(k->p)), k->p->dtype), NULL,
                   square[i]);
    emit_end(e, term);
}

// Columns past the last repeat it.
static void transpose_runs(const Packer *k) {
    Emitter *e = k->e;
    int side = square_side(k->p->l->planner.machine, k->p->dtype);
    Step *last = emit_with(e, OP_SUB, plus(k, k->patch.first_column, k->patch.columns), 1);
    Step *last_term = emit_with(e, OP_SUB, plus(k, k->patch.first_term, k->patch.terms), 1);
    Step *columns[WIDEST_SQUARE];
    Region column = emit_for(e, emit_int(e, 0), k->patch.columns, side);
    for (int i = 0; i < side; i++)
        columns[i] = emit_binary(
            e, OP_MIN, emit_with(e, OP_ADD, plus(k, k->patch.first_column, column.step), i), last);
    Region run = emit_for(e, run_of(k, k->patch.first_term),
                          emit_with(e, OP_ADD, run_of(k, last_term), 1), 1);
    transpose_run(k, run.step, column.step, columns, side);
    emit_end(e, run);
    emit_end(e, column);
}

// Stray subnormal numbers would be slow.
static void clear_unused(const Packer *k) {
    Emitter *e = k->e;
    const Product *p = k->p;
    Step *used =
        emit_with(e, OP_AND, emit_with(e, OP_ADD, k->patch.columns, p->lanes - 1), -p->lanes);
    Region column = emit_for(e, used, emit_int(e, panel_width(p)), p->lanes);
    Region term = emit_count(e, k->patch.terms);
    emit_store(e, panel_at(k, term.step, column.step), NULL,
               emit_splat(e, emit_number(e, p->dtype, 0), p->lanes));
    emit_end(e, term);
    emit_end(e, column);
}

static Routine *pack_helper(const Product *p) {
    Emitter helper = emit_begin(p->l->c, ROUTINE_HELPER), *e = &helper;
    Packer k = {.p = p, .e = e, .panel = emit_param(e, DT_PTR)};
    k.panel_rows = emit_param(e, DT_I64);
    k.source = source_params(e);
    Step **sizes[] = {&k.patch.first_term, &k.patch.terms, &k.patch.first_column, &k.patch.columns};
    for (int i = 0; i < COUNT_OF(sizes); i++) *sizes[i] = emit_param(e, DT_I64);
    Region has_terms = emit_if(e, emit_with(e, OP_NE, k.patch.terms, 0));
    bool is_matrix = p->runs.is_whole && !p->runs.follow_k;
    Step *done = is_matrix && !p->is_direct ? copy_matrix_rows(&k) : emit_int(e, 0);
    Region column = emit_for(e, done, k.patch.columns, panel_width(p));
    Packer one = panel_packer(&k, column.step);
    (is_matrix ? copy_vectors : p->runs.follow_k ? transpose_runs : copy_runs)(&one);
    clear_unused(&one);
    emit_end(e, column);
    emit_end(e, has_terms);
    return module_add(p->l, e->routine, "pack_panels");
}

void pack_panels(const Product *p, Emitter *e, Step *to, Step *panel_rows, RunSource source,
                 Patch patch) {
    emit_call(e, pack_helper(p),
              STEPS(to, panel_rows, source.address, source.run_offsets, source.run_length,
                    source.offsets_across, patch.first_term, patch.terms, patch.first_column,
                    patch.columns));
}

Step *column_offset(const Product *p, Emitter *e, RunSource source, Step *column) {
    Packer packer = {p, e, .source = source}, *k = &packer;
    Step *run = run_of(k, column);
    Step *start = emit_load(e, DT_I64, 1, emit_offset(e, source.run_offsets, run, DT_I64), NULL);
    return plus(k, start, emit_with(e, OP_MUL, minus(k, column, run_start(k, run)), p->runs.step));
}

void pack_columns(const Product *p, Emitter *e, Step *to, RunSource source, Patch patch) {
    Packer packer = {p, e, .source = source, .patch = patch}, *k = &packer;
    Region column = emit_count(e, patch.columns);
    Step *place = plus(k, patch.first_column, column.step);
    Region term = emit_count(e, patch.terms);
    Step *step = plus(k, patch.first_term, term.step), *along = p->runs.follow_k ? step : place;
    Step *address =
        moved_across(k, in_run(k, run_of(k, along), along), p->runs.follow_k ? place : step);
    emit_store(e, matrix_element(e, to, patch.terms, column.step, term.step, p->dtype), NULL,
               emit_load(e, p->dtype, 1, address, NULL));
    emit_end(e, term);
    emit_end(e, column);
}

// The steps of one share, out of `count`.
static Region each_in_share(Emitter *e, Step *count, Step *part, Step *parts) {
    Step *whole =
        emit_binary(e, OP_FLOORDIV, emit_cast(e, count, DT_U32), emit_cast(e, parts, DT_U32));
    Step *share = emit_with(e, OP_ADD, emit_cast(e, whole, DT_I64), 1);
    Step *start = emit_binary(e, OP_MUL, part, share);
    return emit_for(e, start, emit_binary(e, OP_MIN, emit_binary(e, OP_ADD, start, share), count),
                    1);
}

void prefetch_patch(const Product *p, Emitter *e, RunSource source, Patch patch, Step *part,
                    Step *parts) {
    Packer packer = {p, e, .source = source, .patch = patch}, *k = &packer;
    int64_t line = CACHE_LINE / dtype_bytes(p->dtype);
    Step *first = p->runs.follow_k ? patch.first_term : patch.first_column;
    Step *origin = in_run(k, run_of(k, first), first);
    if (p->runs.follow_k) {
        // Neighbouring windows share their memory, which the processor foresees.
        if (!p->runs.is_whole) return;
        Region column = each_in_share(e, patch.columns, part, parts);
        Step *address = moved_across(k, origin, plus(k, patch.first_column, column.step));
        Region term = emit_for(e, emit_int(e, 0), patch.terms, line);
        emit_prefetch(e, emit_offset(e, address, term.step, p->dtype), 2);
        emit_end(e, term);
        emit_end(e, column);
        return;
    }
    Region window =
        each_in_share(e, emit_with(e, OP_FLOORDIV, patch.terms, p->window), part, parts);
    Step *term = emit_with(e, OP_ADD, emit_with(e, OP_MUL, window.step, p->window), p->window - 1);
    Step *address = moved_across(k, origin, plus(k, patch.first_term, term));
    for (int64_t at = 0; at <= panel_width(p) * p->runs.step; at += line)
        emit_prefetch(e, emit_offset(e, address, emit_int(e, at), p->dtype), 2);
    emit_end(e, window);
}
