// Writes out the steps of short nests.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/columns/walk.h"

static bool is_short(const Instr *nest, const Index *steps, int shortest, int longest) {
    return !(nest->traits & (HAS_WRITES | HAS_EFFECTS)) && index_is_const(steps) &&
           steps->constant >= shortest && steps->constant <= longest;
}

static ValueList copy_step(Rewriter *r, const Instr *nest, int64_t step) {
    rewrite_bind_axis(r, nest, index_const(r->b.algebra, step));
    rewrite_block(r, nest->blocks[0]);
    rewrite_locate(r, nest);
    return rewrite_values(r, nest->blocks[0]->yields);
}

typedef struct {
    Compiler *c;
    const Instr *nest;
} Components;

// Whether it is one of a few weights, each of which serves all the steps of a long map.
static bool is_weight(const Components *outer, const Instr *read) {
    enum { FEW_WEIGHTS = 1024, LONG_MAP = 64, PLAIN_FILTER = 12 };
    const Instr *map = read->parent->owner;
    while (map != outer->nest && !nest_is(map, COMBINE_STACK)) map = map->parent->owner;
    return map != outer->nest && !instr_on_gpu(map) && nest_steps(map) >= LONG_MAP &&
           type_elements(read->operands.items[0]->type) <= FEW_WEIGHTS &&
           instr_size(map) <= PLAIN_FILTER &&
           !value_varies_with(outer->c, read->results.items[0], map);
}

static bool is_shared_read(const void *data, const Instr *read) {
    const Components *outer = data;
    return read->kind == IR_READ &&
           !value_varies_with(outer->c, read->results.items[0], outer->nest) &&
           !is_weight(outer, read);
}

static bool is_long_reduction_with_shared_read(const void *data, const Instr *instr) {
    enum { LONG = 8 }; // Shorter ones are written out.
    if (instr->kind != IR_NEST || !nest_all(instr, combine_reduces) || nest_steps(instr) < LONG)
        return false;
    VEC_EACH (inner, instr->blocks[0]->instrs)
        if (instr_is_light(inner) && instr_any(inner, is_shared_read, data)) return true;
    return false;
}

// Windows share more with those of the next rows than with those of other channels.
static bool has_channels_of_windows(const void *algebra, const Instr *nest) {
    const Instr *pixels = nest->parent->owner;
    return !instr_on_gpu(nest) && (instr_any(nest, has_windows_to_jam, algebra) ||
                                   (pixels && (has_channels_to_join(algebra, pixels) ||
                                               has_windows_with_borders(algebra, pixels))));
}

// The three components of a force share most of their work. As three nests they merge, and do it
// once.
static bool is_component_axis(const void *algebra, const Instr *nest) {
    enum { MOST_COMPONENTS = 4, LARGEST = 100 };
    if (!nest_is(nest, COMBINE_STACK) || nest->flag ||
        !is_short(nest, nest_extent(nest), 2, MOST_COMPONENTS))
        return false;
    // On a GPU, `rows run loops` wants the few rows of a recurrence whole.
    if (instr_is_gpu_kernel(nest) && nest->parent->owner && nest->parent->owner->kind == IR_LOOP)
        return false;
    Components components = {((const Algebra *)algebra)->c, nest};
    return instr_size(nest) <= LARGEST && !contraction_within(components.c, nest) &&
           instr_any(nest, is_long_reduction_with_shared_read, &components) &&
           !contraction_around(components.c, nest) && !has_channels_of_windows(algebra, nest);
}

Function *unroll_components(const Function *f) {
    return rewrite_where(f, is_component_axis, rewrite_write_out, f->algebra);
}

// Whether each step does little but read a row of its own from memory. A prefetcher follows such a
// stream best if it has its own instruction.
static bool reads_far_rows(Algebra *a, const Instr *nest) {
    enum { FEWEST_COLUMNS = 100, LONG_ROW = 2048, UNCACHED_ELEMENTS = 1 << 20, CHEAP = 10 };
    const Instr *columns = nest->parent->owner;
    if (columns->kind != IR_NEST || instr_on_gpu(nest) || !index_is_known(nest_extent(columns)) ||
        nest_steps(columns) < FEWEST_COLUMNS || block_cycles(nest->blocks[0]) > CHEAP)
        return false;
    VEC_EACH (read, nest->blocks[0]->instrs) {
        if (read->kind != IR_READ) continue;
        const Index *position = access_position(a, read);
        const Index *across = index_stride(a, position, nest_axis(columns));
        const Index *down = index_stride(a, position, nest_axis(nest));
        if (across && index_is(across, 1) && down && index_estimate(down) >= LONG_ROW &&
            type_elements(read->operands.items[0]->type) >= UNCACHED_ELEMENTS)
            return true;
    }
    return false;
}

typedef struct {
    Algebra *algebra;
    const Instr *row;
} Row;

// A small table that every row goes through will get a transposed copy.
static bool hinders_lanes(const void *data, const Instr *instr) {
    enum { MANY_ROWS = 32 };
    const Row *r = data;
    if (instr->kind != IR_READ) return instr_is_long(instr);
    const Index *position = access_position(r->algebra, instr);
    const Index *stride = index_stride(r->algebra, position, nest_axis(r->row));
    if (!stride || index_uses_results(position, r->row)) return true;
    const Instr *rows = r->row->parent->owner;
    return !index_is(stride, 0) && !index_is(stride, 1) &&
           !(rows && rows->kind == IR_NEST && nest_steps(rows) >= MANY_ROWS &&
             !index_mentions(position, nest_axis(rows)));
}

// Whether the nest around it is a long row, along which its terms are read in whole vectors.
static bool suits_outer_lanes(Algebra *a, const Instr *nest) {
    enum { LONG_ROW = 32 };
    Row around = {a, nest->parent->owner};
    return around.row->kind == IR_NEST && !instr_on_gpu(nest) &&
           nest_steps(around.row) >= LONG_ROW && !instr_any(nest, hinders_lanes, &around);
}

// Its size with so many steps written out, or 0 if they are not to be.
static int unrolled_size(Algebra *a, const Instr *nest, const Index *steps) {
    enum { MOST_STEPS = 7, MOST_FAR_ROWS = 63, LARGEST = 300 };
    // Eight neighbours fill a vector, but the eight rows of a band's strip are not neighbours.
    int most = reads_far_rows(a, nest)      ? MOST_FAR_ROWS
               : suits_outer_lanes(a, nest) ? MOST_WRITTEN_OUT
                                            : MOST_STEPS + nest->stays;
    if (!is_short(nest, steps, 1, most) || !nest->results.count || !nest_all(nest, combine_folds))
        return 0;
    int size = 1;
    VEC_EACH (instr, nest->blocks[0]->instrs) {
        int inner = instr_is_light(instr)    ? instr_size(instr)
                    : instr->kind == IR_NEST ? unrolled_size(a, instr, nest_extent(instr))
                                             : 0;
        if (!inner) return 0;
        size += inner;
    }
    size *= (int)steps->constant;
    return size <= LARGEST ? size : 0;
}

// Only the last of a band's strips is shorter than the others.
static const Index *usual_steps(Algebra *a, const Instr *nest) {
    const Index *extent = nest_extent(nest);
    if (!nest->stays || instr_on_gpu(nest) || index_is_const(extent)) return extent;
    const Index *most = index_ceiling(a, extent), *strip = index_const(a, STRIP_ROWS);
    // The estimate of a quotient may fall a little short.
    return most ? most : index_nonnegative(a, index_sub(a, strip, extent)) ? strip : extent;
}

// Reductions that lie one directly inside the other.
typedef struct {
    Algebra *algebra;
    const Instr *nests[MAX_RANK];
    int count;
} Plane;

static bool reads_apart(const void *data, const Instr *instr) {
    const Plane *plane = data;
    if (instr->kind != IR_READ) return false;
    const Index *position = access_position(plane->algebra, instr);
    const Index *stride = joint_stride(plane->algebra, position, plane->nests, plane->count);
    return !stride || !index_is(stride, 1);
}

static bool is_fold(const Instr *nest) {
    return nest && nest->kind == IR_NEST && nest_all(nest, combine_folds);
}

// Whether it is one of several reductions that walk a run of memory which fills vectors, as over a
// small image.
static bool reduces_plane(Algebra *a, const Instr *nest) {
    enum { FEWEST_TERMS = 16 };
    if (instr_on_gpu(nest) || !instr_holds(nest, IR_READ)) return false;
    for (const Instr *outer = nest;; outer = outer->parent->owner) {
        Plane plane = {.algebra = a};
        for (const Instr *own = outer; is_fold(own) && plane.count < MAX_RANK;
             own = nest_inner(own))
            plane.nests[plane.count++] = own;
        if (instr_any(outer, reads_apart, &plane)) return false;
        if (plane.count > 1 &&
            index_estimate(nests_extent(a, plane.nests, plane.count)) >= FEWEST_TERMS)
            return true;
        if (!is_fold(outer->parent->owner) || nest_inner(outer->parent->owner) != outer)
            return false;
    }
}

static bool is_short_reduction(const void *algebra, const Instr *nest) {
    Algebra *a = (Algebra *)algebra;
    // At the top it is a kernel's whole work, which the host must not be left with.
    return nest->kind == IR_NEST && nest->parent->owner &&
           unrolled_size(a, nest, usual_steps(a, nest)) && !contraction_around(a->c, nest) &&
           !reduces_plane(a, nest);
}

static ValueList chain_steps(Rewriter *r, const Instr *nest, int64_t steps) {
    ValueList totals = copy_step(r, nest, 0);
    for (int64_t step = 1; step < steps; step++) {
        ValueList terms = copy_step(r, nest, step);
        for (int i = 0; i < totals.count; i++)
            totals.items[i] = ir_binary(&r->b, combine_op(nest->combines.items[i]), totals.items[i],
                                        terms.items[i]);
    }
    return totals;
}

static void unroll(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    int64_t steps = usual_steps(b->algebra, nest)->constant;
    if (index_is_const(nest_extent(nest))) {
        rewrite_bind_all(r, nest->results, chain_steps(r, nest, steps));
        return;
    }
    const Index *spare = index_offset(b->algebra, rewrite_index(r, nest_extent(nest)), -steps);
    Instr *branch = ir_begin_if(b, ir_nonnegative(b, spare));
    rewrite_bind_all(r, nest->results, chain_steps(r, nest, steps));
    rewrite_else_copy(r, branch, nest);
}

// Rows so short get their lanes across them, where a loop would store each step's lanes apart.
static bool is_short_scan(const void *algebra, const Instr *nest) {
    enum { LONGEST = 4, LARGEST = 20 };
    if (nest->kind != IR_NEST || nest->results.count != 1 || !nest_scans(nest) || nest->join_axis ||
        !nest->parent->owner || nest->parent->owner->kind != IR_NEST ||
        !is_short(nest, nest_extent(nest), 1, LONGEST))
        return false;
    return nest_has_light_body(nest) && instr_size(nest) <= LARGEST &&
           !nest_strides_over((Algebra *)algebra, nest, nest->parent->owner);
}

static void unroll_scan(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    DType t = nest->results.items[0]->type.dtype;
    // Floats are scanned in f64, which makes no difference to a single operation.
    DType wide = dtype_is_float(t) && nest_extent(nest)->constant > 2 ? DT_F64 : t;
    ValueList totals = {0};
    Value *total = NULL;
    for (int64_t step = 0; step < nest_extent(nest)->constant; step++) {
        Value *term = ir_cast(b, copy_step(r, nest, step).items[0], wide);
        total = total ? ir_binary(b, combine_op(nest->combines.items[0]), total, term) : term;
        VEC_PUSH(b->c, totals, ir_cast(b, total, t));
    }
    rewrite_bind(r, nest->results.items[0], ir_stack(b, totals));
}

Function *unroll_reductions(const Function *f) {
    f = rewrite_cpu_where(f, is_short_scan, unroll_scan, f->algebra);
    return rewrite_where(f, is_short_reduction, unroll, f->algebra);
}
