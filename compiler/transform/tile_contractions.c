// Cuts a contraction's result into tiles. Within a tile, an operand that is not already a matrix or
// plain windows in memory (a guarded, strided or converted read) is made into a matrix; the bare
// product follows, which scheduling turns into a blocked routine; and the epilogue runs on the
// finished tile.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/symmetry.h"
#include "transform/tiling.h"

#include <math.h>

static void cut_group(Tiling *t, const Group *group) {
    for (int axis = 0; axis < group->count; axis++) {
        const Instr *nest = group->nests[axis];
        if (index_is(nest_extent(nest), 1)) continue;
        int position = (int)(group->nests + axis - t->found.maps);
        const Index *rows = tiling_rows(t, group, axis);
        tiles_cut(&t->tiles, position, rows);
        if (!index_is(rows, 1) || (t->pitch && group == &t->groups[1])) return;
    }
}

typedef struct {
    Algebra *algebra;
    const Instr *rows, *columns;
} Layout;

static bool lies_so(const void *data, const Instr *read) {
    enum { NEAR = 4, FAR = 16 };
    const Layout *layout = data;
    if (read->kind != IR_READ) return false;
    const Index *position = access_position(layout->algebra, read);
    const Index *along = index_stride(layout->algebra, position, nest_axis(layout->columns));
    const Index *down = index_stride(layout->algebra, position, nest_axis(layout->rows));
    if (!along || index_is(along, 0) || fabs(index_estimate(along)) > NEAR || !down) return false;
    // Rows as short as a window's would leave most lanes idle.
    return fabs(index_estimate(down)) >= FAR ||
           (nest_has_few_steps(layout->rows) && !nest_has_few_steps(layout->columns));
}

// The left operand is made M by K and the right one K by N, unless it is made from tensors that lie
// the other way, as a layer's weights do: packing transposes far faster than a map gathers.
static bool has_terms_first(const Tiling *t, int side) {
    const Instr *terms = t->found.sums[t->found.sum_count - 1];
    const Instr *own = t->groups[side].nests[t->groups[side].count - 1];
    Layout usual = {t->r->b.algebra, side ? terms : own, side ? own : terms};
    Layout turned = {usual.algebra, usual.columns, usual.rows};
    bool is_turned = instr_any(terms, lies_so, &turned) && !instr_any(terms, lies_so, &usual);
    return side != is_turned;
}

static Value *make_operand(Tiling *t, int side) {
    const Contraction *found = &t->found;
    const Group *group = &t->groups[side];
    Instr *nests[MAX_RANK];
    const Index *axes[MAX_RANK];
    rewrite_forget(t->r, found->maps[0]);
    bool terms_first = has_terms_first(t, side);
    int before = terms_first ? found->sum_count : group->count,
        after = terms_first ? group->count : found->sum_count;
    tiles_open(&t->tiles, terms_first ? found->sums : group->nests, before, nests, axes);
    tiles_open(&t->tiles, terms_first ? group->nests : found->sums, after, nests + before,
               axes + before);
    Value *element = rewrite_slice(t->r, found->maps[0], group->operand);
    return tiles_close(&t->tiles, nests, before + after, element, COMBINE_STACK);
}

// The tile's first row, and how many it has.
static Chunks rows_of_plane(Tiling *t) {
    int position = t->found.m_count;
    if (t->tiles.chunks[position].nest) return t->tiles.chunks[position];
    return (Chunks){.first = index_const(t->r->b.algebra, 0),
                    .count = rewrite_index(t->r, nest_extent(t->found.maps[position]))};
}

// Opens one nest over the tile's rows and the gaps between them. Its subscript runs past the end of
// the operand's last axis and into the next rows, but never out of the operand.
static Instr *open_long_run(Tiling *t) {
    Builder *b = &t->r->b;
    Algebra *a = b->algebra;
    const Instr *const *plane = t->groups[1].nests;
    Chunks rows = rows_of_plane(t);
    const Index *length = index_add(a, index_mul(a, index_offset(a, rows.count, -1), t->pitch),
                                    rewrite_index(t->r, nest_extent(plane[1])));
    Instr *nest = ir_begin_nest(b, index_max(a, length, index_const(a, 0)), NULL);
    nest->flag = nest->stays = true;
    rewrite_bind_axis(t->r, plane[0], rows.first);
    rewrite_bind_axis(t->r, plane[1], index_var(a, nest_axis(nest)));
    return nest;
}

// A view of such a product.
static Value *without_gaps(Tiling *t, Value *product) {
    Builder *b = &t->r->b;
    Algebra *a = b->algebra;
    int m = t->found.m_count;
    const Index *sizes[MAX_RANK], *at[MAX_RANK];
    for (int i = 0; i < m; i++) sizes[i] = product->type.sizes[i];
    sizes[m] = rows_of_plane(t).count;
    sizes[m + 1] = rewrite_index(t->r, nest_extent(t->found.maps[m + 1]));
    Grid grid = ir_begin_grid(b, m + 2, sizes);
    for (int i = 0; i < m; i++) at[i] = grid.axes[i];
    at[m] = index_add(a, index_mul(a, grid.axes[m], t->pitch), grid.axes[m + 1]);
    return ir_end_grid(b, &grid, ir_read(b, product, at), COMBINE_STACK);
}

// It lies below the whole product if nothing is to be mirrored.
static const Index *diagonal_row(Tiling *t) {
    Algebra *a = t->r->b.algebra;
    const Index *side = rewrite_index(t->r, nest_extent(t->found.maps[0]));
    return index_add(a, index_sub(a, t->tiles.chunks[1].first, t->tiles.chunks[0].first),
                     index_sub(a, side, symmetry_rows(t->r, &t->found)));
}

static WholeProduct describe_whole(Tiling *t) {
    enum { FEW_PIXELS = 200 };
    WholeProduct whole = {.rows = tiling_whole_rows(&t->found),
                          .odd_columns = t->odd_columns,
                          .is_streamed = t->is_streamed};
    if (t->is_symmetric) whole.diagonal = diagonal_row(t);
    if (!t->has_filter_lanes) return whole;
    whole.has_filter_lanes = true;
    whole.window_side = t->conv.side;
    whole.has_channels_last = t->conv.has_channels_last;
    whole.has_lone_corners = (t->conv.side ? t->found.n : whole.rows) <= FEW_PIXELS;
    return whole;
}

static Value *multiply(Tiling *t, Value *const *made) {
    const Contraction *found = &t->found;
    Builder *b = &t->r->b;
    Instr *maps[MAX_RANK], *sums[MAX_RANK];
    const Index *axes[MAX_RANK], *k_axes[MAX_RANK], *at[MAX_RANK];
    rewrite_forget(t->r, found->maps[0]);
    int count = t->pitch ? found->m_count : found->map_count;
    tiles_open(&t->tiles, found->maps, count, maps, axes);
    if (t->pitch) maps[count++] = open_long_run(t);
    tiles_open(&t->tiles, found->sums, found->sum_count, sums, k_axes);
    for (int side = 0; side < 2; side++) {
        const Group *group = &t->groups[side];
        if (!made[side]) continue;
        bool terms_first = has_terms_first(t, side);
        for (int i = 0; i < group->count; i++)
            at[terms_first ? found->sum_count + i : i] = axes[side ? found->m_count + i : i];
        for (int i = 0; i < found->sum_count; i++)
            at[terms_first ? i : group->count + i] = k_axes[i];
        rewrite_bind(t->r, group->operand, ir_read(b, made[side], at));
    }
    if (t->covered.tensor) rewrite_bind(t->r, found->right, windows_read(t->r, found, &t->covered));
    maps[0]->whole = describe_whole(t);
    Value *term = rewrite_slice(t->r, found->maps[0], found->term);
    Value *total =
        tiles_close(&t->tiles, sums, found->sum_count, term, found->sums[0]->combines.items[0]);
    Value *product = tiles_close(&t->tiles, maps, count, total, COMBINE_STACK);
    return t->pitch ? without_gaps(t, product) : product;
}

static bool is_contraction(const void *uses, const Instr *instr) {
    Contraction found;
    return contraction_match(((const Uses *)uses)->f->algebra->c, instr, &found);
}

static void tile(Rewriter *r, const Instr *nest) {
    Tiling t = {.r = r};
    const Contraction *found = &t.found;
    contraction_match(r->b.c, nest, &t.found);
    t.tiles = (Tiles){.r = r, .maps = found->maps, .count = found->map_count};
    rewrite_locate(r, found->sums[0]);
    t.is_symmetric = symmetry_pays(r->b.algebra, found);
    tiling_choose(&t);
    Value *made[2];
    for (int side = 0; side < 2; side++) cut_group(&t, &t.groups[side]);
    for (int side = 0; side < 2; side++)
        made[side] = tiling_is_in_memory(&t, &t.groups[side]) ? NULL : make_operand(&t, side);
    if (!made[1] && windows_make_own_input(r->pass, found))
        t.covered = windows_cover(&t.tiles, found, t.pitch != NULL);
    Value *product = multiply(&t, made);
    if (!t.is_symmetric && (found->element != found->total || t.pitch))
        product = tiles_finish(&t.tiles, VALUES(r->b.c, found->total), VALUES(r->b.c, product));
    tiles_end(&t.tiles, product);
    if (!t.is_symmetric) return;
    const Value *result = nest->results.items[0];
    rewrite_bind(r, result, symmetry_mirror(r, found, rewrite_value(r, result)));
}

Function *tile_contractions(const Function *f) {
    Uses uses = uses_find(f);
    return rewrite_cpu_where(f, is_contraction, tile, &uses);
}
