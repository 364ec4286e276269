// Runs sibling nests of one extent as one nest, when each step of the later needs only the same
// step of the earlier, or when both walk the same tensor. What passed between them through memory
// becomes a row of scratch, or a register. One call merges one level.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"

enum { LARGEST_GROUP = 1500, MOST_RESULTS = 16 };

// Nests that will run together, at the place of the last.
typedef struct {
    InstrList nests;
    int size, results;
    int deadline;   // See uses_deadline.
    bool is_closed; // Something that cannot join has used a result.
    bool is_running;
} Group;

typedef struct {
    Compiler *c;
    Algebra *algebra;
    Uses uses;
    Map groups; // By nest.
    bool any;
} Merger;

static Group *group_of(const Merger *m, const Value *value) {
    return value_def(value, IR_NEST) ? map_get(&m->groups, value->def) : NULL;
}

typedef struct {
    const Merger *m;
    const Instr *nest;
    const Group *group;
} Question;

static bool is_at_own_step(const Merger *m, const Instr *read, const Instr *nest) {
    return read->indices.items[0] == index_var(m->algebra, nest_axis(nest));
}

static bool needs_other_steps(const void *data, const Instr *instr) {
    const Question *q = data;
    if (instr->kind == IR_READ && group_of(q->m, instr->operands.items[0]) == q->group) {
        const Value *tensor = instr->operands.items[0];
        if (tensor->def->combines.items[result_position(tensor)] != COMBINE_STACK) return true;
        if (!is_at_own_step(q->m, instr, q->nest)) return true;
    } else {
        VEC_EACH (operand, instr->operands)
            if (group_of(q->m, operand) == q->group) return true;
    }
    VEC_EACH (index, instr->indices)
        for (int i = 0; i < index->value_count; i++)
            if (group_of(q->m, index->values[i]) == q->group) return true;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (yield, instr->blocks[side]->yields)
            if (group_of(q->m, yield) == q->group) return true;
    return false;
}

// The axis of `tensor` that the nest's axis walks in this read, or -1.
static int walked_axis(const Instr *read, const Instr *nest) {
    for (int axis = 0; axis < read->indices.count; axis++)
        if (index_mentions(read->indices.items[axis], nest_axis(nest))) return axis;
    return -1;
}

// Whether `nest` and a member of the group both walk `tensor`, along the same axis.
static bool both_walk(const Merger *m, const Group *group, const Instr *nest, const Value *tensor) {
    unsigned ours = 0, theirs = 0;
    VEC_EACH (read, uses_of(&m->uses, tensor)->reads) {
        const Block *block = read->parent;
        if (!block_contains(nest->parent, block) || block == nest->parent) continue;
        while (block->parent != nest->parent) block = block->parent;
        const Instr *reader = block->owner;
        if (reader != nest && map_get(&m->groups, reader) != group) continue;
        *(reader == nest ? &ours : &theirs) |= 1U << (walked_axis(read, reader) + 1);
    }
    return (ours & theirs) > 1;
}

static bool gains(const Merger *m, const Group *group, const Instr *nest, ValueList used) {
    VEC_EACH (value, used)
        if (group_of(m, value) == group || (value->type.rank && both_walk(m, group, nest, value)))
            return true;
    return false;
}

static bool may_join(const Merger *m, const Group *group, const Instr *nest) {
    if (group->is_closed || nest_extent(group->nests.items[0]) != nest_extent(nest)) return false;
    if (uses_position(&m->uses, nest) >= group->deadline) return false;
    if (group->size + instr_size(nest) > LARGEST_GROUP) return false;
    if (group->results + nest->results.count > MOST_RESULTS) return false;
    return !instr_any(nest, needs_other_steps, &(Question){.m = m, .nest = nest, .group = group});
}

// A contraction reuses one operand along each of its M and N axes, so it must keep those to itself.
static bool reuses_along(const void *data, const Instr *instr) {
    const Question *q = data;
    Contraction found;
    if (!contraction_match(q->m->c, instr, &found)) return false;
    if (instr == q->nest) return true;
    return !index_is(nest_extent(q->nest), 1) &&
           !(value_varies_with(q->m->c, found.left, q->nest) &&
             value_varies_with(q->m->c, found.right, q->nest));
}

static bool is_mergeable(const Merger *m, const Instr *instr) {
    if (instr->kind != IR_NEST || !instr->results.count || instr->indices.count > 1) return false;
    if (nest_scans(instr) || instr->traits & (HAS_WRITES | HAS_EFFECTS)) return false;
    return !instr_any(instr, reuses_along, &(Question){.m = m, .nest = instr});
}

static void add_to_group(Merger *m, Group *group, const Instr *nest) {
    int deadline = uses_deadline(&m->uses, nest);
    if (!group->nests.count || deadline < group->deadline) group->deadline = deadline;
    group->size += instr_size(nest);
    group->results += nest->results.count;
    VEC_PUSH(m->c, group->nests, (Instr *)nest);
    map_put(m->c, &m->groups, nest, group);
    m->any |= group->nests.count > 1;
}

typedef VEC(Group *) GroupList;

static Group *choose_group(const Merger *m, GroupList open, const Instr *nest, ValueList used) {
    enum { LOOK_BACK = 16 };
    for (int i = open.count - 1; i >= 0 && i >= open.count - LOOK_BACK; i--)
        if (may_join(m, open.items[i], nest) && gains(m, open.items[i], nest, used))
            return open.items[i];
    return NULL;
}

static void plan_block(Merger *m, const Block *block) {
    GroupList open = {0};
    int nests = 0;
    VEC_EACH (instr, block->instrs) nests += instr->kind == IR_NEST;
    VEC_EACH (instr, block->instrs) {
        if (nests < 2) break;
        ValueList used = instr_free_values(m->c, instr);
        Group *group = NULL;
        if (is_mergeable(m, instr)) {
            group = choose_group(m, open, instr, used);
            if (!group) VEC_PUSH(m->c, open, group = NEW(m->c, Group));
            add_to_group(m, group, instr);
        }
        VEC_EACH (value, used)
            if (value->block == block && group_of(m, value) && group_of(m, value) != group)
                group_of(m, value)->is_closed = true;
        // A nest that may fail must do so before the next thing that is printed.
        if (instr->traits & HAS_EFFECTS) open.count = 0;
    }
    VEC_EACH (instr, block->instrs)
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            plan_block(m, instr->blocks[side]);
}

static void run_group(Rewriter *r, Group *group) {
    const Instr *last = VEC_LAST(group->nests);
    Instr *merged = rewrite_open_nest(r, last);
    ValueList results = {0};
    group->is_running = true;
    VEC_EACH (nest, group->nests) {
        const Block *body = nest->blocks[0];
        merged->flag |= nest->flag;
        rewrite_bind_axis(r, nest, index_var(r->b.algebra, nest_axis(merged)));
        rewrite_block(r, body);
        for (int i = 0; i < body->yields.count; i++) {
            rewrite_yield(r, merged, nest, i, rewrite_value(r, body->yields.items[i]));
            VEC_PUSH(r->b.c, results, nest->results.items[i]);
        }
    }
    group->is_running = false;
    rewrite_bind_all(r, results, rewrite_close_nest(r, merged, last));
}

static bool merge_instr(Rewriter *r, const Instr *instr) {
    const Merger *m = r->pass;
    if (instr->kind == IR_NEST) {
        Group *group = map_get(&m->groups, instr);
        if (!group || group->nests.count == 1) return false;
        if (VEC_LAST(group->nests) == instr) run_group(r, group);
        return true;
    }
    if (instr->kind != IR_READ) return false;
    const Value *tensor = instr->operands.items[0];
    if (!group_of(m, tensor) || !group_of(m, tensor)->is_running) return false;
    Value *row = rewrite_value(r, tensor->def->blocks[0]->yields.items[result_position(tensor)]);
    rewrite_bind(r, instr->results.items[0],
                 ir_read(&r->b, row, rewrite_indices(r, instr->indices).items + 1));
    return true;
}

Function *merge_nests(const Function *f) {
    Merger m = {.c = f->algebra->c, .algebra = f->algebra, .uses = uses_find(f)};
    plan_block(&m, f->body);
    if (!m.any) return (Function *)f;
    Rewriter r = rewrite_begin(f, merge_instr, &m);
    return rewrite_end(&r);
}
