// Decides where a new instruction goes, and whether an equal one is there already.
#include "ir/build_internal.h"

#include "ir/nest.h"

#include <string.h>

Instr *build_instr(Builder *b, InstrKind kind) {
    Instr *instr = NEW(b->c, Instr);
    instr->kind = kind;
    instr->at = b->at;
    instr->placement = b->placement;
    return instr;
}

Value *build_value(Builder *b, Type type, Block *block) {
    Value *value = NEW(b->c, Value);
    *value = (Value){.id = b->algebra->value_count++, .type = type, .block = block};
    return value;
}

Value *build_result(Builder *b, Instr *instr, Type type) {
    Value *result = build_value(b, type, b->block);
    result->def = instr;
    if (type.rank) result->placement = instr->placement;
    VEC_PUSH(b->c, instr->results, result);
    return result;
}

typedef struct {
    const Instr *instr;
    int limit, depth;
} Deepest;

static void note_depth(void *data, Value *used) {
    Deepest *deepest = data;
    int depth = used->block->depth;
    if (depth > deepest->depth && depth <= deepest->limit && used->def != deepest->instr)
        deepest->depth = depth;
}

static bool runs_at_least_once(Builder *b, const Instr *owner) {
    if (owner->kind == IR_UPDATE || !owner->indices.count) return true;
    const Index *last = index_offset(b->algebra, owner->indices.items[0], -1);
    return index_nonnegative_given(b->algebra, last, owner->blocks[0]->parent->facts);
}

static bool is_bookkeeping(const Instr *instr) {
    return instr->kind == IR_CONST || instr->kind == IR_TABLE || instr->kind == IR_INDEX ||
           instr->kind == IR_NONNEG || instr->kind == IR_FIXED || instr->kind == IR_GPU_INDEX;
}

// Conditions leave branches, so that `a and b` over indices becomes one plain condition, and
// `else if` a choice among choices.
static bool costs_nothing(const Instr *instr) {
    if (instr->kind == IR_OP)
        return VEC_LAST(instr->operands)->type.dtype == DT_BOOL ||
               value_chooses_position(instr->results.items[0]);
    return is_bookkeeping(instr);
}

static bool may_leave(Builder *b, const Instr *instr, const Block *block) {
    const Instr *owner = block->owner;
    if (owner->kind == IR_IF || owner->kind == IR_RULE) return costs_nothing(instr);
    if (b->keeps_kernels && instr_is_gpu_kernel(owner)) return is_bookkeeping(instr);
    if (!instr->traits) return true;
    if (instr->traits & (HAS_WRITES | HAS_EFFECTS)) return false;
    // An earlier check may be what makes it safe, and an earlier print must still happen.
    bool is_plain_check = instr->kind == IR_CHECK && !(instr->traits & MAY_MISBEHAVE);
    if (block->traits & (is_plain_check ? HAS_EFFECTS : MAY_FAIL | HAS_EFFECTS)) return false;
    return runs_at_least_once(b, owner);
}

static void set_parent(Instr *instr, Block *parent) {
    bool moves = instr->blocks[0] && instr->blocks[0]->depth != parent->depth + 1;
    instr->parent = parent;
    VEC_EACH (result, instr->results) result->block = parent;
    for (int i = 0; moves && i < COUNT_OF(instr->blocks) && instr->blocks[i]; i++) {
        Block *block = instr->blocks[i];
        block->parent = parent;
        block->depth = parent->depth + 1;
        VEC_EACH (inner, block->instrs) set_parent(inner, block);
    }
}

static void append(Builder *b, Block *block, Instr *instr) {
    set_parent(instr, block);
    VEC_PUSH(b->c, block->instrs, instr);
    block->traits |= instr->traits;
}

void build_place_here(Builder *b, Instr *instr) { append(b, b->block, instr); }

void build_place(Builder *b, Instr *instr) {
    Block *block = b->block;
    if (block->depth) {
        Deepest deepest = {.instr = instr, .limit = block->depth};
        instr_visit_uses(instr, note_depth, &deepest);
        while (block->depth > deepest.depth && may_leave(b, instr, block)) block = block->parent;
    }
    append(b, block, instr);
}

typedef struct {
    const Instr *instr;
    DType dtype;
} Probe;

// A check is known by its condition alone: once that has held, no message is needed.
static int compared_operands(const Instr *instr) {
    return instr->kind == IR_CHECK ? 1 : instr->operands.count;
}

static bool same_instr(const void *item, const void *data) {
    const Probe *probe = data;
    const Instr *x = item, *y = probe->instr;
    if (x->kind != y->kind || x->op != y->op || x->constant.i != y->constant.i) return false;
    if (x->results.count && x->results.items[0]->type.dtype != probe->dtype) return false;
    if (compared_operands(x) != compared_operands(y) || x->indices.count != y->indices.count)
        return false;
    for (int i = 0; i < compared_operands(x); i++)
        if (x->operands.items[i] != y->operands.items[i]) return false;
    for (int i = 0; i < x->indices.count; i++)
        if (x->indices.items[i] != y->indices.items[i]) return false;
    if (x->kind == IR_ARGSORT || x->kind == IR_SORT || x->kind == IR_SORTED)
        return x->flag == y->flag;
    return x->kind == IR_CHECK || !x->text || !strcmp(x->text, y->text);
}

static uint64_t hash_instr(const Instr *instr) {
    uint64_t hash = hash_mix(instr->kind | instr->op << 8, (uint64_t)instr->constant.i);
    for (int i = 0; i < compared_operands(instr); i++)
        hash = hash_mix(hash, (uintptr_t)instr->operands.items[i]);
    VEC_EACH (index, instr->indices) hash = hash_mix(hash, (uintptr_t)index);
    bool is_string = instr->kind == IR_CONST && instr->text;
    return is_string ? hash_mix(hash, hash_bytes(instr->text, strlen(instr->text))) : hash;
}

static bool reads_in_range(Algebra *a, const Instr *read) {
    const Index *const *sizes = read->operands.items[0]->type.sizes;
    for (int axis = 0; axis < read->indices.count; axis++) {
        const Index *at = read->indices.items[axis];
        const Value *var = index_as_var(at);
        const Index *last = index_offset(a, sizes[axis], -1);
        if (var && var->high == last && var->low && index_is(var->low, 0)) continue;
        if (!index_nonnegative(a, at) || !index_nonnegative(a, index_sub(a, last, at)))
            return false;
    }
    return true;
}

Instr *build_shared(Builder *b, Instr probe, const Type *type) {
    uint64_t hash = hash_instr(&probe);
    Probe key = {&probe, type ? type->dtype : DT_BOOL};
    for (const Block *block = b->block; block; block = block->parent) {
        Instr *found = map_find(&block->known, hash, same_instr, &key);
        if (found) return found;
    }
    Instr *instr = compiler_copy(b->c, &probe, sizeof probe);
    instr->at = b->at;
    instr->placement = b->placement;
    instr->operands = ir_values(b->c, probe.operands.items, probe.operands.count);
    instr->indices = (IndexList){0};
    VEC_EACH (index, probe.indices) VEC_PUSH(b->c, instr->indices, index);
    if (instr->kind == IR_READ && !reads_in_range(b->algebra, instr))
        instr->traits |= MAY_MISBEHAVE;
    if (type) build_result(b, instr, *type);
    build_place(b, instr);
    map_add(b->c, &instr->parent->known, hash, instr);
    return instr;
}
