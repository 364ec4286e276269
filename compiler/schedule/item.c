// Recognises an item, and works out what is known of each of its elements.
#include "schedule/item.h"

#include "ir/nest.h"

#include <stdlib.h>

enum { FARTHEST = 1 << 20 };

typedef struct {
    Algebra *algebra;
    Item *item;
    int element; // The one that is being put in for the axes.
} Finder;

static const Scalar *table_of(const Item *item, const Value *value) {
    return map_get(&item->tables, value);
}

static Scalar *new_table(Finder *f, const Value *value) {
    Scalar *table = NEW_ARRAY(f->algebra->c, Scalar, f->item->elements);
    map_put(f->algebra->c, &f->item->tables, value, table);
    return table;
}

static const Index *known_number(void *finder, Value *value) {
    const Finder *f = finder;
    const Scalar *table = table_of(f->item, value);
    return table ? index_const(f->algebra, table[f->element].i) : NULL;
}

static const Index *index_at(Finder *f, const Index *x, int element) {
    f->element = element;
    return index_rewrite(f->algebra, x, known_number, f);
}

static bool tabulate_index(Finder *f, const Instr *instr) {
    const Index *x = instr->indices.items[0];
    for (int i = 0; i < x->value_count; i++)
        if (!table_of(f->item, x->values[i])) return false;
    Scalar *table = new_table(f, instr->results.items[0]);
    for (int element = 0; element < f->item->elements; element++) {
        const Index *number = index_at(f, x, element);
        if (!index_is_const(number)) return false;
        table[element].i = instr->kind == IR_NONNEG ? number->constant >= 0 : number->constant;
    }
    return true;
}

// Only what is exact, so that no result depends on whether it was worked out here.
static void tabulate_operation(Finder *f, const Instr *instr) {
    const Value *result = instr->results.items[0];
    if (dtype_is_float(VEC_LAST(instr->operands)->type.dtype)) return;
    Scalar operands[3];
    VEC_EACH (operand, instr->operands)
        if (!table_of(f->item, operand) && !value_constant(operand, &operands[operand_at])) return;
    Scalar *table = new_table(f, result);
    for (int element = 0; element < f->item->elements; element++) {
        VEC_EACH (operand, instr->operands)
            if (table_of(f->item, operand))
                operands[operand_at] = table_of(f->item, operand)[element];
        table[element] = instr_evaluate(instr, operands);
    }
}

// As the positions in `x[:, [2, 1, 0]]` are.
static void tabulate_constants(Finder *f, const Instr *read, const ItemRead *at) {
    const Instr *constants = value_def(read->operands.items[0], IR_TABLE);
    if (!constants || !index_is_const(at->first) || read->traits & MAY_MISBEHAVE) return;
    const Value *result = read->results.items[0];
    Scalar *table = new_table(f, result);
    for (int element = 0; element < f->item->elements; element++)
        table[element] = td_element_load(result->type.dtype, constants->data,
                                         at->first->constant + at->offsets[element]);
}

static bool locate_read(Finder *f, const Instr *read) {
    Algebra *a = f->algebra;
    const Index *position = access_position(a, read);
    ItemRead *at = NEW(a->c, ItemRead);
    at->first = index_at(f, position, 0);
    if (index_inside(at->first, f->item->nests[0])) return false;
    for (int element = 1; element < f->item->elements; element++) {
        const Index *offset = index_sub(a, index_at(f, position, element), at->first);
        if (!index_is_const(offset) || offset->constant < -FARTHEST || offset->constant > FARTHEST)
            return false;
        at->offsets[element] = (int)offset->constant;
    }
    map_put(a->c, &f->item->reads, read, at);
    tabulate_constants(f, read, at);
    return true;
}

static bool add_condition(Compiler *c, const Item *item, const Value *x, ItemCondition *all) {
    const Scalar *table = table_of(item, x);
    if (table) {
        for (int element = 0; element < item->elements; element++)
            all->holds.has[element] &= table[element].i != 0;
        return true;
    }
    if (!instr_contains(item->nests[0], x->block)) {
        VEC_PUSH(c, all->outer, (Value *)x);
        return true;
    }
    return value_op(x, OP_AND) && add_condition(c, item, x->def->operands.items[0], all) &&
           add_condition(c, item, x->def->operands.items[1], all);
}

ItemCondition item_condition(Compiler *c, const Item *item, const Value *condition) {
    ItemCondition all = {0};
    for (int element = 0; element < item->elements; element++) all.holds.has[element] = true;
    add_condition(c, item, condition, &all);
    return all;
}

static bool survey_block(Finder *f, const Block *block);

static bool survey(Finder *f, const Instr *instr) {
    switch (instr->kind) {
    case IR_NEST: return survey_block(f, instr->blocks[0]);
    case IR_IF:
        return add_condition(f->algebra->c, f->item, instr->operands.items[0],
                             &(ItemCondition){0}) &&
               survey_block(f, instr->blocks[0]) && survey_block(f, instr->blocks[1]);
    case IR_INDEX:
    case IR_NONNEG: return tabulate_index(f, instr);
    case IR_READ: return locate_read(f, instr);
    case IR_OP:
    case IR_CAST:
        tabulate_operation(f, instr);
        return !instr_is_long(instr); // One vector at a time, it would wait for itself.
    case IR_NARROW:
    case IR_CONST: return true;
    default: return false;
    }
}

static bool survey_block(Finder *f, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (!survey(f, instr)) return false;
        VEC_EACH (result, instr->results) {
            int bytes = dtype_bytes(result->type.dtype);
            if (result->type.dtype == DT_STR) return false;
            if (!table_of(f->item, result) && bytes > f->item->lane_bytes)
                f->item->lane_bytes = bytes;
        }
    }
    return true;
}

static bool find_nests(const Instr *nest, Item *item) {
    *item = (Item){.elements = 1};
    for (;; nest = nest_inner(nest)) {
        if (!nest || !nest_is(nest, COMBINE_STACK) || nest->join_axis) return false;
        const Index *extent = nest_extent(nest);
        if (!index_is_const(extent) || extent->constant > LARGEST_ITEM / item->elements)
            return false;
        item->nests[item->count++] = nest;
        item->elements *= (int)extent->constant;
        if (!item->elements) return false;
        if (nest->results.items[0]->type.rank == 1) break;
    }
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (!instr_is_light(instr)) return false;
    return item->elements > 1;
}

static const Item *recognise(Algebra *a, const Instr *nest) {
    enum { LARGEST = 60 };
    Item item;
    if (nest->traits & ~MAY_MISBEHAVE || !find_nests(nest, &item) || instr_size(nest) > LARGEST)
        return NULL;
    Finder f = {.algebra = a, .item = &item};
    for (int i = item.count - 1, inside = 1; i >= 0; i--) {
        int extent = (int)nest_extent(item.nests[i])->constant;
        Scalar *table = new_table(&f, nest_axis(item.nests[i]));
        for (int element = 0; element < item.elements; element++)
            table[element].i = element / inside % extent;
        inside *= extent;
    }
    if (!survey_block(&f, nest->blocks[0])) return NULL;
    // Wide values take two registers if the result is narrower.
    int stored = dtype_bytes(nest->results.items[0]->type.dtype);
    if (item.lane_bytes < stored) item.lane_bytes = stored;
    if (item.lane_bytes == 8 && stored < 8) item.lane_bytes = 4;
    return compiler_copy(a->c, &item, sizeof item);
}

const Item *item_find(Planner *planner, const Instr *nest) {
    const Item *item = map_get(&planner->items, nest);
    if (!item) item = recognise(planner->algebra, nest);
    if (item) map_put(planner->algebra->c, &planner->items, nest, item);
    return item;
}
