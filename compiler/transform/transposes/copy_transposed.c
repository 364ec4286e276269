// An innermost map that walks any axis of a tensor but its last gathers every element. Where tiles
// cannot help, this gives the kernel a copy in which that axis comes last: if it gathers the same
// elements again and again, as `x @ points.T` does with few terms; in a scatter; under a guard; in
// one of several passes over a row or beside other results; in a row that data pick; after a
// product; and in a reduction whose operands lie different ways.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { SHORTEST_MAP = 8, FEW_REPEATS = 8 };
enum { FEWEST_STEPS = 32, FEWEST_REPEATS = 32, NARROW = 64, FAR = 16, LARGE = 1 << 16 };

typedef struct {
    const Instr *nest;
    int axis; // Of the tensor.
} Walk;

// The one subscript that moves with the nest, if it does so by one; or else -1.
static int walked_axis(Algebra *a, const Instr *read, const Instr *nest) {
    int walked = -1;
    VEC_EACH (subscript, read->indices) {
        if (!index_mentions(subscript, nest_axis(nest))) continue;
        const Index *stride = index_stride(a, subscript, nest_axis(nest));
        if (walked >= 0 || !stride || !(index_is(stride, 1) || index_is(stride, -1))) return -1;
        walked = subscript_at;
    }
    return walked;
}

// Whether it will be written out: a short sum, or a few components of which one has the read.
static bool is_passed_over(Algebra *a, const Instr *nest, const Instr *read) {
    if (nest->kind != IR_NEST || !nest_has_few_steps(nest)) return nest->kind == IR_IF;
    return nest_all(nest, combine_folds) ||
           (nest_all(nest, combine_stacks) && read->parent->owner->kind == IR_IF &&
            !index_mentions(access_position(a, read), nest_axis(nest)));
}

// Finds the innermost nest around the read that stays a loop, if that walks an early axis.
static bool find_walk(Algebra *a, const Instr *read, Walk *walk) {
    const Instr *kernel = outermost_nest(read), *nest = read->parent->owner;
    if (read->kind != IR_READ || !kernel || instr_on_gpu(kernel) ||
        instr_contains(kernel, read->operands.items[0]->block))
        return false;
    while (nest != kernel && is_passed_over(a, nest, read)) nest = nest->parent->owner;
    if (nest == kernel || nest->kind != IR_NEST) return false;
    *walk = (Walk){nest, walked_axis(a, read, nest)};
    return walk->axis >= 0 && walk->axis < read->indices.count - 1 &&
           !index_uses_results(access_position(a, read), nest) && !contraction_around(a->c, read);
}

// How many times the kernel runs the read, and how often it comes back to the same element.
static void count_runs(const Instr *read, const Index *position, double *runs, double *repeats) {
    *runs = *repeats = 1;
    const Block *outside = outermost_nest(read)->parent;
    for (const Block *block = read->parent; block != outside; block = block->parent) {
        if (block->owner->kind != IR_NEST) continue;
        *runs *= nest_steps(block->owner);
        if (!index_mentions(position, nest_axis(block->owner)) &&
            !index_uses_results(position, block->owner))
            *repeats *= nest_steps(block->owner);
    }
}

static bool has_stride(Algebra *a, const Instr *read, const Instr *nest, int64_t stride) {
    const Index *own = index_stride(a, access_position(a, read), nest_axis(nest));
    return own && index_is(own, stride);
}

// Whether another read runs along the reduction and, given a map, would gather in lanes along that.
static bool is_read_along(Algebra *a, const Instr *sum, const Instr *map) {
    VEC_EACH (read, sum->blocks[0]->instrs)
        if (read->kind == IR_READ && has_stride(a, read, sum, 1) &&
            !(map && (has_stride(a, read, map, 0) || has_stride(a, read, map, 1))))
            return true;
    return false;
}

// A gather is tolerable if it happens once, and the next step of the map finds its lines cached.
static bool repays_copy_for_reduction(Algebra *a, const Instr *read, const Instr *sum) {
    enum { SEVERAL_REPEATS = 4, SEVERAL_TOTALS = 4 };
    const Instr *map = sum->parent->owner;
    Type type = read->operands.items[0]->type;
    double runs, repeats;
    count_runs(read, access_position(a, read), &runs, &repeats);
    if (map->kind != IR_NEST || read->parent != sum->blocks[0] || runs < LARGE ||
        2 * runs < repeats * type_elements(type) || !instr_work_is_known(outermost_nest(read)))
        return false;
    // Lanes along so few columns would wait for their few totals.
    if (repeats >= FEWEST_REPEATS && sum->results.count < SEVERAL_TOTALS &&
        has_stride(a, read, map, 1) && nest_steps(map) < NARROW)
        return is_read_along(a, sum, NULL);
    if (index_estimate(type.sizes[type.rank - 1]) < FAR) return false;
    if (has_stride(a, read, map, 1))
        return repeats >= SEVERAL_REPEATS && is_read_along(a, sum, map);
    return is_read_along(a, sum, has_stride(a, read, map, 0) ? map : NULL);
}

// Whether short sums inside the walk read each of its rows whole, as over a small plane.
static bool reads_rows_whole(Algebra *a, const Instr *read, Walk walk, double width) {
    const Index *position = access_position(a, read);
    double covered = 1;
    for (const Instr *sum = read->parent->owner; sum != walk.nest; sum = sum->parent->owner)
        if (sum->kind == IR_NEST && index_mentions(position, nest_axis(sum)))
            covered *= nest_steps(sum);
    return covered >= width;
}

// Whether some nest around the read takes the subscript through nearly all of that size.
static bool covers_axis(Algebra *a, const Instr *read, const Index *subscript, const Index *size) {
    enum { MARGIN = 8 };
    for (const Instr *nest = read; (nest = nest_around_branches(nest));) {
        const Index *stride = index_stride(a, subscript, nest_axis(nest));
        if (stride && (index_is(stride, 1) || index_is(stride, -1)) &&
            index_nonnegative(a, index_offset(a, index_sub(a, nest_extent(nest), size), MARGIN)))
            return true;
    }
    return false;
}

// With open sizes, a kernel that reads only a slice might otherwise copy far more than it needs.
static bool covers_tensor(Algebra *a, const Instr *read) {
    VEC_EACH (subscript, read->indices)
        if (!covers_axis(a, read, subscript, read->operands.items[0]->type.sizes[subscript_at]))
            return false;
    return true;
}

static bool reads_product(const void *compiler, const Instr *read) {
    const Instr *maker = read->kind == IR_READ ? value_def(read->operands.items[0], IR_NEST) : NULL;
    return maker && maker->stays && contraction_within((Compiler *)compiler, maker);
}

// Whether it makes a row whose lanes could load whole vectors from a copy.
static bool suits_lanes(Compiler *c, const Instr *row) {
    if (nest_steps(row) < (nest_is(row, COMBINE_STACK) ? SHORTEST_MAP : FEWEST_STEPS)) return false;
    if (row->stays && !instr_any(row, reads_product, c)) return false;
    bool has_components = nest_inner(row) && nest_has_few_steps(nest_inner(row));
    VEC_EACH (how, row->combines)
        if (how == COMBINE_CONCAT || combine_scans(how) ||
            (row->results.items[how_at]->type.rank > 1 && !has_components))
            return false;
    return true;
}

// Whether `tile transposes` will take it.
static bool gets_tiles(Algebra *a, const Instr *read, const Instr *row) {
    const Instr *rows = row->parent->owner;
    return read->parent == row->blocks[0] && !(row->traits & HAS_WRITES) &&
           nest_is(rows, COMBINE_STACK) && nest_inner(rows) == row && !rows->stays &&
           !index_uses_results(access_position(a, read), rows);
}

static bool repays_copy(Algebra *a, const Instr *read, Walk walk) {
    bool is_long = nest_steps(walk.nest) >= FEWEST_STEPS;
    if (nest_all(walk.nest, combine_reduces) && walk.nest->results.count && is_long)
        return repays_copy_for_reduction(a, read, walk.nest);
    if (!suits_lanes(a->c, walk.nest)) return false;
    const Index *position = access_position(a, read);
    Type type = read->operands.items[0]->type;
    const Index *row = index_product(a, type.sizes + walk.axis + 1, type.rank - walk.axis - 1);
    double width = index_estimate(row), elements = type_elements(type), runs, repeats;
    count_runs(read, position, &runs, &repeats);
    // Shuffles serve the narrowest rows nearly as well.
    double enough = width > SHUFFLED_STRIDE && is_long ? FEW_REPEATS : FEWEST_REPEATS;
    if (width > 1 && width <= NARROW && repeats >= enough && runs * width >= enough * elements)
        return true;
    return is_long && !gets_tiles(a, read, walk.nest) && width >= FAR && elements >= LARGE &&
           2 * runs >= elements && !reads_rows_whole(a, read, walk, width) &&
           (instr_work_is_known(outermost_nest(read)) || covers_tensor(a, read));
}

typedef struct {
    const Value *tensor;
    int axis;
    Value *made;
} Copy;

typedef struct {
    Algebra *algebra;
    VEC(Copy) list;
} Copies;

static Copy *copy_for(const Copies *copies, const Instr *read, Walk walk) {
    for (Copy *copy = copies->list.items; copy != copies->list.items + copies->list.count; copy++)
        if (copy->tensor == read->operands.items[0] && copy->axis == walk.axis) return copy;
    return NULL;
}

static void find_copies(Copies *copies, const Block *block) {
    Algebra *a = copies->algebra;
    VEC_EACH (instr, block->instrs) {
        Walk walk;
        if (find_walk(a, instr, &walk) && !copy_for(copies, instr, walk) &&
            repays_copy(a, instr, walk))
            VEC_PUSH(a->c, copies->list, ((Copy){instr->operands.items[0], walk.axis, NULL}));
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            find_copies(copies, instr->blocks[side]);
    }
}

static Copies copies_of(Algebra *a, const Instr *kernel) {
    Copies copies = {.algebra = a};
    if (kernel->kind == IR_NEST && outermost_nest(kernel) == kernel)
        find_copies(&copies, kernel->blocks[0]);
    return copies;
}

static bool wants_copies(const void *algebra, const Instr *kernel) {
    return copies_of((Algebra *)algebra, kernel).list.count;
}

static bool read_copy(Rewriter *r, const Instr *read) {
    Walk walk;
    const Copy *copy = find_walk(r->b.algebra, read, &walk) ? copy_for(r->pass, read, walk) : NULL;
    if (!copy) return false;
    IndexList at = rewrite_indices(r, read->indices);
    indices_move(at.items, walk.axis, at.count - 1);
    rewrite_bind(r, read->results.items[0], ir_read(&r->b, copy->made, at.items));
    return true;
}

static void use_copies(Rewriter *r, const Instr *kernel) {
    Copies copies = copies_of(r->b.algebra, kernel);
    for (Copy *copy = copies.list.items; copy != copies.list.items + copies.list.count; copy++)
        copy->made = ir_move_axis(&r->b, rewrite_value(r, copy->tensor), copy->axis,
                                  copy->tensor->type.rank - 1);
    Rewriter reader = rewrite_with(r, read_copy, &copies);
    rewrite_copy(&reader, kernel);
}

Function *copy_transposed(const Function *f) {
    return rewrite_where(f, wants_copies, use_copies, f->algebra);
}
