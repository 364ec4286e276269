// Walks the function in order with the set of values in scope, and checks each instruction's links,
// arity and types. Sizes that ought to agree may be spelled differently, so they are not compared:
// the evaluator does that with numbers.
#include "ir/verify.h"

#include "base/text.h"
#include "ir/print.h"

typedef struct {
    Compiler *c;
    const Function *f;
    const char *pass;
    Map defined, visible;
    const Instr *instr; // The one being checked, if any.
} Verifier;

static _Noreturn void reject(const Verifier *v, const char *fault) {
    const Instr *instr = v->instr;
    const char *subject = instr ? instr_kind_name(instr->kind) : "function";
    if (instr && instr->results.count)
        subject = string_format(v->c, "%s %%%d", subject, instr->results.items[0]->id);
    if (instr && instr->at.source)
        subject = string_format(v->c, "%s from %s", subject, span_place(v->c, instr->at));
    diag_internal(v->c, "after the pass '%s', the %s %s", v->pass, subject, fault);
}

static void require(const Verifier *v, bool holds, const char *fault) {
    if (!holds) reject(v, fault);
}

static bool is_scalar(const Value *value, DType t) {
    return value->type.rank == 0 && value->type.dtype == t;
}

static bool are_alike(const Value *x, const Value *y) {
    return x->type.rank == y->type.rank && x->type.dtype == y->type.dtype;
}

static void check_use(const Verifier *v, const Value *value) {
    require(v, value, "uses a null value");
    if (map_get(&v->visible, value)) return;
    reject(v, string_format(v->c, "uses %%%d (%s), which is not in scope", value->id,
                            value->name ? value->name : "unnamed"));
}

static void check_index(const Verifier *v, const Index *x) {
    require(v, x, "has a null index");
    for (int i = 0; i < x->value_count; i++) {
        check_use(v, x->values[i]);
        require(v, is_scalar(x->values[i], DT_I64), "has an index over a value that is no i64");
    }
}

// All come into scope at once, because one may be the size of another.
static void define(Verifier *v, ValueList values, const Instr *def, const Block *block) {
    VEC_EACH (value, values) {
        require(v, !map_get(&v->defined, value), "defines a value for the second time");
        require(v, value->def == def && value->block == block, "defines a value with wrong links");
        map_put(v->c, &v->defined, value, value);
        map_put(v->c, &v->visible, value, value);
    }
    VEC_EACH (value, values) {
        Type type = value->type;
        require(v, type.rank >= 0 && type.rank <= MAX_RANK, "defines a value of a wrong rank");
        for (int axis = 0; axis < type.rank; axis++) check_index(v, type.sizes[axis]);
    }
}

static void forget(Verifier *v, ValueList values) {
    VEC_EACH (value, values) map_put(v->c, &v->visible, value, NULL);
}

enum { ANY = -1 };

static bool count_fits(int count, int wanted) { return wanted == ANY || count == wanted; }

static void check_counts(const Verifier *v, int operands, int indices, int results) {
    const Instr *instr = v->instr;
    require(v, count_fits(instr->operands.count, operands), "has a wrong number of operands");
    require(v, count_fits(instr->indices.count, indices), "has a wrong number of indices");
    require(v, count_fits(instr->results.count, results), "has a wrong number of results");
}

static const Value *operand(const Verifier *v, int position) {
    require(v, position < v->instr->operands.count, "lacks an operand");
    return v->instr->operands.items[position];
}

static const Value *last_result(const Verifier *v) {
    require(v, v->instr->results.count > 0, "lacks a result");
    return VEC_LAST(v->instr->results);
}

static void check_takes(const Verifier *v, int position, DType t) {
    if (is_scalar(operand(v, position), t)) return;
    reject(v, string_format(v->c, "needs a scalar %s as operand %d", dtype_name(t), position));
}

static void check_gives(const Verifier *v, DType t, int rank) {
    Type type = last_result(v)->type;
    if (type.dtype == t && type.rank == rank) return;
    reject(v, string_format(v->c, "should give %s of rank %d", dtype_name(t), rank));
}

static void check_op(const Verifier *v, Op op) {
    int arity = op_info[op].arity;
    check_counts(v, arity, 0, 1);
    DType t = operand(v, arity - 1)->type.dtype;
    for (int i = 0; i < arity; i++) check_takes(v, i, op == OP_SELECT && i == 0 ? DT_BOOL : t);
    if (!op_accepts(op, t))
        reject(v, string_format(v->c, "applies %s to %s", op_info[op].name, dtype_name(t)));
    check_gives(v, op_info[op].gives_bool ? DT_BOOL : t, 0);
}

static void check_combine(const Verifier *v, Combine how, Type step, Type result) {
    bool is_position = combine_locates(how);
    bool compares = is_position || how == COMBINE_MIN || how == COMBINE_MAX;
    int rank = step.rank + (how == COMBINE_STACK || combine_scans(how));
    require(v, result.rank == rank && result.dtype == (is_position ? DT_I64 : step.dtype),
            "has a result that does not fit what it yields");
    if (how == COMBINE_CONCAT)
        require(v, step.rank > 0 && v->instr->indices.count == 2, "joins pieces without rows");
    if (combine_collects(how)) return;
    require(v, step.rank == 0, "reduces tensors");
    require(v, op_accepts(compares ? OP_MIN : OP_ADD, step.dtype), "reduces a wrong type");
}

static void check_nest(const Verifier *v, const Instr *nest) {
    const Block *body = nest->blocks[0];
    check_counts(v, 0, ANY, body->yields.count);
    require(v, nest->indices.count == 1 || nest->indices.count == 2, "needs one extent");
    require(v, body->params.count == 1 && is_scalar(nest_axis(nest), DT_I64), "needs one axis");
    require(v, nest->combines.count == body->yields.count, "needs one combine for each yield");
    for (int i = 0; i < body->yields.count; i++)
        check_combine(v, nest->combines.items[i], body->yields.items[i]->type,
                      nest->results.items[i]->type);
}

// Requires that `values` from `first` on pair up with the instruction's results.
static void check_like_results(const Verifier *v, ValueList values, int first, const char *fault) {
    ValueList results = v->instr->results;
    require(v, values.count == first + results.count, fault);
    for (int i = 0; i < results.count; i++)
        require(v, are_alike(values.items[first + i], results.items[i]), fault);
}

static void check_if(const Verifier *v, const Instr *branch) {
    check_counts(v, 1, 0, ANY);
    check_takes(v, 0, DT_BOOL);
    for (int side = 0; side < 2; side++) {
        require(v, branch->blocks[side]->params.count == 0, "has a block with parameters");
        check_like_results(v, branch->blocks[side]->yields, 0, "yields what is not its result");
    }
}

static void check_loop(const Verifier *v, const Instr *loop) {
    const Block *body = loop->blocks[0];
    require(v, loop->indices.count <= 1, "has several limits");
    check_like_results(v, loop->operands, 0, "starts from values that are unlike its results");
    check_like_results(v, body->params, 1, "carries values that are unlike its results");
    check_like_results(v, body->yields, 1, "yields values that are unlike its results");
    require(v, is_scalar(nest_axis(loop), DT_I64), "has no step number");
    require(v, is_scalar(body->yields.items[0], DT_BOOL), "does not say whether to go on");
}

static void check_update(const Verifier *v, const Instr *update) {
    check_counts(v, 1, 0, 1);
    check_like_results(v, update->operands, 0, "changes the type of its base");
    check_like_results(v, update->blocks[0]->params, 0, "needs one parameter like its base");
    require(v, update->blocks[0]->yields.count == 0, "yields something");
}

static bool is_update_target(const Value *value) {
    return !value->def && value->block->owner && value->block->owner->kind == IR_UPDATE;
}

static void check_write(const Verifier *v) {
    const Value *target = operand(v, 0);
    check_counts(v, 2, target->type.rank, 0);
    require(v, is_update_target(target), "does not write to the parameter of an update");
    check_takes(v, 1, target->type.dtype);
}

static void check_add_to(const Verifier *v) {
    const Value *tally = operand(v, 0);
    bool is_whole = !v->instr->indices.count;
    check_counts(v, 2, is_whole ? 0 : tally->type.rank, 0);
    require(v, value_def(tally, IR_TALLY), "does not add to a tally");
    if (is_whole)
        require(v, are_alike(operand(v, 1), tally), "adds what is unlike its tally");
    else
        check_takes(v, 1, tally->type.dtype);
}

static void check_signature(const Verifier *v, const Instr *instr) {
    switch (instr->kind) {
    case IR_CONST:
        check_counts(v, 0, 0, 1);
        check_gives(v, last_result(v)->type.dtype, 0);
        break;
    case IR_TABLE: check_counts(v, 0, 0, 1); break;
    case IR_BLANK: check_counts(v, 0, ANY, 1); break;
    case IR_INDEX:
    case IR_NONNEG:
    case IR_FIXED:
        check_counts(v, 0, 1, 1);
        check_gives(v, instr->kind == IR_INDEX ? DT_I64 : DT_BOOL, 0);
        break;
    case IR_OP: check_op(v, instr->op); break;
    case IR_CAST:
        check_counts(v, 1, 0, 1);
        check_takes(v, 0, operand(v, 0)->type.dtype);
        check_gives(v, last_result(v)->type.dtype, 0);
        break;
    case IR_NARROW:
        check_counts(v, 1, 0, 1);
        check_takes(v, 0, DT_F32);
        check_gives(v, last_result(v)->type.dtype == DT_BF16 ? DT_BF16 : DT_F16, 0);
        break;
    case IR_READ:
        check_counts(v, 1, operand(v, 0)->type.rank, 1);
        check_gives(v, operand(v, 0)->type.dtype, 0);
        break;
    case IR_NEST: check_nest(v, instr); break;
    case IR_UPDATE: check_update(v, instr); break;
    case IR_WRITE: check_write(v); break;
    case IR_PREFETCH: check_counts(v, 1, operand(v, 0)->type.rank, 0); break;
    case IR_IF: check_if(v, instr); break;
    case IR_LOOP: check_loop(v, instr); break;
    case IR_ARGSORT:
        check_counts(v, 1, instr->indices.count > 0, 1);
        require(v, operand(v, 0)->type.rank > 0, "sorts a scalar");
        check_gives(v, DT_I64, operand(v, 0)->type.rank);
        break;
    case IR_SORT:
        check_counts(v, 1, 2, 1);
        require(v, !dtype_is_half(operand(v, 0)->type.dtype), "sorts half floats");
        check_gives(v, operand(v, 0)->type.dtype, 1);
        break;
    case IR_SORTED:
        check_counts(v, 2, 0, 1);
        check_gives(v, operand(v, 1)->type.dtype, 1);
        break;
    case IR_GPU_INDEX:
        check_counts(v, ANY, 0, 1);
        check_gives(v, DT_I64, 0);
        break;
    case IR_TRANSFER:
        check_counts(v, ANY, 0, 1);
        check_gives(v, operand(v, 0)->type.dtype, operand(v, 0)->type.rank);
        break;
    case IR_CHECK:
    case IR_PRINT:
    case IR_FORMAT:
        check_counts(v, ANY, 0, instr->kind == IR_FORMAT);
        require(v, instr->text, "has no template");
        if (instr->kind == IR_CHECK) check_takes(v, 0, DT_BOOL);
        if (instr->kind == IR_FORMAT) check_gives(v, DT_STR, 0);
        break;
    case IR_SAME_TEXT:
    case IR_EXISTS:
        check_counts(v, instr->kind == IR_EXISTS ? 1 : 2, 0, 1);
        for (int i = 0; i < instr->operands.count; i++) check_takes(v, i, DT_STR);
        check_gives(v, DT_BOOL, 0);
        break;
    case IR_LOAD:
        check_counts(v, 1, 0, last_result(v)->type.rank + 1);
        check_takes(v, 0, DT_STR);
        break;
    case IR_PHILOX:
        check_counts(v, 2, 1, 1);
        for (int i = 0; i < 2; i++) check_takes(v, i, DT_U64);
        check_gives(v, DT_U32, 0);
        break;
    case IR_CALL: require(v, instr->text, "has no name"); break;
    case IR_MARK:
    case IR_TOTAL: check_like_results(v, instr->operands, 0, "is unlike its operand"); break;
    case IR_DERIVE:
    case IR_RULE:
        require(v, instr->operands.count >= instr->results.count, "lacks an operand");
        break;
    case IR_TALLY: check_counts(v, 0, 0, 1); break;
    case IR_ADD_TO: check_add_to(v); break;
    case IR_SAVE:
        check_counts(v, ANY, 0, 0);
        require(v, instr->operands.count % 2 == 1, "has a key without a tensor");
        check_takes(v, 0, DT_STR);
        for (int i = 1; i < instr->operands.count; i += 2) check_takes(v, i, DT_STR);
        break;
    }
}

static int block_count(InstrKind kind) {
    if (kind == IR_IF || kind == IR_RULE) return 2;
    return kind == IR_NEST || kind == IR_UPDATE || kind == IR_LOOP;
}

static void check_block(Verifier *v, const Block *block, const Instr *owner);

static void check_instr(Verifier *v, const Instr *instr, const Block *parent) {
    v->instr = instr;
    require(v, instr->parent == parent, "has a wrong parent");
    VEC_EACH (used, instr->operands) check_use(v, used);
    VEC_EACH (index, instr->indices) check_index(v, index);
    for (int i = 0; i < COUNT_OF(instr->blocks); i++) {
        require(v, !!instr->blocks[i] == (i < block_count(instr->kind)), "has wrong blocks");
        if (instr->blocks[i]) check_block(v, instr->blocks[i], instr);
    }
    define(v, instr->results, instr, parent);
    check_signature(v, instr);
    const char *fault = v->f->is_placed ? placement_fault(v->f, instr) : NULL;
    if (fault) reject(v, fault);
}

static void check_block(Verifier *v, const Block *block, const Instr *owner) {
    const Block *parent = owner ? owner->parent : NULL;
    require(v, block->owner == owner && block->parent == parent, "has a block with wrong links");
    require(v, !parent || block->depth == parent->depth + 1, "has a block of a wrong depth");
    define(v, block->params, NULL, block);
    VEC_EACH (instr, block->instrs) check_instr(v, instr, block);
    v->instr = owner;
    VEC_EACH (value, block->yields) check_use(v, value);
    VEC_EACH (instr, block->instrs) forget(v, instr->results);
    forget(v, block->params);
}

void ir_verify(const Function *f, const char *pass) {
    Verifier v = {.c = f->algebra->c, .f = f, .pass = pass};
    check_block(&v, f->body, NULL);
    VEC_EACH (value, f->writable)
        require(&v, !value->def && value->block == f->body, "may write what is not a parameter");
}
