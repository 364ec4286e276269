#include "transform/pairs/common.h"

#include "ir/nest.h"

enum { FEWEST_CYCLES_SAVED = 10, MOST_KEPT = 4, MOST_INSTRUCTIONS = 300 };

static bool is_kept(const Common *common, const Value *value) {
    VEC_EACH (kept, common->kept)
        if (kept == value) return true;
    return false;
}

static bool varies(const Common *common, const Value *value) {
    return value->def && instr_contains(common->pairs.inner, value->block);
}

// What it takes to compute the value, beyond what has been counted and what is kept.
static double cycles_of(const Common *common, const Value *value, Map *counted) {
    Compiler *c = common->pairs.algebra->c;
    value = pairs_apart(&common->pairs, value);
    if (!varies(common, value) || map_get(counted, value->def)) return 0;
    map_put(c, counted, value->def, value);
    if (is_kept(common, value)) return 2; // A store and a load.
    double cycles = instr_cycles(value->def);
    ValueList used = instr_free_values(c, value->def);
    VEC_EACH (operand, used) cycles += cycles_of(common, operand, counted);
    return cycles;
}

static double step_cycles(const Common *common) {
    Map counted = {0};
    double cycles = 0;
    VEC_EACH (term, common->pairs.inner->blocks[0]->yields)
        cycles += 1 + cycles_of(common, term, &counted);
    return cycles;
}

static bool is_worth_keeping(Common *common, const Value *value, bool zeros_matter) {
    Likeness likeness = pairs_likeness(&common->pairs, value);
    // The components of a force are better made again from the one weight that they share.
    if (likeness == NEGATED && (zeros_matter || value_op(value, OP_MUL))) return false;
    return likeness && !value_def(value, IR_CAST) && dtype_bytes(value->type.dtype) >= 4 &&
           cycles_of(&(Common){.pairs = common->pairs}, value, &(Map){0}) >= FEWEST_CYCLES_SAVED;
}

// Whether the sign of a zero in that operand can change more than the sign of a zero result.
static bool shows_zeros(const Instr *user, const Value *operand) {
    if (user->kind != IR_OP) return true;
    if (user->op == OP_DIV) return operand == user->operands.items[1];
    return user->op != OP_ADD && user->op != OP_SUB && user->op != OP_MUL && user->op != OP_FMA &&
           user->op != OP_NEG && user->op != OP_SELECT;
}

// Works back from a term to what is kept. Fails if it needs more than scalars of the two nests.
static bool trace(Common *common, const Value *value, bool zeros_matter, Map *traced) {
    Compiler *c = common->pairs.algebra->c;
    value = pairs_apart(&common->pairs, value);
    if (!value->def || !instr_contains(common->pairs.outer, value->block)) return true;
    if (!instr_is_light(value->def)) return false;
    if (map_get(&traced[zeros_matter], value)) return true;
    map_put(c, &traced[zeros_matter], value, value);
    if (is_kept(common, value))
        return !zeros_matter || pairs_likeness(&common->pairs, value) == SAME;
    if (varies(common, value) && is_worth_keeping(common, value, zeros_matter)) {
        VEC_PUSH(c, common->kept, (Value *)value);
        return true;
    }
    ValueList used = instr_free_values(c, value->def);
    VEC_EACH (operand, used)
        if (!trace(common, operand, zeros_matter || shows_zeros(value->def, operand), traced))
            return false;
    return true;
}

static bool sums_pairs(const Instr *inner) {
    const Instr *outer = inner->parent->owner;
    return inner->kind == IR_NEST && outer && outer->kind == IR_NEST &&
           nest_extent(outer) == nest_extent(inner) && inner->results.count &&
           nest_all(inner, combine_sums) && !(outer->traits & ~MAY_MISBEHAVE) &&
           outermost_nest(inner) == outer && !instr_on_gpu(outer) &&
           instr_size(inner) <= MOST_INSTRUCTIONS;
}

bool find_common(Algebra *a, const Instr *inner, Common *common) {
    if (!sums_pairs(inner)) return false;
    *common = (Common){.pairs = {a, inner->parent->owner, inner}};
    double whole = step_cycles(common);
    Map traced[2] = {0};
    VEC_EACH (term, inner->blocks[0]->yields)
        if (term->type.dtype != inner->results.items[0]->type.dtype ||
            !trace(common, term, false, traced))
            return false;
    double saved = whole - step_cycles(common);
    return common->kept.count <= MOST_KEPT && saved >= FEWEST_CYCLES_SAVED && saved >= whole / 4;
}
