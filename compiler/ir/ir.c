// Questions about the tensor IR.
#include "ir/ir.h"

#include <math.h>

bool block_contains(const Block *outer, const Block *inner) {
    while (inner && inner->depth > outer->depth) inner = inner->parent;
    return inner == outer;
}

int result_position(const Value *value) {
    int position = 0;
    while (value->def->results.items[position] != value) position++;
    return position;
}

bool fork_find(const Value *x, Fork *found) {
    const Instr *def = x->def;
    if (value_op(x, OP_SELECT)) {
        *found = (Fork){def->operands.items[0], {def->operands.items[1], def->operands.items[2]}};
        return true;
    }
    if (!value_def(x, IR_IF)) return false;
    int at = result_position(x);
    *found = (Fork){def->operands.items[0],
                    {def->blocks[0]->yields.items[at], def->blocks[1]->yields.items[at]}};
    return true;
}

bool value_constant(const Value *value, Scalar *out) {
    if (!value->def || value->def->kind != IR_CONST || value->type.dtype == DT_STR) return false;
    *out = value->def->constant;
    return true;
}

bool value_is_float_zero(const Value *x) {
    Scalar known;
    return value_constant(x, &known) && dtype_is_float(x->type.dtype) && known.f == 0;
}

static Scalar largest(DType t) {
    if (t == DT_BOOL) return (Scalar){.i = 1};
    return td_element_convert((Scalar){.f = INFINITY}, DT_F64, t);
}

static Scalar smallest(DType t) {
    if (t == DT_BOOL) return (Scalar){.i = 0};
    return td_element_convert((Scalar){.f = -INFINITY}, DT_F64, t);
}

Scalar combine_identity(Combine how, DType t) {
    if (how == COMBINE_MIN || how == COMBINE_ARGMIN) return largest(t);
    if (how == COMBINE_MAX || how == COMBINE_ARGMAX) return smallest(t);
    return td_element_convert((Scalar){.i = how == COMBINE_PROD || how == COMBINE_CUMPROD}, DT_I64,
                              t);
}

typedef void (*Visit)(void *data, Value *used);

static void visit_index(const Index *x, Visit visit, void *data) {
    for (int i = 0; i < x->value_count; i++) visit(data, x->values[i]);
}

static void visit_sizes(ValueList values, Visit visit, void *data) {
    VEC_EACH (value, values)
        for (int axis = 0; axis < value->type.rank; axis++)
            visit_index(value->type.sizes[axis], visit, data);
}

void instr_visit_uses(const Instr *instr, Visit visit, void *data) {
    VEC_EACH (operand, instr->operands) visit(data, operand);
    VEC_EACH (index, instr->indices) visit_index(index, visit, data);
    visit_sizes(instr->operands, visit, data);
    visit_sizes(instr->results, visit, data);
    for (int i = 0; i < COUNT_OF(instr->blocks) && instr->blocks[i]; i++) {
        VEC_EACH (inner, instr->blocks[i]->instrs) instr_visit_uses(inner, visit, data);
        VEC_EACH (yield, instr->blocks[i]->yields) visit(data, yield);
    }
}

bool instr_contains(const Instr *instr, const Block *block) {
    for (; block; block = block->parent)
        if (block->owner == instr) return true;
    return false;
}

typedef struct {
    Compiler *c;
    const Instr *instr;
    Map seen;
    ValueList values;
} FreeValues;

static void note_if_free(void *data, Value *used) {
    FreeValues *found = data;
    if (used->def == found->instr || instr_contains(found->instr, used->block)) return;
    if (map_get(&found->seen, used)) return;
    map_put(found->c, &found->seen, used, used);
    VEC_PUSH(found->c, found->values, used);
}

ValueList instr_free_values(Compiler *c, const Instr *instr) {
    FreeValues found = {.c = c, .instr = instr};
    instr_visit_uses(instr, note_if_free, &found);
    return found.values;
}

int instr_size(const Instr *instr) {
    int size = 1;
    for (int i = 0; i < COUNT_OF(instr->blocks) && instr->blocks[i]; i++)
        VEC_EACH (inner, instr->blocks[i]->instrs) size += instr_size(inner);
    return size;
}

Op combine_op(Combine how) {
    switch (how) {
    case COMBINE_PROD:
    case COMBINE_CUMPROD: return OP_MUL;
    case COMBINE_MIN:
    case COMBINE_ARGMIN: return OP_MIN;
    case COMBINE_MAX:
    case COMBINE_ARGMAX: return OP_MAX;
    default: return OP_ADD;
    }
}

bool function_borrows(const Function *f, const Value *value) {
    VEC_EACH (param, f->writable)
        if (param == value) return false;
    return !value->def && value->block == f->body;
}

Scalar instr_evaluate(const Instr *instr, const Scalar *operands) {
    DType t = VEC_LAST(instr->operands)->type.dtype;
    return instr->kind == IR_OP
               ? op_evaluate(instr->op, t, operands)
               : td_element_convert(operands[0], t, instr->results.items[0]->type.dtype);
}
