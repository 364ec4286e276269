#include "transform/loops/additions.h"

#include "ir/nest.h"

static bool is_old_element(const Additions *s, const Value *value, const Instr *write) {
    const Instr *read = value_def(value, IR_READ), *update = write_update(write);
    if (!read || read->operands.items[0] != update->operands.items[0] ||
        uses_of(s->uses, value)->count > 1)
        return false;
    VEC_EACH (subscript, write->indices)
        if (subscript != read->indices.items[subscript_at]) return false;
    return true;
}

static bool writes_each_once(Algebra *a, const Instr *write) {
    for (const Block *block = write->parent; block != write->operands.items[0]->block;
         block = block->parent)
        if (!nest_writes_apart(a, block->owner)) return false;
    return true;
}

bool write_subtracts(const Instr *write) {
    return !write->flag && value_op(write->operands.items[1], OP_SUB);
}

// NULL unless the write adds or subtracts. `x[i] += t` is a read, a sum and an update of one
// element.
static Value *added_term(Additions *s, const Instr *write) {
    Value *value = write->operands.items[1];
    if (write->flag) return value;
    const Instr *sum = write_subtracts(write) ? value->def : value_op(value, OP_ADD);
    if (!sum || !writes_each_once(s->uses->f->algebra, write) || uses_of(s->uses, value)->count > 1)
        return NULL;
    VEC_EACH (old, sum->operands) {
        if (!is_old_element(s, old, write) || (old_at && write_subtracts(write))) continue;
        map_put(s->c, &s->adders, old->def, old);
        return sum->operands.items[!old_at];
    }
    return NULL;
}

static const Instr *only_write(const Block *block) {
    const Instr *found = NULL;
    VEC_EACH (instr, block->instrs) {
        if (!(instr->traits & HAS_WRITES)) continue;
        if (found) return NULL;
        found = instr;
    }
    if (found && found->kind == IR_NEST) return only_write(found->blocks[0]);
    return found && found->kind == IR_WRITE ? found : NULL;
}

static bool only_adds(Additions *s, const Instr *update) {
    const Instr *write = only_write(update->blocks[0]);
    Value *term = write ? added_term(s, write) : NULL;
    if (!term) return false;
    map_put(s->c, &s->terms, write, term);
    VEC_PUSH(s->c, s->writes, (Instr *)write);
    return true;
}

static const Value *trace(Additions *s, const Block *block, const Value *version,
                          const Value *first);

// The version that this one adds to, or NULL if it is made in another way.
static const Value *step_back(Additions *s, const Value *version, const Value *first) {
    const Instr *def = version->def;
    const Block *one = def->blocks[0], *other = def->blocks[1];
    int at = result_position(version);
    if (def->kind == IR_UPDATE) return only_adds(s, def) ? def->operands.items[0] : NULL;
    if (def->kind == IR_IF) {
        const Value *before = trace(s, one, one->yields.items[at], first);
        return before == trace(s, other, other->yields.items[at], first) ? before : NULL;
    }
    if (def->kind != IR_LOOP) return NULL;
    const Value *carried = one->params.items[at + 1];
    map_put(s->c, &s->versions, carried, first);
    return trace(s, one, one->yields.items[at + 1], first) == carried ? def->operands.items[at]
                                                                      : NULL;
}

// The same, back to the version that the block starts from.
static const Value *trace(Additions *s, const Block *block, const Value *version,
                          const Value *first) {
    while (version && version->def && version->block == block) {
        map_put(s->c, &s->versions, version, first);
        version = step_back(s, version, first);
    }
    return version;
}

static bool is_components(const Value *tensor) {
    return value_def(tensor, IR_NEST) && tensor->type.rank == 1 && nest_has_few_steps(tensor->def);
}

// Whether it sees a sum before the end, or works on whole tensors, which threads had better share.
static bool spoils(const void *additions, const Instr *instr) {
    const Additions *s = additions;
    VEC_EACH (result, instr->results)
        if (result->type.rank && !additions_have(s, result) && !is_components(result)) return true;
    if (instr->kind == IR_UPDATE || instr->kind == IR_LOOP || map_get(&s->adders, instr))
        return false;
    VEC_EACH (operand, instr->operands)
        if (additions_have(s, operand)) return true;
    return false;
}

bool additions_find(const Uses *uses, const Instr *loop, Additions *s) {
    *s = (Additions){.c = uses->f->algebra->c, .loop = loop, .uses = uses};
    if (!loop_runs_to_limit(loop) || loop->traits & (HAS_WRITES | HAS_EFFECTS)) return false;
    const Block *body = loop->blocks[0];
    VEC_EACH (result, loop->results) {
        const Value *first = body->params.items[result_at + 1];
        map_put(s->c, &s->versions, first, first);
        if (!result->type.rank || trace(s, body, body->yields.items[result_at + 1], first) != first)
            return false;
    }
    VEC_EACH (instr, body->instrs)
        if (instr_any(instr, spoils, s)) return false;
    return true;
}
