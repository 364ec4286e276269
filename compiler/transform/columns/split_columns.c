// A reduction down the columns of a large tensor would walk memory a cache line at a time. This
// reduces bands of a few rows first, which reads memory in order and gives threads their own bands.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/columns/deviations.h"
#include "transform/columns/walk.h"
#include "transform/rows/needs.h"

#include <math.h>

enum {
    BAND_ELEMENTS = 8192, // Narrow tensors get more rows.
    WIDE_ENOUGH = 512,
};

static int64_t band_steps(const Columns *c) {
    double rows = fmax(BAND_ROWS, exp2(floor(log2(BAND_ELEMENTS / c->width))));
    return (int64_t)fmax(rows / rows_in_step(c->reduction), 1);
}

static bool is_read(const void *tensor, const Instr *instr) {
    return instr->kind == IR_READ && instr->operands.items[0] == tensor;
}

// Whether `join bands` may run a pass over the rows ahead of it. A band must then stay in the
// second cache.
static bool follows_pass(const Columns *c) {
    Compiler *compiler = c->algebra->c;
    const Index *rows = nest_extent(c->reduction);
    ValueList used = instr_free_values(compiler, c->reduction);
    VEC_EACH (made, used) {
        const Instr *pass = value_def(made, IR_NEST);
        if (!pass || nest_extent(pass) != rows || contraction_within(compiler, pass)) continue;
        VEC_EACH (tensor, used)
            if (tensor->type.rank > 1 && (tensor == made || instr_any(pass, is_read, tensor)))
                return index_is_const(rows);
    }
    return false;
}

// `rows` is a new index.
static const Index *band_height(const Columns *c, const Index *rows) {
    if (c->width < NARROWEST_STRIP || rows_in_step(c->reduction) > 1 || follows_pass(c))
        return index_const(c->algebra, band_steps(c));
    return walk_band_rows(c->algebra, rows);
}

static bool reads_down_all(const void *columns, const Instr *instr) {
    const Columns *c = columns;
    if (!reads_down_columns(&(Walk){c->algebra, c->maps[c->count - 1], c->reduction}, instr))
        return false;
    const Index *across =
        joint_stride(c->algebra, access_position(c->algebra, instr), c->maps, c->count);
    return c->count == 1 || (across && index_is(across, 1));
}

// Whether it is one of many already, and low enough for `split bands`.
static bool is_band(Algebra *a, const Instr *root) {
    return split_bands_needs(a, root, &(IndexList){0}) &&
           steps_with_batch(root->parent->owner) >= AMPLE_BANDS;
}

// An open number of rows may be any number, but for a window's. Without bands, a few columns would
// leave the threads nothing to share.
static bool is_tall(const Columns *c) {
    if (nest_is_open_window(c->reduction)) return false;
    if (!c->maps[0]->parent->owner && !index_is_known(nest_extent(c->reduction))) return true;
    return nest_steps(c->reduction) * rows_in_step(c->reduction) * c->width > CACHED_ELEMENTS &&
           nest_steps(c->reduction) >= 2 * (double)band_steps(c);
}

// The fewest maps that are wide enough are taken.
static bool is_column_reduction(const void *algebra, const Instr *root) {
    Columns c;
    if (!walk_find_columns((Algebra *)algebra, root, &c) || !is_tall(&c) ||
        is_band(c.algebra, root))
        return false;
    if (has_crossed_operands(algebra, c.maps[c.count - 1])) return false;
    const Instr *rows = c.maps[c.count - 1]->parent->owner;
    if (rows && (has_windows_to_jam(algebra, rows) ||
                 (nest_inner(c.reduction) && has_channels_to_join(algebra, rows))))
        return false;
    bool inner_will_do = c.count > 1 && c.width >= WIDE_ENOUGH * nest_steps(root) &&
                         is_column_reduction(algebra, c.maps[1]);
    if (inner_will_do || (c.count > 1 && contraction_within(c.algebra->c, root))) return false;
    return instr_any(c.reduction, reads_down_all, &c) && !contraction_around(c.algebra->c, root);
}

// A variance takes the bands of its mean, which can then share the pass.
static void split_in_bands(Rewriter *r, const Instr *root) {
    Columns c;
    walk_find_columns(r->b.algebra, root, &c);
    const Instr *reduction = c.reduction,
                *mean = first_pass_of_variance(c.algebra, root, reduction);
    if (mean) c.reduction = mean;
    const Index *height = band_height(&c, rewrite_index(r, nest_extent(reduction)));
    bool is_low = !index_is_const(height) || height->constant <= TALLEST_MEASURED;
    (mean && is_low ? measure_bands : walk_split)(r, root, reduction, height);
}

// The partial results of a known shape may be worth splitting again.
Function *split_columns(const Function *f) {
    bool is_known = true;
    VEC_EACH (instr, f->body->instrs) is_known &= instr_work_is_known(instr);
    const Function *once = rewrite_cpu_where(f, is_column_reduction, split_in_bands, f->algebra);
    return once == f || !is_known
               ? (Function *)once
               : rewrite_cpu_where(once, is_column_reduction, split_in_bands, f->algebra);
}
