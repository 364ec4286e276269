// A `for` that only adds to tensors, at places that its data choose, is a scatter: a histogram, or
// the sums of groups. As one it can have threads, and lanes for its rows.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"

enum { FEWEST_STEPS = 64, CHEAP_CYCLES = 16, FORMULA_CYCLES = 100 };

typedef struct {
    Compiler *c;
    const Instr *loop;
    const Uses *uses;
    Map versions; // For each carried tensor, and each made from it in a step, the first of those.
    Map terms;    // For each write, what it adds.
    Map adders;   // The reads whose elements are only added to and written back.
    bool follows_data, adds_long_rows;
} Scatter;

static bool is_old_element(const Scatter *s, const Value *value, const Instr *write) {
    const Instr *read = value_def(value, IR_READ), *update = write->operands.items[0]->block->owner;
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

static bool subtracts(const Instr *write) {
    return !write->flag && value_op(write->operands.items[1], OP_SUB);
}

// NULL unless the write adds or subtracts. `x[i] += t` is a read, a sum and an update of one
// element.
static Value *added_term(Scatter *s, const Instr *write) {
    Value *value = write->operands.items[1];
    if (write->flag) return value;
    const Instr *sum = subtracts(write) ? value->def : value_op(value, OP_ADD);
    if (!sum || !writes_each_once(s->uses->f->algebra, write) || uses_of(s->uses, value)->count > 1)
        return NULL;
    VEC_EACH (old, sum->operands) {
        if (!is_old_element(s, old, write) || (old_at && subtracts(write))) continue;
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

static bool only_adds(Scatter *s, const Instr *update) {
    const Instr *write = only_write(update->blocks[0]);
    Value *term = write ? added_term(s, write) : NULL;
    if (!term) return false;
    map_put(s->c, &s->terms, write, term);
    const Instr *row = write->parent->owner;
    s->adds_long_rows |= !write->flag && row != update && !nest_has_few_steps(row);
    VEC_EACH (subscript, write->indices) s->follows_data |= index_uses_results(subscript, s->loop);
    return true;
}

static const Value *trace(Scatter *s, const Block *block, const Value *version, const Value *first);

// The version that this one adds to, or NULL if it is made in another way.
static const Value *step_back(Scatter *s, const Value *version, const Value *first) {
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
static const Value *trace(Scatter *s, const Block *block, const Value *version,
                          const Value *first) {
    while (version && version->def && version->block == block) {
        map_put(s->c, &s->versions, version, first);
        version = step_back(s, version, first);
    }
    return version;
}

static bool is_version(const Scatter *s, const Value *value) {
    return map_get(&s->versions, value);
}

static bool is_components(const Value *tensor) {
    return value_def(tensor, IR_NEST) && tensor->type.rank == 1 && nest_has_few_steps(tensor->def);
}

// Whether it sees a sum before the end, or works on whole tensors, which threads had better share.
static bool spoils(const void *scatter, const Instr *instr) {
    const Scatter *s = scatter;
    VEC_EACH (result, instr->results)
        if (result->type.rank && !is_version(s, result) && !is_components(result)) return true;
    if (instr->kind == IR_UPDATE || instr->kind == IR_LOOP || map_get(&s->adders, instr))
        return false;
    VEC_EACH (operand, instr->operands)
        if (is_version(s, operand)) return true;
    return false;
}

// Each tensor gets a scatter of its own, so what the step computes for all of them is repeated.
// Work that is more than a formula is left to `stage terms`, after which it can be tiled.
static bool is_cheap_enough(const Instr *loop) {
    double cycles = 0;
    bool holds_nests = false;
    VEC_EACH (instr, loop->blocks[0]->instrs) {
        if (instr_holds(instr, IR_UPDATE)) continue;
        cycles += instr_cycles(instr);
        holds_nests |= instr->kind == IR_NEST;
    }
    if (loop->results.count > 1) return cycles <= CHEAP_CYCLES;
    return !holds_nests || cycles <= FORMULA_CYCLES;
}

// Long rows have lanes already, and threads only repay copies of a tensor that has few of them.
static bool gains(const Scatter *s) {
    enum { STEPS_FOR_ROW = 32 };
    if (!s->adds_long_rows) return true;
    VEC_EACH (result, s->loop->results)
        if (STEPS_FOR_ROW * index_estimate(result->type.sizes[0]) > nest_steps(s->loop))
            return false;
    return true;
}

// Only a loop, or a scatter of rows, looks for an interrupt as it goes.
static bool ends_soon(const Instr *loop) {
    const Index *steps = nest_extent(loop);
    if (!index_is_bounded(steps)) return false;
    return index_estimate(steps) < 0x1p30;
}

static bool find_scatter(const Uses *uses, const Instr *loop, Scatter *s) {
    *s = (Scatter){.c = uses->f->algebra->c, .loop = loop, .uses = uses};
    if (!loop_runs_to_limit(loop) || loop->traits & (HAS_WRITES | HAS_EFFECTS) ||
        outermost_nest(loop) || nest_steps(loop) < FEWEST_STEPS || !ends_soon(loop))
        return false;
    const Block *body = loop->blocks[0];
    VEC_EACH (result, loop->results) {
        const Value *first = body->params.items[result_at + 1];
        map_put(s->c, &s->versions, first, first);
        if (!result->type.rank || trace(s, body, body->yields.items[result_at + 1], first) != first)
            return false;
    }
    VEC_EACH (instr, body->instrs)
        if (instr_any(instr, spoils, s)) return false;
    return s->follows_data && is_cheap_enough(loop) && gains(s);
}

static bool is_scatter(const void *uses, const Instr *loop) {
    return find_scatter(uses, loop, &(Scatter){0});
}

// The additions to one of the tensors. Every version stands for what its tensor held at first.
typedef struct {
    const Scatter *scatter;
    const Value *carried;
    Instr *update;
} Adding;

static bool carries_only_versions(const Scatter *s, const Instr *loop) {
    VEC_EACH (result, loop->results)
        if (!is_version(s, result)) return false;
    return loop->results.count && loop_runs_to_limit(loop) && ends_soon(loop);
}

static bool add_directly(Rewriter *r, const Instr *instr);

static void copy_as_nest(Rewriter *r, const Instr *loop, Adding *adding) {
    const Block *body = loop->blocks[0];
    ValueList firsts = rewrite_values(r, loop->operands);
    Instr *nest = rewrite_open_steps(r, loop);
    VEC_EACH (first, firsts) rewrite_bind(r, body->params.items[first_at + 1], first);
    rewrite_block_with(r, body, add_directly, adding);
    ir_end_nest(&r->b, nest);
    rewrite_bind_all(r, loop->results, firsts);
}

static bool add_directly(Rewriter *r, const Instr *instr) {
    Adding *adding = r->pass;
    const Scatter *s = adding->scatter;
    if (instr->kind == IR_WRITE) {
        Value *term = rewrite_value(r, map_get(&s->terms, instr));
        if (subtracts(instr)) term = ir_unary(&r->b, OP_NEG, term);
        ir_write(&r->b, adding->update, rewrite_indices(r, instr->indices).items, term, true);
    } else if (instr->kind == IR_UPDATE) {
        const Value *result = instr->results.items[0];
        if (map_get(&s->versions, result) == adding->carried) rewrite_block(r, instr->blocks[0]);
        rewrite_bind(r, result, rewrite_value(r, instr->operands.items[0]));
    } else if (instr->kind == IR_LOOP && carries_only_versions(s, instr)) {
        copy_as_nest(r, instr, adding);
    } else {
        return false;
    }
    return true;
}

static void scatter(Rewriter *r, const Instr *loop) {
    Scatter s;
    find_scatter(r->pass, loop, &s);
    ValueList totals = {0};
    VEC_EACH (first, loop->operands) {
        Adding adding = {&s, loop->blocks[0]->params.items[first_at + 1],
                         ir_begin_update(&r->b, rewrite_value(r, first))};
        copy_as_nest(r, loop, &adding);
        VEC_PUSH(s.c, totals, ir_end_update(&r->b, adding.update));
    }
    rewrite_bind_all(r, loop->results, totals);
}

Function *scatter_loops(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    Uses uses = uses_find(f);
    return rewrite_loops_where(f, is_scatter, scatter, &uses);
}
