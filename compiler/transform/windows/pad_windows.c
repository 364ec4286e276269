// A large window whose subscripts are clamped, wrapped, guarded or strided pays for that at each
// term, and its rows cannot be taken together. Here what the windows read is stored first, with its
// margins, for a band of rows at a time. With a stride, each phase of a row is stored apart. The
// windows then read whole vectors.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/windows/slides.h"

static const Slide *last_of(const Slides *s) { return &s->slides[s->count - 1]; }

// `separate windows` takes that as it is.
static bool is_guarded_box(const Slides *s) {
    return !s->channels && last_of(s)->direction > 0 && last_of(s)->stride == 1 &&
           s->source->kind == IR_IF && s->term->yields.items[0]->def == s->source;
}

// Along one axis, only the steps at the border gain, and a short row is turned instead.
static bool has_wide_border(const Slides *s) {
    enum { FEWEST_TAPS = 7, SHORTEST_ROW = 65, STEPS_A_TAP = 64 };
    double steps = nest_steps(s->slides[0].map);
    return s->has_border && s->slides[0].stride == 1 && s->terms >= FEWEST_TAPS &&
           steps >= SHORTEST_ROW && steps <= STEPS_A_TAP * s->terms &&
           index_is_known(nest_extent(s->slides[0].map));
}

static bool repays_copy(const Slides *s) {
    enum { FEWEST_TERMS = 25, FEWEST_STEPS = 16, FEWEST_USES = 4 };
    if (s->count == 1) return has_wide_border(s);
    double uses = s->terms;
    for (int i = 0; i < s->count; i++) {
        if (nest_steps(s->slides[i].map) < FEWEST_STEPS) return false;
        uses /= s->slides[i].stride;
    }
    return s->terms >= FEWEST_TERMS && uses >= FEWEST_USES && !is_guarded_box(s);
}

static bool has_windows_to_pad(const void *algebra, const Instr *root) {
    Slides s;
    return slides_find((Algebra *)algebra, root, &s) && repays_copy(&s) &&
           !contraction_around(s.algebra->c, s.slides[0].fold);
}

// The band that is being built. Its tensor has an axis for each slide, one for the phases ahead of
// the last of those, and then the channels.
typedef struct {
    Slides s;
    Chunks rows;
    Value *padded;
} Band;

static int64_t margin(const Slide *slide) { return nest_extent(slide->fold)->constant - 1; }

// The place of the tensor's first element.
static const Index *origin(const Band *band, int axis) {
    Algebra *a = band->s.algebra;
    const Slide *slide = &band->s.slides[axis];
    return index_offset(a, index_scale(a, band->rows.first, axis ? 0 : slide->stride),
                        slide->direction < 0 ? -margin(slide) : 0);
}

// With no windows, nothing says that any element is in range.
static const Index *count_places(Rewriter *r, const Band *band, int axis) {
    Algebra *a = r->b.algebra;
    const Slide *slide = &band->s.slides[axis];
    const Index *steps = axis ? rewrite_index(r, nest_extent(slide->map)) : band->rows.count;
    const Index *any = index_min(a, steps, index_const(a, 1));
    return index_add(a, index_scale(a, steps, slide->stride),
                     index_scale(a, any, margin(slide) + 1 - slide->stride));
}

// Rows that lie a large power of two apart would compete for the same sets of the cache.
static int64_t spare_columns(const Slides *s, const Index *width) {
    enum { TALLEST_BLOCK = 32 };
    int64_t bytes = dtype_bytes(s->source->results.items[0]->type.dtype);
    if (s->count == 1 || !index_is_const(width)) return 0;
    int64_t phases = last_of(s)->stride, row = (width->constant + phases - 1) / phases * phases;
    return row * bytes % colliding_bytes(TALLEST_BLOCK) ? 0 : CACHE_LINE / bytes;
}

static Value *store_padded(Rewriter *r, const Band *band) {
    const Slides *s = &band->s;
    Algebra *a = r->b.algebra;
    int last = s->count - 1, phases = last_of(s)->stride, rank = 0;
    const Index *sizes[MOST_SLIDES + 2], *width = count_places(r, band, last);
    for (; rank < last; rank++) sizes[rank] = count_places(r, band, rank);
    if (phases > 1) sizes[rank++] = index_const(a, phases);
    int64_t spare = spare_columns(s, width);
    sizes[rank++] = index_offset(a, index_ceil_div(a, width, phases), spare);
    if (s->channels) sizes[rank++] = rewrite_index(r, nest_extent(s->channels));
    Grid grid = ir_begin_grid(&r->b, rank, sizes);
    grid.nests[0]->flag = grid.nests[0]->stays = true;
    rewrite_forget(r, s->slides[0].map);
    if (s->channels) rewrite_bind_axis(r, s->channels, grid.axes[rank - 1]);
    for (int axis = 0; axis < s->count; axis++) {
        const Index *at = grid.axes[axis];
        if (axis == last && phases > 1)
            at = index_add(a, at, index_scale(a, grid.axes[axis + 1], phases));
        if (axis == last && (phases > 1 || spare))
            at = index_min(a, at, index_offset(a, width, -1));
        const Slide *slide = &s->slides[axis];
        rewrite_bind_axis(r, slide->map, index_const(a, 0));
        rewrite_bind_axis(r, slide->fold,
                          index_scale(a, index_add(a, origin(band, axis), at), slide->direction));
    }
    Value *element = rewrite_slice(r, s->slides[0].map, s->source->results.items[0]);
    return ir_end_grid(&r->b, &grid, element, COMBINE_STACK);
}

static bool read_padded(Rewriter *r, const Instr *instr) {
    const Band *band = r->pass;
    const Slides *s = &band->s;
    Algebra *a = r->b.algebra;
    if (instr != s->source) return false;
    const Index *at[MOST_SLIDES + 2], *phases = index_const(a, last_of(s)->stride);
    int rank = 0;
    for (const Slide *slide = s->slides; rank < s->count; slide++, rank++) {
        const Index *place =
            index_add(a, index_scale(a, rewrite_axis(r, slide->map), slide->stride),
                      index_scale(a, rewrite_axis(r, slide->fold), slide->direction));
        at[rank] = index_sub(a, place, origin(band, rank));
    }
    if (!index_is(phases, 1)) {
        at[rank] = index_div(a, at[rank - 1], phases);
        at[rank - 1] = index_mod(a, at[rank - 1], phases);
        rank++;
    }
    if (s->channels) at[rank] = rewrite_axis(r, s->channels);
    rewrite_bind(r, instr->results.items[0], ir_read(&r->b, band->padded, at));
    return true;
}

static Value *slide_windows(Rewriter *r, Band *band) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *old = band->s.slides[0].map;
    band->padded = store_padded(r, band);
    rewrite_forget(r, old);
    Instr *rows = ir_begin_nest(b, band->rows.count, nest_axis(old)->name);
    rewrite_bind_axis(r, old, index_add(a, band->rows.first, index_var(a, nest_axis(rows))));
    rewrite_block_with(r, old->blocks[0], read_padded, band);
    ir_yield(b, rows, rewrite_value(r, old->blocks[0]->yields.items[0]), COMBINE_STACK);
    return ir_end_nest(b, rows).items[0];
}

// Enough to repay the margins, and a multiple of the rows that `jam windows` likes. 0 if it is one.
static int64_t band_rows(const Slides *s, const Index *total) {
    enum { ROWS = 70, STRIDED_ROWS = 30, PLANES = 8, MOST_UNBANDED = 1 << 16 };
    int64_t rows = s->count > 2 ? PLANES : s->slides[0].stride > 1 ? STRIDED_ROWS : ROWS;
    if (s->count == 1) return 0;
    bool is_small = type_elements(s->slides[0].map->results.items[0]->type) <= MOST_UNBANDED;
    return index_is_const(total) && (total->constant <= rows || is_small) ? 0 : rows;
}

static void pad(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    const Value *result = root->results.items[0];
    const Index *total = rewrite_index(r, nest_extent(root));
    Band band = {.rows = {.first = index_const(b->algebra, 0), .count = total}};
    slides_find(b->algebra, root, &band.s);
    int64_t rows = band_rows(&band.s, total);
    if (!rows) {
        rewrite_bind(r, result, slide_windows(r, &band));
        return;
    }
    band.rows = chunks_begin(b, total, index_const(b->algebra, rows));
    ir_yield_piece(b, band.rows.nest, slide_windows(r, &band), band.rows.rows, total);
    rewrite_bind(r, result, ir_end_nest(b, band.rows.nest).items[0]);
}

Function *pad_windows(const Function *f) {
    return rewrite_cpu_where(f, has_windows_to_pad, pad, f->algebra);
}
