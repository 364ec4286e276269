#include "transform/transposes/permutation.h"

#include "ir/nest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_ELEMENTS = 4096, TILE_ELEMENTS = 4096, SMALLEST_TILE = 256 };
enum { SHORT_RUN = 16, LONG_RUN = 64 };

// Open sizes are planned for as large primes, so that their axes are always cut, and their products
// equal only where they must be.
static const Index *stand_in(void *permutation, Value *size) {
    static const int primes[] = {6151, 6163, 6173, 6197, 6199, 6203, 6211, 6217};
    Permutation *p = permutation;
    int position = 0;
    while (position < p->open.count && p->open.items[position] != size) position++;
    const Instr *root = p->maps.nests[0];
    // A version for short rows is left to `turn rows`.
    const Index *room =
        index_sub(p->algebra, index_const(p->algebra, TILE_ELEMENTS), index_var(p->algebra, size));
    if (position == COUNT_OF(primes) || instr_contains(root, size->block) ||
        index_nonnegative_given(p->algebra, room, root->parent->facts))
        return NULL;
    if (position == p->open.count) VEC_PUSH(p->algebra->c, p->open, size);
    return index_const(p->algebra, primes[position]);
}

static bool planned_number(Permutation *p, const Index *x, int64_t *number) {
    if (!x) return false;
    x = index_rewrite(p->algebra, x, stand_in, p);
    *number = x->constant;
    return index_is_const(x);
}

static Order gapless_order(const Permutation *p, const int64_t *strides) {
    Order order = {0};
    int64_t run = 1;
    for (int round = 0; round < p->maps.count; round++)
        for (int i = 0; i < p->maps.count; i++)
            if (llabs(strides[i]) == run && p->extents[i] > 1) {
                order.at[order.count++] = i;
                run *= p->extents[i];
            }
    return order;
}

static bool find_result(const Instr *root, Permutation *p) {
    p->maps = maps_of_tensor(root);
    int64_t elements = 1;
    for (int i = p->maps.count - 1; i >= 0; i--) {
        const Index *extent = nest_extent(p->maps.nests[i]);
        if (!planned_number(p, extent, &p->extents[i])) return false;
        p->result.strides[i] = elements;
        if (__builtin_mul_overflow(elements, p->extents[i], &elements)) return false;
    }
    p->result.order = gapless_order(p, p->result.strides);
    return elements >= FEWEST_ELEMENTS && p->result.order.count > 1;
}

static bool find_lie(Algebra *a, Permutation *p, const Instr *read, Lie *lie) {
    const Index *position = access_position(a, read);
    if (index_uses_results(position, p->maps.nests[0])) return false;
    for (int i = 0; i < p->maps.count; i++) {
        const Index *stride = index_stride(a, position, nest_axis(p->maps.nests[i]));
        if (!planned_number(p, stride, &lie->strides[i])) return false;
    }
    lie->order = gapless_order(p, lie->strides);
    return lie->order.count;
}

// How far the source jumps as the result goes on, or 0. A short item, such as a pixel, moves whole.
static int64_t jump_of(const Permutation *p, const Lie *source) {
    int64_t item = 1;
    for (int i = 0; i < p->result.order.count && item < MOVED_SQUARE; i++) {
        int axis = p->result.order.at[i];
        if (llabs(source->strides[axis]) != item) return llabs(source->strides[axis]);
        item *= p->extents[axis];
    }
    return 0;
}

// `lay out scans` will store that in the order of its source.
static bool reads_column_scan(Algebra *a, const Instr *read) {
    const Value *source = read->operands.items[0];
    return value_is_column_scan(a, source) && !instr_on_gpu(source->def);
}

static bool find_reads(Algebra *a, Permutation *p) {
    VEC_EACH (instr, maps_body(&p->maps)->instrs) {
        Lie lie = {0};
        if (instr->blocks[0]) return false;
        if (instr->kind != IR_READ || !find_lie(a, p, instr, &lie) || !jump_of(p, &lie) ||
            reads_column_scan(a, instr))
            continue;
        if (p->reads.count && memcmp(lie.strides, p->source.strides, sizeof lie.strides) != 0)
            return false;
        p->source = lie;
        VEC_PUSH(a->c, p->reads, instr->results.items[0]);
    }
    return p->reads.count;
}

// Gives the tile a run of about `wanted` elements, unless it has a longer one.
static void lengthen(Permutation *p, const Order *order, int64_t wanted) {
    for (int i = 0; i < order->count && wanted > 1; i++) {
        int64_t extent = p->extents[order->at[i]], *steps = &p->tile[order->at[i]];
        int64_t needed = extent <= wanted + wanted / 2 ? extent : wanted;
        if (needed > *steps) *steps = needed;
        wanted = *steps < extent ? 1 : (wanted + extent / 2) / extent;
    }
}

static int64_t elements_along(const Permutation *p, const Order *order) {
    int64_t elements = 1;
    for (int i = 0; i < order->count; i++) elements *= p->tile[order->at[i]];
    return elements;
}

static bool is_row_axis(const Permutation *p, int axis) {
    for (int i = 0; i < p->row_axes; i++)
        if (p->source.order.at[i] == axis) return true;
    return false;
}

// The elements that lie side by side in a tensor, and in the matrix's rows or its columns.
static int64_t common_run(const Permutation *p, bool is_row) {
    const Order *order = is_row ? &p->source.order : &p->result.order;
    int64_t run = 1;
    for (int i = 0; i < order->count && is_row_axis(p, order->at[i]) == is_row; i++) {
        run *= p->tile[order->at[i]];
        if (p->tile[order->at[i]] < p->extents[order->at[i]]) break;
    }
    return run;
}

// An axis that lengthens the runs in which the source is read may cut those of the result short.
static void choose_row_axes(Permutation *p) {
    double fewest = INFINITY;
    int best = 0;
    for (p->row_axes = 1; p->row_axes <= p->source.order.count; p->row_axes++) {
        if (is_row_axis(p, p->result.order.at[0])) break;
        double runs = 1 / (double)common_run(p, true) + 1 / (double)common_run(p, false);
        if (runs < fewest) best = p->row_axes;
        fewest = fmin(fewest, runs);
    }
    p->row_axes = best;
}

static void size_tile(Permutation *p, int64_t shortest_run, int64_t elements) {
    const Order *orders[] = {&p->result.order, &p->source.order};
    for (int i = 0; i < p->maps.count; i++) p->tile[i] = 1;
    for (int64_t run = shortest_run; run <= elements; run *= 2)
        for (int side = 0; side < 2; side++)
            if (run == shortest_run || 2 * elements_along(p, &p->result.order) <= elements)
                lengthen(p, orders[side], run);
    choose_row_axes(p);
}

Order permutation_side(const Permutation *p, bool is_row) {
    const Order *order = is_row ? &p->source.order : &p->result.order;
    Order side = {0};
    for (int i = 0; i < order->count; i++)
        if (p->tile[order->at[i]] > 1 && is_row_axis(p, order->at[i]) == is_row)
            side.at[side.count++] = order->at[i];
    return side;
}

// The one stride by which a side of the matrix moves through a tensor, or else 0.
static int64_t side_stride(const Permutation *p, const Order *side, const Lie *lie) {
    for (int i = 1; i < side->count; i++) {
        int inner = side->at[i - 1];
        if (p->tile[inner] < p->extents[inner] ||
            lie->strides[side->at[i]] != lie->strides[inner] * p->extents[inner])
            return 0;
    }
    return side->count ? lie->strides[side->at[0]] : 0;
}

// Whether the tile is a matrix in the source, or in the result, whose rows are long or leave no
// gaps. Scheduling transposes those with whole vectors.
static bool lies_as_matrix(const Permutation *p, bool in_source) {
    const Lie *lie = in_source ? &p->source : &p->result;
    Order row = permutation_side(p, in_source), column = permutation_side(p, !in_source);
    int64_t length = elements_along(p, &row), apart = side_stride(p, &column, lie);
    return side_stride(p, &row, lie) == 1 && apart && (length >= MOVED_SQUARE || apart == length);
}

// A smaller tile is worth it if that spares the copies.
static void plan_transposition(Permutation *p) {
    bool is_matrix = false;
    for (int elements = TILE_ELEMENTS; !is_matrix && elements >= SMALLEST_TILE; elements /= 4) {
        size_tile(p, LONG_RUN, elements);
        is_matrix = lies_as_matrix(p, true) && lies_as_matrix(p, false);
    }
    if (!is_matrix) size_tile(p, SHORT_RUN, TILE_ELEMENTS);
    bool is_bare = maps_body(&p->maps)->yields.items[0] == p->reads.items[0];
    p->copies = !lies_as_matrix(p, true);
    p->turns = !is_bare || !lies_as_matrix(p, false);
}

// Items move as fast without tiles, unless many of the source's rows share a few sets of the cache.
static bool plan_items(Permutation *p, int64_t jump_bytes) {
    size_tile(p, LONG_RUN, TILE_ELEMENTS);
    p->row_axes = p->source.order.count;
    p->copies = true;
    const Order *source = &p->source.order;
    return jump_bytes % colliding_bytes(LONG_RUN) == 0 && source->count > 1 &&
           p->result.strides[source->at[1]] >= LONG_RUN;
}

bool permutation_find(Algebra *a, const Instr *root, Permutation *p) {
    *p = (Permutation){.algebra = a};
    if (root->kind != IR_NEST || outermost_nest(root) != root || !find_result(root, p) ||
        !find_reads(a, p))
        return false;
    int along = p->source.order.at[0], across = p->result.order.at[0];
    int64_t jump = jump_of(p, &p->source), bytes = dtype_bytes(p->reads.items[0]->type.dtype);
    if (along == across) return plan_items(p, jump * bytes);
    // Scheduling puts a few components together, or takes them apart, with shuffles as it goes.
    if (p->result.strides[along] <= SHUFFLED_STRIDE) return false;
    if (jump <= (bytes == 1 ? MOVED_SQUARE - 1 : SHUFFLED_STRIDE)) {
        size_tile(p, LONG_RUN, TILE_ELEMENTS);
        return true;
    }
    plan_transposition(p);
    return p->extents[along] >= SHUFFLED_STRIDE || p->extents[across] >= MOVED_SQUARE;
}
