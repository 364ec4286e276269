// Lowers the items of the current rows, vector by vector. See item.h.
#include "schedule/lower.h"

#include "ir/nest.h"
#include "schedule/item.h"

typedef struct {
    Lowering *l;
    ItemVector v;
    Map *made; // The vectors of the values inside the item.
} Maker;

static Step *constant_vector(const Maker *m, const Scalar *table, DType t) {
    Emitter *e = m->l->e;
    char *data = NEW_ARRAY(e->c, char, MOST_ITEM_LANES * sizeof(Scalar));
    for (int lane = 0; lane < m->v.lanes; lane++)
        td_element_store(t, data, lane, table[item_element(&m->v, lane)]);
    return emit_load(e, t, m->v.lanes, emit_data(e, data, (int64_t)m->v.lanes * dtype_bytes(t)),
                     NULL);
}

static Step *vector_of(const Maker *m, const Value *value) {
    const Scalar *table = map_get(&m->v.item->tables, value);
    if (table) return constant_vector(m, table, value->type.dtype);
    Step *x = map_get(m->made, value);
    if (x) return x;
    x = lower_value(m->l, value);
    if (x->lanes == 1) return emit_splat(m->l->e, x, m->v.lanes);
    int rows[MOST_ITEM_LANES];
    for (int lane = 0; lane < m->v.lanes; lane++) rows[lane] = item_row(&m->v, lane);
    return emit_shuffle(m->l->e, x, x, rows, m->v.lanes);
}

static Step *blend(Emitter *e, Step *x, Step *y, const bool *takes_y) {
    int picks[MOST_ITEM_LANES];
    for (int lane = 0; lane < x->lanes; lane++) picks[lane] = lane + takes_y[lane] * x->lanes;
    return emit_shuffle(e, x, y, picks, x->lanes);
}

// Adds what the load holds to `x`, which may be NULL.
static Step *add_fetch(const Maker *m, Step *x, Step *first, DType t, Fetch fetch) {
    Emitter *e = m->l->e;
    bool is_wanted[MOST_ITEM_LANES];
    for (int lane = 0; lane < m->v.lanes; lane++) {
        is_wanted[lane] = fetch.picks[lane] >= 0;
        if (!is_wanted[lane]) fetch.picks[lane] = lane % fetch.lanes;
    }
    Step *y =
        emit_load(e, t, fetch.lanes, emit_offset(e, first, emit_int(e, fetch.start), t), NULL);
    y = fetch.lanes == 1 ? emit_splat(e, y, m->v.lanes)
                         : emit_shuffle(e, y, y, fetch.picks, m->v.lanes);
    return x ? blend(e, x, y, is_wanted) : y;
}

static Step *make_read(const Maker *m, const Instr *read) {
    Lowering *l = m->l;
    const ItemRead *at = map_get(&m->v.item->reads, read);
    DType t = read->results.items[0]->type.dtype, stored = t == DT_BOOL ? DT_U8 : t;
    Place place = place_to_read(l, read->operands.items[0]);
    Step *start = place_address(l, &place, t);
    Step *first = emit_offset(l->e, start, lower_first_lane(l, at->first), t), *x = NULL;
    int stride = m->v.rows > 1 ? (int)lane_stride(l, at->first)->constant : 0;
    Fetch fetches[MOST_ITEM_LANES];
    int count = item_fetches(&m->v, read, stride, fetches);
    for (int i = 0; i < count; i++) x = add_fetch(m, x, first, stored, fetches[i]);
    return emit_cast(l->e, x, t);
}

static StepList make_block(const Maker *m, const Block *block);

// Each side makes the lanes that take it.
static StepList make_sides(const Maker *m, const Instr *branch, const Elements *holds) {
    Maker sides[] = {{m->l, item_where(&m->v, holds, true), m->made},
                     {m->l, item_where(&m->v, holds, false), m->made}};
    for (int side = 0; side < 2; side++)
        if (item_is_idle(&sides[!side].v)) return make_block(&sides[side], branch->blocks[side]);
    StepList taken = make_block(&sides[0], branch->blocks[0]);
    StepList results = make_block(&sides[1], branch->blocks[1]);
    bool is_taken[MOST_ITEM_LANES];
    for (int lane = 0; lane < m->v.lanes; lane++)
        is_taken[lane] = holds->has[item_element(&m->v, lane)];
    VEC_EACH (other, results)
        results.items[other_at] = blend(m->l->e, other, taken.items[other_at], is_taken);
    return results;
}

static void assign(Emitter *e, StepList variables, StepList values) {
    VEC_EACH (variable, variables) emit_set(e, variable, values.items[variable_at]);
}

static StepList make_branch(const Maker *m, const Instr *branch) {
    Emitter *e = m->l->e;
    ItemCondition condition = item_condition(e->c, m->v.item, branch->operands.items[0]);
    Step *may_hold = NULL;
    VEC_EACH (outer, condition.outer) may_hold = emit_both(e, may_hold, lower_value(m->l, outer));
    if (!may_hold) return make_sides(m, branch, &condition.holds);
    StepList results = {0};
    VEC_EACH (result, branch->results)
        VEC_PUSH(e->c, results, emit_var(e, result->type.dtype, m->v.lanes));
    Region region = emit_if(e, may_hold);
    assign(e, results, make_sides(m, branch, &condition.holds));
    emit_else(e, region);
    assign(e, results, make_block(m, branch->blocks[1]));
    emit_end(e, region);
    VEC_EACH (variable, results) results.items[variable_at] = emit_get(e, variable);
    return results;
}

static Step *make_operation(const Maker *m, const Instr *instr) {
    Step *operands[3] = {0};
    VEC_EACH (operand, instr->operands) operands[operand_at] = vector_of(m, operand);
    return instr->kind == IR_OP
               ? emit_op(m->l->e, instr->op, operands)
               : emit_cast(m->l->e, operands[0], instr->results.items[0]->type.dtype);
}

static void make_instr(const Maker *m, const Instr *instr) {
    Compiler *c = m->l->c;
    if (instr->blocks[0]) {
        StepList made =
            instr->kind == IR_IF ? make_branch(m, instr) : make_block(m, instr->blocks[0]);
        VEC_EACH (result, instr->results) map_put(c, m->made, result, made.items[result_at]);
        return;
    }
    const Value *result = instr->results.items[0];
    if (instr->kind == IR_CONST || map_get(&m->v.item->tables, result)) return;
    map_put(c, m->made, result,
            instr->kind == IR_READ ? make_read(m, instr) : make_operation(m, instr));
}

static StepList make_block(const Maker *m, const Block *block) {
    StepList yields = {0};
    VEC_EACH (instr, block->instrs) make_instr(m, instr);
    VEC_EACH (yield, block->yields) VEC_PUSH(m->l->c, yields, vector_of(m, yield));
    return yields;
}

// Dense, and not one copy for each lane.
static bool is_plain(Lowering *l, const Value *tensor) {
    const Place *place = place_of(l, tensor);
    Type type = tensor->type;
    for (int axis = 0; place->strides && axis < type.rank; axis++)
        if (!index_is(type.sizes[axis], 1) &&
            place->strides[axis] !=
                index_product(l->algebra, type.sizes + axis + 1, type.rank - axis - 1))
            return false;
    return place->lanes <= 1;
}

static bool reads_awkward_tensor(const void *lowering, const Instr *read) {
    Lowering *l = (Lowering *)lowering;
    if (read->kind != IR_READ) return false;
    const Index *offset = place_of(l, read->operands.items[0])->offset;
    return !is_plain(l, read->operands.items[0]) || (offset && index_varies(l, offset));
}

static bool lies_in_order(Lowering *l, const Item *item) {
    const Value *result = item->nests[0]->results.items[0];
    const Index *offset = place_of(l, result)->offset;
    if (!is_plain(l, result) || instr_any(item->nests[0], reads_awkward_tensor, l)) return false;
    const Index *stride = l->lanes.count > 1 && offset ? lane_stride(l, offset) : NULL;
    return l->lanes.count <= 1 || (stride && index_is(stride, item->elements));
}

bool lower_item(Lowering *l, const Item *item) {
    if (l->lanes.mask || !lies_in_order(l, item)) return false;
    const Instr *nest = item->nests[0];
    const Value *result = nest->results.items[0];
    DType t = result->type.dtype;
    Step *address = place_address(l, place_of(l, result), t);
    int rows = l->lanes.count > 1 ? l->lanes.count : 1;
    int count = item_vector_count(l->planner.machine, item, rows);
    // In place, a vector may overwrite what a later one reads, so all are made before any is
    // stored.
    int batch = nest_overwrites(l, nest) ? count : 1;
    Step **made = NEW_ARRAY(l->c, Step *, count);
    for (int i = 0; i < count; i++) {
        Maker m = {l, item_vector(l->planner.machine, item, rows, i), &(Map){0}};
        made[i] = make_block(&m, nest->blocks[0]).items[0];
        for (int at = i + 1 - batch; at >= 0 && at <= i; at++) {
            int start = item_vector(l->planner.machine, item, rows, at).start;
            emit_store(l->e, emit_offset(l->e, address, emit_int(l->e, start), t), NULL, made[at]);
        }
    }
    return true;
}
