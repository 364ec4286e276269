// In `if a[i] == b[j] { t[i, j] = ... } else { t[i, j] = ... }`, where the next step reads that
// element, the branch chooses only a number here, and one assignment follows. `carry recurrences`
// can then keep it in a register.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"

typedef struct {
    const Uses *uses;
    const Instr *branch, *write; // One of the writes.
    const Value *base;
    int position;  // Of the tensor among the branch's results.
    Map members;   // The updates, and the inner branches, that make it; by instruction.
    bool may_keep; // Some side leaves the tensor as it is.
    Value *old;    // The element that it then keeps.
} Joining;

static bool sets_element(Joining *j, const Instr *update) {
    InstrList body = update->blocks[0]->instrs;
    const Instr *write = body.count == 1 ? body.items[0] : NULL;
    if (!write || write->kind != IR_WRITE || write->flag || update->operands.items[0] != j->base)
        return false;
    if (!j->write) j->write = write;
    VEC_EACH (subscript, write->indices)
        if (subscript != j->write->indices.items[subscript_at] ||
            index_inside(subscript, j->branch))
            return false;
    return true;
}

static bool follow_sides(Joining *j, const Value *result);

static bool follow(Joining *j, const Value *version) {
    j->may_keep |= version == j->base;
    if (version == j->base) return true;
    if (!version->def || !instr_contains(j->branch, version->block) ||
        uses_of(j->uses, version)->count != 1)
        return false;
    map_put(j->uses->f->algebra->c, &j->members, version->def, version);
    return value_def(version, IR_UPDATE) ? sets_element(j, version->def)
                                         : value_def(version, IR_IF) && follow_sides(j, version);
}

static bool follow_sides(Joining *j, const Value *result) {
    for (int side = 0; side < 2; side++)
        if (!follow(j, result->def->blocks[side]->yields.items[result_position(result)]))
            return false;
    return true;
}

static bool reads_last_element(const void *joining, const Instr *read) {
    const Joining *j = joining;
    Algebra *a = j->uses->f->algebra;
    Value *axis = nest_axis(j->branch->parent->owner);
    if (read->kind != IR_READ || read->operands.items[0] != j->base) return false;
    const Index *place = access_position(a, j->write);
    const Index *last = index_substitute(a, place, axis, index_offset(a, index_var(a, axis), -1));
    return last != place && last == access_position(a, read);
}

static bool tests_data(const void *compiler, const Instr *branch) {
    return branch->kind == IR_IF && branch_tests_data((Compiler *)compiler, branch);
}

static bool find_joining(const Uses *uses, const Instr *branch, Joining *j) {
    const Instr *loop = branch->parent->owner;
    if (branch->kind != IR_IF || !loop || loop->kind != IR_LOOP || loop_resizes_any(loop) ||
        !instr_any(branch, tests_data, uses->f->algebra->c) ||
        is_guarded_loop(uses->f->algebra, loop)) // It is quicker to skip the idle steps.
        return false;
    VEC_EACH (next, loop->blocks[0]->yields) {
        if (next->def != branch || !next->type.rank) continue;
        *j = (Joining){.uses = uses,
                       .branch = branch,
                       .base = loop->blocks[0]->params.items[next_at],
                       .position = result_position(next)};
        if (follow_sides(j, next) && j->write && instr_any(loop, reads_last_element, j) &&
            (!j->may_keep || access_is_in_range(uses->f->algebra, j->write, branch->parent)))
            return true;
    }
    return false;
}

// The result at `position` is bound to an element.
static void copy_branch(Rewriter *r, const Instr *old, int position) {
    Joining *j = r->pass;
    Instr *branch = ir_begin_if(&r->b, rewrite_value(r, old->operands.items[0]));
    ValueList sides[2];
    for (int side = 0; side < 2; side++) {
        r->b.block = branch->blocks[side];
        rewrite_block(r, old->blocks[side]);
        sides[side] = rewrite_values(r, old->blocks[side]->yields);
        if (old->blocks[side]->yields.items[position] == j->base)
            sides[side].items[position] = j->old;
    }
    rewrite_bind_all(r, old->results, ir_end_if(&r->b, branch, sides[0], sides[1]));
}

static bool choose_element(Rewriter *r, const Instr *instr) {
    const Value *version = map_get(&((Joining *)r->pass)->members, instr);
    if (!version) return false;
    if (instr->kind == IR_IF)
        copy_branch(r, instr, result_position(version));
    else
        rewrite_bind(r, version,
                     rewrite_value(r, instr->blocks[0]->instrs.items[0]->operands.items[1]));
    return true;
}

static void join(Rewriter *r, const Instr *branch) {
    Joining j;
    find_joining(r->pass, branch, &j);
    Value *base = rewrite_value(r, j.base);
    IndexList at = rewrite_indices(r, j.write->indices);
    if (j.may_keep) j.old = ir_read(&r->b, base, at.items);
    Rewriter inside = rewrite_with(r, choose_element, &j);
    copy_branch(&inside, branch, j.position);
    const Value *result = branch->results.items[j.position];
    Instr *update = ir_begin_update(&r->b, base);
    ir_write(&r->b, update, at.items, rewrite_value(r, result), false);
    rewrite_bind(r, result, ir_end_update(&r->b, update));
}

static bool sets_either_way(const void *uses, const Instr *branch) {
    return find_joining(uses, branch, &(Joining){0});
}

Function *join_assignments(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    Uses uses = uses_find(f);
    return rewrite_cpu_where(f, sets_either_way, join, &uses);
}
