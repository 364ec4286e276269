// Cuts items into vectors, finds the loads that each needs, and estimates their cost.
#include "schedule/item.h"

#include "ir/nest.h"

#include <limits.h>
#include <math.h>

// Narrow elements are quick to shuffle only within so many bytes.
enum { SHUFFLED_BYTES = 16 };

static int lanes_within(int lanes, int most) {
    while (lanes > most) lanes /= 2;
    return lanes;
}

static int vector_lanes(const Machine *machine, const Item *item, int rows) {
    bool straddles = item->lane_bytes < 4 && SHUFFLED_BYTES % (item->elements * item->lane_bytes);
    int lanes = (straddles ? SHUFFLED_BYTES : machine->vector_bytes) / item->lane_bytes;
    return lanes_within(lanes_within(lanes, MOST_ITEM_LANES), rows * item->elements);
}

int item_vector_count(const Machine *machine, const Item *item, int rows) {
    return (rows * item->elements - 1) / vector_lanes(machine, item, rows) + 1;
}

ItemVector item_vector(const Machine *machine, const Item *item, int rows, int position) {
    ItemVector v = {.item = item, .rows = rows, .lanes = vector_lanes(machine, item, rows)};
    int last = rows * item->elements - v.lanes;
    v.start = position * v.lanes < last ? position * v.lanes : last;
    for (int element = 0; element < item->elements; element++) v.wanted.has[element] = true;
    return v;
}

ItemVector item_where(const ItemVector *v, const Elements *holds, bool truth) {
    ItemVector part = *v;
    for (int element = 0; element < v->item->elements; element++)
        part.wanted.has[element] &= holds->has[element] == truth;
    return part;
}

bool item_is_idle(const ItemVector *v) {
    for (int lane = 0; lane < v->lanes; lane++)
        if (v->wanted.has[item_element(v, lane)]) return false;
    return true;
}

// The offsets that a vector's lanes have still to load, and the memory that is safe to.
enum { DONE = INT_MAX };
typedef struct {
    int lanes, offsets[MOST_ITEM_LANES];
    int lowest, highest;
} Wants;

static Wants find_wants(const ItemVector *v, const ItemRead *read, int stride) {
    Wants w = {.lanes = v->lanes, .lowest = INT_MAX, .highest = INT_MIN};
    int last_row = (v->rows - 1) * stride;
    for (int element = 0; element < v->item->elements; element++) {
        if (!v->wanted.has[element]) continue;
        int low = read->offsets[element] + (last_row < 0 ? last_row : 0);
        int high = read->offsets[element] + (last_row > 0 ? last_row : 0);
        if (low < w.lowest) w.lowest = low;
        if (high > w.highest) w.highest = high;
    }
    for (int lane = 0; lane < v->lanes; lane++) {
        int element = item_element(v, lane);
        w.offsets[lane] =
            v->wanted.has[element] ? read->offsets[element] + item_row(v, lane) * stride : DONE;
    }
    return w;
}

// A load that covers the lowest offset, which `first` wants, and as many others as it can. It needs
// no shuffle if it has them in their own lanes.
static Fetch take_fetch(Wants *w, int first, int lanes) {
    int low = w->offsets[first], high = low;
    for (int lane = 0; lane < w->lanes; lane++)
        if (w->offsets[lane] < low + lanes && w->offsets[lane] > high) high = w->offsets[lane];
    Fetch fetch = {.start = low, .lanes = high == low ? 1 : lanes};
    if (high < low - first + fetch.lanes && low - first >= w->lowest) fetch.start = low - first;
    if (fetch.start + fetch.lanes > w->highest) fetch.start = w->highest + 1 - fetch.lanes;
    for (int lane = 0; lane < w->lanes; lane++) {
        fetch.picks[lane] = w->offsets[lane] <= high ? w->offsets[lane] - fetch.start : -1;
        if (w->offsets[lane] <= high) w->offsets[lane] = DONE;
    }
    return fetch;
}

int item_fetches(const ItemVector *v, const Instr *read, int stride, Fetch *fetches) {
    Wants w = find_wants(v, map_get(&v->item->reads, read), stride);
    int narrow = SHUFFLED_BYTES / dtype_bytes(read->results.items[0]->type.dtype);
    for (int count = 0;; count++) {
        int first = 0;
        for (int lane = 1; lane < w.lanes; lane++)
            if (w.offsets[lane] < w.offsets[first]) first = lane;
        if (w.offsets[first] == DONE) return count;
        int lanes = lanes_within(narrow > w.lanes ? narrow : w.lanes, w.highest - w.lowest + 1);
        fetches[count] = take_fetch(&w, first, lanes);
    }
}

static bool needs_shuffle(const Fetch *fetch, int lanes) {
    for (int lane = 0; lane < lanes; lane++)
        if (fetch->picks[lane] >= 0 && fetch->picks[lane] != lane) return fetch->lanes > 1;
    return false;
}

typedef struct {
    Algebra *algebra;
    const Plan *plan;
} Costing;

static double read_cycles(const Costing *k, const ItemVector *v, const Instr *read) {
    enum { LONGEST_STRIDE = 2 * LARGEST_ITEM };
    const ItemRead *at = map_get(&v->item->reads, read);
    const Index *stride =
        v->rows > 1 ? plan_stride(k->algebra, k->plan, at->first) : index_const(k->algebra, 0);
    if (!stride || !index_is_const(stride) || fabs((double)stride->constant) > LONGEST_STRIDE ||
        (k->plan && plan_varies(k->plan, read->operands.items[0])))
        return INFINITY;
    Fetch fetches[MOST_ITEM_LANES];
    int count = item_fetches(v, read, (int)stride->constant, fetches);
    double cycles = 0;
    for (int i = 0; i < count; i++) cycles += 1 + needs_shuffle(&fetches[i], v->lanes);
    return cycles;
}

static double vector_cycles(const Costing *k, const ItemVector *v, const Block *block);

static double branch_cycles(const Costing *k, const ItemVector *v, const Instr *branch) {
    ItemCondition condition = item_condition(k->algebra->c, v->item, branch->operands.items[0]);
    VEC_EACH (outer, condition.outer)
        if (v->rows > 1 && plan_varies(k->plan, outer)) return INFINITY;
    ItemVector sides[] = {item_where(v, &condition.holds, true),
                          item_where(v, &condition.holds, false)};
    double cycles = vector_cycles(k, &sides[0], branch->blocks[0]) +
                    vector_cycles(k, &sides[1], branch->blocks[1]);
    if (condition.outer.count) cycles = fmax(cycles, vector_cycles(k, v, branch->blocks[1]));
    return cycles + 0.5 * (condition.outer.count + !item_is_idle(&sides[1]));
}

static double vector_cycles(const Costing *k, const ItemVector *v, const Block *block) {
    if (item_is_idle(v)) return 0;
    double cycles = 0;
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_NEST)
            cycles += vector_cycles(k, v, instr->blocks[0]);
        else if (instr->kind == IR_IF)
            cycles += branch_cycles(k, v, instr);
        else if (!map_get(&v->item->tables, instr->results.items[0]))
            cycles += instr->kind == IR_READ ? read_cycles(k, v, instr) : instr_cycles(instr);
        VEC_EACH (operand, instr->operands)
            cycles += v->rows > 1 && plan_varies(k->plan, operand) &&
                      !instr_contains(v->item->nests[0], operand->block);
    }
    return cycles;
}

double item_cycles(const Planner *planner, const Item *item, const Plan *plan, int rows) {
    enum { MOST_CYCLES = 160 };
    double cycles = 0;
    for (int i = 0; i < item_vector_count(planner->machine, item, rows); i++) {
        ItemVector v = item_vector(planner->machine, item, rows, i);
        cycles +=
            1 + vector_cycles(&(Costing){planner->algebra, plan}, &v, item->nests[0]->blocks[0]);
        if (cycles > MOST_CYCLES) return INFINITY;
    }
    return cycles;
}
