// A large window whose subscripts are clamped, wrapped or guarded pays for that at each term, and
// its rows cannot be taken together. Here what the windows read is stored first, with its margins,
// for a band of rows at a time. The windows then read it plainly.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/chunks.h"

enum { FEWEST_TERMS = 25, LONGEST_SIDE = 64, MOST_CHANNELS = 12, FEWEST_STEPS = 16 };
enum { BAND_ROWS = 70, MOST_UNBANDED = 1 << 16 };

// A map, and the fold that moves along it.
typedef struct {
    const Instr *map, *fold;
    int direction; // An element's place is `map + direction * fold`.
} Slide;

typedef struct {
    Algebra *algebra;
    const Instr *maps[3]; // The rows, the columns and perhaps the channels.
    int rank;
    Slide slides[2];
    const Instr *source; // It gives the element that a term reads.
} Padding;

static bool is_axis_of(const Slide *slide, const Value *value) {
    return value == nest_axis(slide->map) || value == nest_axis(slide->fold);
}

static bool needs_more_than_place(const Padding *p, const Slide *slide, const Index *x) {
    Algebra *a = p->algebra;
    Value *map = nest_axis(slide->map), *fold = nest_axis(slide->fold);
    const Index *at = index_sub(a, index_unknown(a, p->maps[0]->parent),
                                index_scale(a, index_var(a, fold), slide->direction));
    return index_mentions(index_substitute(a, x, map, at), fold);
}

static bool uses_axis(const Padding *p, ValueList values) {
    VEC_EACH (value, values)
        if (is_axis_of(&p->slides[0], value) || is_axis_of(&p->slides[1], value)) return true;
    return false;
}

static bool sees_its_window(const void *padding, const Instr *instr) {
    const Padding *p = padding;
    VEC_EACH (index, instr->indices)
        if (needs_more_than_place(p, &p->slides[0], index) ||
            needs_more_than_place(p, &p->slides[1], index))
            return true;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        if (uses_axis(p, instr->blocks[side]->yields)) return true;
    return uses_axis(p, instr->operands);
}

// Whether it, and all that it needs from inside the maps, depends only on an element's place.
static bool follows_place(const Padding *p, const Instr *instr, int *budget) {
    if (--*budget < 0 || !instr_is_light(instr) || instr_any(instr, sees_its_window, p))
        return false;
    ValueList used = instr_free_values(p->algebra->c, instr);
    VEC_EACH (value, used)
        if (value->def && instr_contains(p->maps[0], value->block) &&
            !follows_place(p, value->def, budget))
            return false;
    return true;
}

static bool reads_past_border(const void *padding, const Instr *read) {
    const Padding *p = padding;
    if (read->kind != IR_READ) return false;
    const Index *position = access_position(p->algebra, read);
    Value *column = nest_axis(p->maps[1]);
    return index_mentions(position, nest_axis(p->maps[0])) && index_mentions(position, column) &&
           (read->parent->owner->kind == IR_IF || !index_stride(p->algebra, position, column));
}

static bool find_source(Padding *p, const Block *term) {
    enum { MOST_INSTRUCTIONS = 64 };
    p->source = NULL;
    VEC_EACH (instr, term->instrs) {
        bool widens =
            p->source && instr->kind == IR_CAST && instr->operands.items[0]->def == p->source;
        if (widens ||
            (!p->source && instr->results.count == 1 && instr_any(instr, reads_past_border, p) &&
             follows_place(p, instr, &(int){MOST_INSTRUCTIONS})))
            p->source = instr;
    }
    return p->source;
}

// `separate windows` takes that as it is.
static bool is_guarded_box(const Padding *p, const Block *term) {
    return p->rank == 2 && p->slides[0].direction > 0 && p->source->kind == IR_IF &&
           term->yields.items[0]->def == p->source;
}

static bool is_side_of_window(const Instr *fold) {
    return fold && nest_all(fold, combine_folds) && index_is_const(nest_extent(fold)) &&
           nest_extent(fold)->constant > 1 && nest_steps(fold) <= LONGEST_SIDE;
}

static bool find_maps(Padding *p, const Instr *rows) {
    if (!nest_is(rows, COMBINE_STACK) || rows->traits & ~MAY_MISBEHAVE) return false;
    p->rank = rows->results.items[0]->type.rank;
    if (p->rank < 2 || p->rank > COUNT_OF(p->maps)) return false;
    const Instr *map = rows;
    for (int i = 0; i < p->rank; i++, map = nest_inner(map)) {
        if (!map || !nest_is(map, COMBINE_STACK) || map->flag || map->join_axis ||
            index_inside(nest_extent(map), rows) ||
            (i < 2 ? nest_steps(map) < FEWEST_STEPS : nest_steps(map) > MOST_CHANNELS))
            return false;
        p->maps[i] = map;
    }
    return true;
}

static bool find_padding(Algebra *a, const Instr *rows, Padding *p) {
    *p = (Padding){.algebra = a};
    if (!find_maps(p, rows)) return false;
    const Instr *down = block_only_nest(p->maps[p->rank - 1]->blocks[0]);
    const Instr *across = is_side_of_window(down) ? nest_inner(down) : NULL;
    if (!is_side_of_window(across) || nest_steps(down) * nest_steps(across) < FEWEST_TERMS ||
        contraction_around(a->c, down))
        return false;
    for (int direction = 1; direction >= -1; direction -= 2) {
        p->slides[0] = (Slide){p->maps[0], down, direction};
        p->slides[1] = (Slide){p->maps[1], across, direction};
        if (find_source(p, across->blocks[0])) return !is_guarded_box(p, across->blocks[0]);
    }
    return false;
}

static bool has_windows_to_pad(const void *algebra, const Instr *rows) {
    return find_padding((Algebra *)algebra, rows, &(Padding){0});
}

// The band that is being built.
typedef struct {
    Padding p;
    Chunks rows;
    Value *padded;
} Band;

static int64_t margin(const Slide *slide) { return nest_extent(slide->fold)->constant - 1; }

// The place of the padded tensor's first element.
static const Index *origin(Algebra *a, const Band *band, int axis) {
    const Slide *slide = &band->p.slides[axis];
    return index_offset(a, axis ? index_const(a, 0) : band->rows.first,
                        slide->direction < 0 ? -margin(slide) : 0);
}

static Value *store_padded(Rewriter *r, const Band *band) {
    const Padding *p = &band->p;
    Algebra *a = r->b.algebra;
    Type type = rewrite_type(r, p->maps[0]->results.items[0]->type);
    const Index *sizes[] = {band->rows.count, type.sizes[1], type.sizes[p->rank - 1]};
    // With no windows, nothing says that any element is in range.
    for (int axis = 0; axis < 2; axis++)
        sizes[axis] = index_add(
            a, sizes[axis],
            index_scale(a, index_min(a, sizes[axis], index_const(a, 1)), margin(&p->slides[axis])));
    Grid grid = ir_begin_grid(&r->b, p->rank, sizes);
    grid.nests[0]->flag = grid.nests[0]->stays = true;
    rewrite_forget(r, p->maps[0]);
    for (int axis = 0; axis < 2; axis++) {
        rewrite_bind_axis(r, p->maps[axis], index_add(a, origin(a, band, axis), grid.axes[axis]));
        rewrite_bind_axis(r, p->slides[axis].fold, index_const(a, 0));
    }
    if (p->rank > 2) rewrite_bind_axis(r, p->maps[2], grid.axes[2]);
    Value *element = rewrite_slice(r, p->maps[0], p->source->results.items[0]);
    return ir_end_grid(&r->b, &grid, element, COMBINE_STACK);
}

static const Index *axis_now(Rewriter *r, const Instr *nest) {
    return ir_as_index(r->b.algebra, rewrite_value(r, nest_axis(nest)));
}

static bool read_padded(Rewriter *r, const Instr *instr) {
    const Band *band = r->pass;
    const Padding *p = &band->p;
    Algebra *a = r->b.algebra;
    if (instr != p->source) return false;
    const Index *at[] = {NULL, NULL, axis_now(r, p->maps[p->rank - 1])};
    for (int axis = 0; axis < 2; axis++) {
        const Slide *slide = &p->slides[axis];
        const Index *place = index_add(a, axis_now(r, slide->map),
                                       index_scale(a, axis_now(r, slide->fold), slide->direction));
        at[axis] = index_sub(a, place, origin(a, band, axis));
    }
    rewrite_bind(r, instr->results.items[0], ir_read(&r->b, band->padded, at));
    return true;
}

static Value *slide_windows(Rewriter *r, Band *band) {
    Builder *b = &r->b;
    const Instr *old = band->p.maps[0];
    band->padded = store_padded(r, band);
    rewrite_forget(r, old);
    Instr *rows = ir_begin_nest(b, band->rows.count, nest_axis(old)->name);
    rewrite_bind_axis(
        r, old, index_add(b->algebra, band->rows.first, index_var(b->algebra, nest_axis(rows))));
    rewrite_block_with(r, old->blocks[0], read_padded, band);
    ir_yield(b, rows, rewrite_value(r, old->blocks[0]->yields.items[0]), COMBINE_STACK);
    return ir_end_nest(b, rows).items[0];
}

static void pad(Rewriter *r, const Instr *rows) {
    Builder *b = &r->b;
    const Value *result = rows->results.items[0];
    const Index *total = rewrite_index(r, nest_extent(rows));
    Band band = {.rows = {.first = index_const(b->algebra, 0), .count = total}};
    find_padding(b->algebra, rows, &band.p);
    if (index_is_const(total) &&
        (total->constant <= BAND_ROWS || type_elements(result->type) <= MOST_UNBANDED)) {
        rewrite_bind(r, result, slide_windows(r, &band));
        return;
    }
    band.rows = chunks_begin(b, total, index_const(b->algebra, BAND_ROWS));
    ir_yield_piece(b, band.rows.nest, slide_windows(r, &band), band.rows.rows, total);
    rewrite_bind(r, result, ir_end_nest(b, band.rows.nest).items[0]);
}

Function *pad_windows(const Function *f) {
    return rewrite_cpu_where(f, has_windows_to_pad, pad, f->algebra);
}
