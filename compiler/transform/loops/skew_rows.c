// In time warping, an edit distance, a Gauss-Seidel sweep or dithering, each step waits for the
// last, and the processor is mostly idle. A few rows run side by side, each a little behind the one
// above it. Every element is computed from the same values as before.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/loops/skew.h"

enum {
    ROWS = 4,  // More gain little, and run out of registers.
    SLACK = 3, // Steps beyond the reach, in which a store can arrive.
    FEWEST_STEPS = 48,
    LEAST_WORK = 1 << 14,
    LARGEST_STEP = 64,
};

// One of the rows that run together.
typedef struct {
    Value **values; // Its own bindings.
    Slot **tensors; // For each lineage. Rows share those that they hand on.
    Slots scalars;  // For each value that its steps carry. A tensor's is not used.
} Row;

typedef struct {
    Rewriter *r;
    const Skew *skew;
    Row rows[ROWS];
    Slots state; // What the loop over the rows carries.
} Band;

static int64_t lag_of(const Skew *s) { return s->reach + SLACK; }

// Branches on data are harder to predict when the rows take turns.
static bool suits_skewing(Compiler *c, const Instr *instr) {
    return !instr_holds(instr, IR_NEST) && !instr_holds(instr, IR_LOOP) &&
           !(instr->kind == IR_IF && branch_tests_data(c, instr));
}

static bool is_worth_skewing(const void *algebra, const Instr *rows) {
    Skew s;
    if (rows->kind != IR_LOOP || !skew_find((Algebra *)algebra, rows, &s)) return false;
    VEC_EACH (instr, s.steps->blocks[0]->instrs)
        if (!suits_skewing(((const Algebra *)algebra)->c, instr)) return false;
    if (block_cycles(rows->blocks[0]) > 2 * instr_cycles(s.steps)) return false;
    double steps = nest_steps(s.steps), work = steps * nest_steps_in_all(rows);
    return steps >= FEWEST_STEPS && steps >= (double)(2 * ROWS * lag_of(&s)) &&
           nest_steps(rows) >= 2 * ROWS && work >= LEAST_WORK &&
           instr_code_size(s.steps) <= LARGEST_STEP && instr_code_size(rows) <= 2 * LARGEST_STEP;
}

static Slot *new_slot(Compiler *c, Value *value) {
    return compiler_copy(c, &(Slot){.value = value}, sizeof(Slot));
}

static void enter_part(const Band *band, const Row *row, Part part) {
    band->r->values = row->values;
    VEC_EACH (lineage, band->skew->lineages)
        if (lineage->given[part])
            rewrite_bind(band->r, lineage->given[part], row->tensors[lineage_at]->value);
}

static void leave_part(const Band *band, const Row *row, Part part) {
    VEC_EACH (lineage, band->skew->lineages)
        row->tensors[lineage_at]->value = rewrite_value(band->r, lineage->left[part]);
}

static const Lineage *lineage_at_place(const Skew *s, ValueList values, int position) {
    return map_get(&s->lineage_of, values.items[position + 1]);
}

// Takes the tensors that the row above hands on, and puts this row's in their place.
static void pass_tensors(Band *band, Row *row) {
    const Skew *s = band->skew;
    const Block *body = s->rows->blocks[0];
    Compiler *c = band->r->b.c;
    row->tensors = NEW_ARRAY(c, Slot *, s->lineages.count);
    for (int i = 0; i < s->lineages.count; i++) row->tensors[i] = new_slot(c, NULL);
    VEC_EACH (slot, band->state)
        if (lineage_at_place(s, body->params, slot_at))
            row->tensors[lineage_at_place(s, body->params, slot_at)->number] = slot;
    for (int i = 0; i < band->state.count; i++)
        if (lineage_at_place(s, body->yields, i))
            band->state.items[i] = row->tensors[lineage_at_place(s, body->yields, i)->number];
}

static void start_row(Band *band, Row *row, const Index *number) {
    Rewriter *r = band->r;
    const Skew *s = band->skew;
    const Block *body = s->rows->blocks[0];
    pass_tensors(band, row);
    enter_part(band, row, PART_BEFORE);
    rewrite_bind_axis(r, s->rows, number);
    VEC_EACH (total, s->rows->results)
        if (!total->type.rank)
            rewrite_bind(r, body->params.items[total_at + 1],
                         ir_const(&r->b, total->type.dtype,
                                  combine_identity(s->totals[total_at], total->type.dtype)));
    for (Instr **instr = body->instrs.items; *instr != s->steps; instr++) rewrite_instr(r, *instr);
    leave_part(band, row, PART_BEFORE);
    VEC_EACH (first, s->steps->operands)
        VEC_PUSH(r->b.c, row->scalars, new_slot(r->b.c, rewrite_value(r, first)));
}

static void take_step(const Band *band, const Row *row, const Index *step) {
    Rewriter *r = band->r;
    const Block *body = band->skew->steps->blocks[0];
    enter_part(band, row, PART_STEPS);
    rewrite_bind_axis(r, band->skew->steps, step);
    VEC_EACH (slot, row->scalars)
        if (!slot->value->type.rank) rewrite_bind(r, body->params.items[slot_at + 1], slot->value);
    rewrite_block(r, body);
    leave_part(band, row, PART_STEPS);
    VEC_EACH (slot, row->scalars)
        if (!slot->value->type.rank)
            slot->value = rewrite_value(r, body->yields.items[slot_at + 1]);
}

static void add_carried(const Band *band, const Row *row, Slots *slots) {
    VEC_EACH (scalar, row->scalars) {
        const Lineage *lineage =
            lineage_at_place(band->skew, band->skew->steps->blocks[0]->params, scalar_at);
        Slot *slot = lineage ? row->tensors[lineage->number] : scalar;
        bool is_new = true;
        VEC_EACH (known, *slots) is_new &= known != slot;
        if (is_new) VEC_PUSH(band->r->b.c, *slots, slot);
    }
}

// `count` steps of so many rows. The last of them starts at `first`, and the others are ahead.
static void run_steps(const Band *band, const Row *rows, int row_count, const Index *first,
                      const Index *count) {
    Builder *b = &band->r->b;
    Slots slots = {0};
    for (int i = 0; i < row_count; i++) add_carried(band, &rows[i], &slots);
    Instr *loop = ir_begin_loop(b, count);
    slots_carry(b, loop, slots);
    const Index *step = index_add(b->algebra, first, index_var(b->algebra, nest_axis(loop)));
    for (int i = 0; i < row_count; i++)
        take_step(band, &rows[i],
                  index_offset(b->algebra, step, (row_count - 1 - i) * lag_of(band->skew)));
    slots_end_loop(b, loop, ir_bool(b, true), (ValueList){0}, slots);
}

static void finish_row(const Band *band, const Row *row) {
    Rewriter *r = band->r;
    const Skew *s = band->skew;
    const Block *body = s->rows->blocks[0];
    enter_part(band, row, PART_AFTER);
    VEC_EACH (slot, row->scalars)
        if (!slot->value->type.rank) rewrite_bind(r, s->steps->results.items[slot_at], slot->value);
    bool is_after = false;
    VEC_EACH (instr, body->instrs) {
        if (is_after) rewrite_instr(r, instr);
        is_after |= instr == s->steps;
    }
    leave_part(band, row, PART_AFTER);
    VEC_EACH (total, band->state)
        if (!s->rows->results.items[total_at]->type.rank)
            total->value = ir_binary(&r->b, combine_op(s->totals[total_at]), total->value,
                                     rewrite_value(r, body->yields.items[total_at + 1]));
}

static void run_band(Band *band, const Index *first_row) {
    Rewriter *r = band->r;
    Algebra *a = r->b.algebra;
    Value **outside = r->values;
    const Index *zero = index_const(a, 0),
                *steps = rewrite_index(r, nest_extent(band->skew->steps));
    int64_t lag = lag_of(band->skew);
    ValueList used = instr_free_values(a->c, band->skew->rows), given = rewrite_values(r, used);
    for (int i = 0; i < ROWS; i++) {
        r->values = band->rows[i].values = VALUE_TABLE(r->from, Value *);
        rewrite_bind_all(r, used, given);
        start_row(band, &band->rows[i], index_offset(a, first_row, i));
        if (i + 1 < ROWS)
            run_steps(band, &band->rows[i], 1, zero, index_const(a, (ROWS - 1 - i) * lag));
    }
    run_steps(band, band->rows, ROWS, zero, index_offset(a, steps, (1 - ROWS) * lag));
    for (int i = 0; i < ROWS; i++) {
        if (i)
            run_steps(band, &band->rows[i], 1, index_offset(a, steps, -i * lag),
                      index_const(a, i * lag));
        finish_row(band, &band->rows[i]);
    }
    r->values = outside;
}

// None if the rows turn out too short.
static const Index *count_bands(Rewriter *r, const Skew *s) {
    Algebra *a = r->b.algebra;
    const Index *zero = index_const(a, 0);
    const Index *rows = index_max(a, rewrite_index(r, nest_extent(s->rows)), zero);
    const Index *steps = index_max(a, rewrite_index(r, nest_extent(s->steps)), zero);
    const Index *spare = index_max(a, index_offset(a, steps, -ROWS * lag_of(s)), zero);
    return index_mul(a, index_div(a, rows, index_const(a, ROWS)),
                     index_min(a, spare, index_const(a, 1)));
}

static void run_last_rows(Rewriter *r, const Instr *old, const Index *first, Slots state) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Block *body = old->blocks[0];
    Instr *loop = ir_begin_loop(b, index_sub(a, rewrite_index(r, nest_extent(old)), first));
    slots_carry(b, loop, state);
    rewrite_bind_axis(r, old, index_add(a, first, index_var(a, nest_axis(loop))));
    VEC_EACH (slot, state) rewrite_bind(r, body->params.items[slot_at + 1], slot->value);
    rewrite_block(r, body);
    slots_set(state, rewrite_values(r, body->yields));
    slots_end_loop(b, loop, ir_bool(b, true), (ValueList){0}, state);
}

static void skew(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Skew s;
    skew_find(a, old, &s);
    Band band = {.r = r, .skew = &s};
    VEC_EACH (first, old->operands)
        VEC_PUSH(b->c, band.state, new_slot(b->c, rewrite_value(r, first)));
    const Index *bands = count_bands(r, &s);
    Instr *loop = ir_begin_loop(b, bands);
    loop->flag = old->flag;
    slots_carry(b, loop, band.state);
    run_band(&band, index_scale(a, index_var(a, nest_axis(loop)), ROWS));
    slots_end_loop(b, loop, ir_bool(b, true), (ValueList){0}, band.state);
    run_last_rows(r, old, index_scale(a, bands, ROWS), band.state);
    VEC_EACH (slot, band.state) rewrite_bind(r, old->results.items[slot_at], slot->value);
}

Function *skew_rows(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_cpu_where(f, is_worth_skewing, skew, f->algebra);
}
