#include "transform/loops/skew.h"

#include "ir/nest.h"
#include "transform/loops/own_slices.h"

enum { LONGEST_REACH = 16 };

typedef struct {
    const Instr *instr;
    Part part;
} Access;

typedef struct {
    Algebra *algebra;
    Skew *skew;
    Part part;
    VEC(Access) accesses;
} Tracer;

static Lineage *lineage_of(const Tracer *t, const Value *version) {
    return map_get(&t->skew->lineage_of, version);
}

static void inherit(Tracer *t, const Value *heir, Lineage *lineage) {
    map_put(t->algebra->c, &t->skew->lineage_of, heir, lineage);
}

static Lineage *begin_lineage(Tracer *t, const Value *first) {
    Lineage *lineage = NEW(t->algebra->c, Lineage);
    lineage->number = t->skew->lineages.count;
    lineage->left[PART_BEFORE] = first;
    VEC_PUSH(t->algebra->c, t->skew->lineages, lineage);
    return lineage;
}

static bool has_version(const Tracer *t, ValueList values) {
    VEC_EACH (value, values)
        if (lineage_of(t, value)) return true;
    return false;
}

static bool follow_block(Tracer *t, const Block *block);

static bool follow_branch(Tracer *t, const Instr *branch) {
    if (!follow_block(t, branch->blocks[0]) || !follow_block(t, branch->blocks[1])) return false;
    VEC_EACH (yield, branch->blocks[0]->yields) {
        if (lineage_of(t, branch->blocks[1]->yields.items[yield_at]) != lineage_of(t, yield))
            return false;
        inherit(t, branch->results.items[yield_at], lineage_of(t, yield));
    }
    return true;
}

// Lists the accesses. False if a version is used as a whole.
static bool follow(Tracer *t, const Instr *instr) {
    Lineage *lineage = instr->operands.count ? lineage_of(t, instr->operands.items[0]) : NULL;
    switch (instr->kind) {
    case IR_READ:
    case IR_WRITE:
        if (lineage) VEC_PUSH(t->algebra->c, t->accesses, ((Access){instr, t->part}));
        return true;
    case IR_UPDATE:
        inherit(t, instr->blocks[0]->params.items[0], lineage);
        inherit(t, instr->results.items[0], lineage);
        return follow_block(t, instr->blocks[0]);
    case IR_IF: return follow_branch(t, instr);
    case IR_NEST:
    case IR_LOOP:
        return !has_version(t, instr->operands) && follow_block(t, instr->blocks[0]) &&
               !has_version(t, instr->blocks[0]->yields);
    default: return !has_version(t, instr->operands);
    }
}

static bool follow_block(Tracer *t, const Block *block) {
    VEC_EACH (instr, block->instrs)
        if (!follow(t, instr)) return false;
    return true;
}

// Other rows will write in between the parts, so an older version would be out of date.
static bool uses_latest(const Tracer *t, const Instr *instr) {
    ValueList used = instr_free_values(t->algebra->c, instr);
    VEC_EACH (value, used)
        if (lineage_of(t, value) && lineage_of(t, value)->left[t->part] != value) return false;
    return true;
}

static bool follow_in_part(Tracer *t, const Instr *instr) {
    if (!uses_latest(t, instr) || !follow(t, instr)) return false;
    VEC_EACH (result, instr->results) {
        if (result->type.rank && !lineage_of(t, result) && t->part == PART_BEFORE)
            inherit(t, result, begin_lineage(t, result));
        if (lineage_of(t, result)) lineage_of(t, result)->left[t->part] = result;
    }
    return true;
}

static void begin_part(Tracer *t, Part part) {
    t->part = part;
    VEC_EACH (lineage, t->skew->lineages)
        lineage->given[part] = lineage->left[part] = lineage->left[part - 1];
}

static bool follow_steps(Tracer *t, const Instr *steps) {
    const Block *body = steps->blocks[0];
    Lineage **carried = NEW_ARRAY(t->algebra->c, Lineage *, steps->operands.count);
    VEC_EACH (first, steps->operands)
        if (first->type.rank)
            carried[first_at] =
                lineage_of(t, first) ? lineage_of(t, first) : begin_lineage(t, first);
    begin_part(t, PART_STEPS);
    VEC_EACH (first, steps->operands) {
        Lineage *lineage = carried[first_at];
        if (!lineage) continue;
        if (lineage->left[PART_STEPS] != first) return false;
        lineage->given[PART_STEPS] = lineage->left[PART_STEPS] = body->params.items[first_at + 1];
        inherit(t, lineage->given[PART_STEPS], lineage);
    }
    VEC_EACH (instr, body->instrs)
        if (!follow_in_part(t, instr)) return false;
    begin_part(t, PART_AFTER);
    // What the steps do not carry, they must not write.
    VEC_EACH (lineage, t->skew->lineages)
        if (lineage->given[PART_STEPS]->block != body && lineage->left[PART_STEPS]->block == body)
            return false;
    VEC_EACH (result, steps->results) {
        Lineage *lineage = carried[result_at];
        if (!lineage) continue;
        if (lineage->left[PART_STEPS] != body->yields.items[result_at + 1]) return false;
        lineage->given[PART_AFTER] = lineage->left[PART_AFTER] = result;
        inherit(t, result, lineage);
    }
    return true;
}

static bool follow_row(Tracer *t) {
    const Block *body = t->skew->rows->blocks[0];
    VEC_EACH (param, body->params) {
        if (!param->type.rank) continue;
        inherit(t, param, begin_lineage(t, param));
        lineage_of(t, param)->given[PART_BEFORE] = param;
    }
    VEC_EACH (instr, body->instrs)
        if (!(instr == t->skew->steps ? follow_steps(t, instr) : follow_in_part(t, instr)))
            return false;
    return true;
}

// Gives each lineage a number that it shares with those that its tensor becomes in other rows, or 0
// if the tensor is the row's own. NULL if a row hands on anything but its latest versions, once
// each.
static int *find_kin(const Tracer *t) {
    const Block *body = t->skew->rows->blocks[0];
    int count = t->skew->lineages.count, *kin = NEW_ARRAY(t->algebra->c, int, count);
    bool *is_handed_on = NEW_ARRAY(t->algebra->c, bool, count);
    VEC_EACH (yield, body->yields) {
        if (!yield->type.rank) continue;
        const Lineage *from = lineage_of(t, yield),
                      *to = lineage_of(t, body->params.items[yield_at]);
        if (!from || from->left[PART_AFTER] != yield || is_handed_on[from->number]) return NULL;
        is_handed_on[from->number] = true;
        int old[] = {kin[from->number], kin[to->number]};
        for (int i = 0; i < count; i++)
            if (kin[i] && (kin[i] == old[0] || kin[i] == old[1])) kin[i] = yield_at;
        kin[from->number] = kin[to->number] = yield_at;
    }
    return kin;
}

// The axis of a tensor along which the steps move, one element at a time.
typedef struct {
    int axis;
    const Index *origin, *stride;
} Columns;

static bool find_columns(const Tracer *t, const Instr *access, Columns *c) {
    Algebra *a = t->algebra;
    Value *step = nest_axis(t->skew->steps);
    VEC_EACH (subscript, access->indices) {
        const Index *stride = index_stride(a, subscript, step);
        if (!stride || !(index_is(stride, 1) || index_is(stride, -1))) continue;
        *c = (Columns){subscript_at, index_substitute(a, subscript, step, index_const(a, 0)),
                       stride};
        if (!index_inside(c->origin, t->skew->rows)) return true;
    }
    return false;
}

// What comes before the steps counts as the first, and what follows them as one more.
static const Index *offset_from_step(const Tracer *t, const Columns *c, Access access) {
    Algebra *a = t->algebra;
    const Index *steps[] = {index_const(a, 0), index_var(a, nest_axis(t->skew->steps)),
                            nest_extent(t->skew->steps)};
    const Index *own = index_add(a, c->origin, index_mul(a, c->stride, steps[access.part]));
    return index_sub(a, access.instr->indices.items[c->axis], own);
}

// The rows keep their order within what comes before the steps, and within what follows them.
static bool measure_reach(const Tracer *t, const int *kin, int family) {
    VEC(Access) own = {0};
    Columns columns = {0};
    bool has_columns = false;
    unsigned parts = 0;
    VEC_EACH (access, t->accesses) {
        if (kin[lineage_of(t, access.instr->operands.items[0])->number] != family) continue;
        VEC_PUSH(t->algebra->c, own, access);
        parts |= 1U << access.part;
        has_columns = has_columns || find_columns(t, access.instr, &columns);
    }
    if (!parts || parts == 1U << PART_BEFORE || parts == 1U << PART_AFTER) return true;
    if (!has_columns) return false;
    int64_t least = 0, most = 0;
    VEC_EACH (access, own) {
        const Index *offset = offset_from_step(t, &columns, access);
        if (!index_is_const(offset) || offset->constant < -LONGEST_REACH ||
            offset->constant > LONGEST_REACH)
            return false;
        if (offset->constant < least) least = offset->constant;
        if (offset->constant > most) most = offset->constant;
    }
    if (most - least > t->skew->reach) t->skew->reach = most - least;
    return true;
}

static bool find_totals(Algebra *a, Skew *s) {
    ValueList results = s->rows->results;
    bool *is_tensor = NEW_ARRAY(a->c, bool, results.count);
    VEC_EACH (result, results) is_tensor[result_at] = result->type.rank;
    OwnSlices own;
    if (!own_slices_beside(a, s->rows, is_tensor, &own)) return false;
    s->totals = NEW_ARRAY(a->c, Combine, results.count);
    for (int i = 0; i < results.count; i++) {
        if (own.slices[i].is_ordered) return false;
        s->totals[i] = own.slices[i].total;
    }
    return true;
}

static bool is_plain_loop(const Instr *loop) {
    if (!loop_runs_to_limit(loop) || loop->traits & (HAS_WRITES | HAS_EFFECTS)) return false;
    VEC_EACH (result, loop->results)
        if (result->low || loop_resizes(loop, result_at)) return false;
    return true;
}

bool skew_find(Algebra *a, const Instr *rows, Skew *s) {
    *s = (Skew){.rows = rows};
    if (!is_plain_loop(rows)) return false;
    VEC_EACH (instr, rows->blocks[0]->instrs) {
        if (instr->kind == IR_LOOP && s->steps) return false;
        if (instr->kind == IR_LOOP) s->steps = instr;
    }
    if (!s->steps || !is_plain_loop(s->steps) || index_inside(nest_extent(s->steps), rows))
        return false;
    Tracer t = {.algebra = a, .skew = s};
    const int *kin = follow_row(&t) ? find_kin(&t) : NULL;
    if (!kin) return false;
    for (int family = 1; family <= rows->results.count; family++)
        if (!measure_reach(&t, kin, family)) return false;
    return find_totals(a, s);
}
