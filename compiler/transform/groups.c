#include "transform/groups.h"

#include "ir/nest.h"

enum { MOST_RESULTS = 16, LOOK_BACK = 16 };

Group *group_of(const Merger *m, const Value *value) {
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
        if (tensor->def->combines.items[result_position(tensor)] == COMBINE_CONCAT) return true;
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
        if (group_of(m, value) == group ||
            (m->grouping == GROUP_SIBLINGS && value->type.rank && both_walk(m, group, nest, value)))
            return true;
    return false;
}

static bool may_join(const Merger *m, const Group *group, const Instr *nest) {
    if (nest_extent(group->anchor) != nest_extent(nest) || nest_scans(nest)) return false;
    if (!placements_equal(group->anchor->placement, nest->placement)) return false;
    if (group->size + instr_code_size(nest) > LARGEST_CODE) return false;
    if (group->results + nest->results.count > MOST_RESULTS) return false;
    return !instr_any(nest, needs_other_steps, &(Question){.m = m, .nest = nest, .group = group});
}

// Whether the nest could run as early as the group's anchor.
static bool is_ready(const Merger *m, const Group *group, const Instr *nest, ValueList used,
                     int last_check) {
    int anchor = uses_position(&m->uses, group->anchor);
    if (nest->traits && last_check > anchor) return false;
    VEC_EACH (value, used) {
        const Group *maker = group_of(m, value);
        if (maker == group || value_def(value, IR_CONST)) continue;
        int position =
            maker ? uses_position(&m->uses, maker->anchor) : uses_of(&m->uses, value)->position;
        if (position >= anchor) return false;
    }
    return true;
}

static void add_to_group(Merger *m, Group *group, const Instr *nest) {
    int deadline = uses_deadline(&m->uses, nest);
    if (!group->nests.count || deadline < group->deadline) group->deadline = deadline;
    if (!group->is_closed) group->anchor = nest;
    group->size += instr_code_size(nest);
    group->results += nest->results.count;
    VEC_PUSH(m->c, group->nests, (Instr *)nest);
    map_put(m->c, &m->groups, nest, group);
}

// What has gone before in a block.
typedef struct {
    int first_group;
    int last_check; // No earlier than its position.
} Past;

static Group *choose_group(Merger *m, Past past, const Instr *nest, ValueList used) {
    for (int i = m->all.count - 1; i >= past.first_group && i >= m->all.count - LOOK_BACK; i--) {
        Group *group = m->all.items[i];
        bool is_in_time = group->is_closed ? m->grouping == GROUP_SIBLINGS &&
                                                 is_ready(m, group, nest, used, past.last_check)
                                           : uses_position(&m->uses, nest) < group->deadline;
        if (is_in_time && may_join(m, group, nest) && gains(m, group, nest, used)) return group;
    }
    VEC_PUSH(m->c, m->all, NEW(m->c, Group));
    return VEC_LAST(m->all);
}

static bool can_run_with_others(const Merger *m, const Instr *instr) {
    if (instr->kind != IR_NEST || !instr->results.count || instr->indices.count > 1) return false;
    if (nest_scans(instr) && m->grouping != GROUP_AFTER_SCANS) return false;
    return !(instr->traits & (HAS_WRITES | HAS_EFFECTS)) && m->may_merge(m, instr);
}

static void group_block(Merger *m, const Block *block) {
    Past past = {.first_group = m->all.count};
    int nests = 0, position = 0;
    VEC_EACH (instr, block->instrs) nests += instr->kind == IR_NEST;
    VEC_EACH (instr, block->instrs) {
        if (nests < 2) break;
        ValueList used = instr_free_values(m->c, instr);
        Group *group = can_run_with_others(m, instr) ? choose_group(m, past, instr, used) : NULL;
        if (group) add_to_group(m, group, instr);
        VEC_EACH (value, used)
            if (value->block == block && group_of(m, value) && group_of(m, value) != group)
                group_of(m, value)->is_closed = true;
        if (instr->results.count) position = uses_position(&m->uses, instr);
        if (instr->traits & MAY_FAIL) past.last_check = position + 1;
        // A nest that may fail must do so before the next thing that is printed.
        if (instr->traits & HAS_EFFECTS) past.first_group = m->all.count;
    }
    VEC_EACH (instr, block->instrs)
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            group_block(m, instr->blocks[side]);
}

Merger groups_find(const Function *f, bool (*may_merge)(const Merger *m, const Instr *nest),
                   Grouping grouping) {
    Merger m = {.c = f->algebra->c,
                .algebra = f->algebra,
                .uses = uses_find(f),
                .may_merge = may_merge,
                .grouping = grouping};
    group_block(&m, f->body);
    return m;
}

void group_dissolve(Merger *m, Group *group) {
    VEC_EACH (nest, group->nests) map_put(m->c, &m->groups, nest, NULL);
    group->nests.count = 0;
}

typedef struct {
    Merger merger; // First, so that it is the rewriter's `pass` too.
    void (*run)(Rewriter *r, const Group *group);
    Value *(*read)(Rewriter *r, const Instr *read);
} Merging;

static bool merge_instr(Rewriter *r, const Instr *instr) {
    const Merging *merging = r->pass;
    if (instr->kind == IR_READ) {
        const Group *maker = group_of(&merging->merger, instr->operands.items[0]);
        if (!maker || !maker->is_running) return false;
        rewrite_bind(r, instr->results.items[0], merging->read(r, instr));
        return true;
    }
    Group *group = map_get(&merging->merger.groups, instr);
    if (!group || group->nests.count == 1) return false;
    group->is_running = group->anchor == instr;
    if (group->is_running) merging->run(r, group);
    group->is_running = false;
    return true;
}

Function *groups_rewrite(Merger *m, void (*run)(Rewriter *r, const Group *group),
                         Value *(*read)(Rewriter *r, const Instr *read)) {
    const Function *f = m->uses.f;
    bool any = false;
    VEC_EACH (group, m->all) any |= group->nests.count > 1;
    if (!any) return (Function *)f;
    Merging merging = {*m, run, read};
    Rewriter r = rewrite_begin(f, merge_instr, &merging);
    // A nest that runs earlier than it did may need constants that came later.
    VEC_EACH (instr, f->body->instrs)
        if (instr->kind == IR_CONST) rewrite_copy(&r, instr);
    return rewrite_end(&r);
}
