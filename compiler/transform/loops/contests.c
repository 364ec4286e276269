#include "transform/loops/contests.h"

#include "ir/correspond.h"
#include "ir/nest.h"
#include "transform/loops/assume.h"

#include <math.h>
#include <string.h>

enum { MOST_CONDITIONS = 8, MOST_COMPARED = 200 };

// The conditions under which a carried value is set, and what it is set to.
typedef struct {
    const Value *conditions[MOST_CONDITIONS];
    bool truths[MOST_CONDITIONS];
    int count;
    const Value *value;
} Path;

static Value *param_at(const Instr *loop, int position) {
    return loop->blocks[0]->params.items[position + 1];
}

static bool find_path(const Instr *loop, int position, Path *path) {
    const Value *param = param_at(loop, position);
    *path = (Path){.value = loop->blocks[0]->yields.items[position + 1]};
    Fork fork;
    while (path->count < MOST_CONDITIONS && fork_find(path->value, &fork) &&
           (fork.sides[0] == param) != (fork.sides[1] == param)) {
        path->conditions[path->count] = fork.condition;
        path->truths[path->count++] = fork.sides[1] == param;
        path->value = fork.sides[fork.sides[0] == param];
    }
    return path->count && !param->type.rank && !param->low && param->type.dtype != DT_STR;
}

static bool go_together(const Path *x, const Path *y) {
    return !memcmp(x->conditions, y->conditions, sizeof x->conditions) &&
           !memcmp(x->truths, y->truths, sizeof x->truths);
}

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    const Path *path; // That of the member in question.
    const Value *param;
    Assumptions taken;
    const Instr **test;
} KeySearch;

// A comparison that each step which sets the member has passed, with what it sets it to.
static bool is_test_of_key(const void *search, const Instr *instr) {
    const KeySearch *s = search;
    if (instr->kind != IR_OP || (instr->op != OP_LT && instr->op != OP_LE) ||
        !is_assumed(&s->taken, instr->results.items[0], true))
        return false;
    bool grows = instr->operands.items[0] == s->param;
    if (instr->operands.items[!grows] != s->param ||
        !values_correspond(s->algebra, s->loop, instr->operands.items[grows], s->loop,
                           s->path->value, MOST_COMPARED))
        return false;
    *s->test = instr;
    return true;
}

static const Instr *find_key(Algebra *a, const Instr *loop, const Path *paths, Contest *contest) {
    const Instr *test = NULL;
    KeySearch s = {.algebra = a, .loop = loop, .taken.c = a->c, .test = &test};
    const Path *any = &paths[contest->members.items[0]];
    for (int i = 0; i < any->count; i++) assume(&s.taken, any->conditions[i], any->truths[i]);
    VEC_EACH (member, contest->members) {
        s.path = &paths[member];
        s.param = param_at(loop, member);
        DType t = s.param->type.dtype;
        if (t == DT_BOOL || dtype_is_half(t) || !instr_any(loop, is_test_of_key, &s)) continue;
        contest->key = member;
        contest->grows = test->operands.items[0] == s.param;
        break;
    }
    return test;
}

typedef struct {
    Compiler *c;
    const Instr *loop;
    ValueList params;
} Members;

// Such a check would be made at other steps, or of other values.
static bool checks_members(const void *members, const Instr *instr) {
    const Members *m = members;
    if (instr == m->loop || !(instr->traits & MAY_FAIL)) return false;
    ValueList used = instr->kind == IR_IF ? instr->operands : instr_free_values(m->c, instr);
    VEC_EACH (value, used)
        if (value_needs(m->c, m->loop, value, m->params, NULL)) return true;
    return false;
}

static bool only_test_sees_members(Compiler *c, const Instr *loop, const Path *paths,
                                   const Contest *contest, const Instr *test) {
    Members m = {.c = c, .loop = loop};
    bool *is_member = NEW_ARRAY(c, bool, loop->results.count);
    VEC_EACH (member, contest->members) {
        VEC_PUSH(c, m.params, param_at(loop, member));
        is_member[member] = true;
    }
    const Path *any = &paths[contest->members.items[0]];
    for (int i = 0; i < any->count; i++)
        if (value_needs(c, loop, any->conditions[i], m.params,
                        test ? test->results.items[0] : NULL))
            return false;
    for (int i = 0; i < loop->results.count; i++)
        if (value_needs(c, loop,
                        is_member[i] ? paths[i].value : loop->blocks[0]->yields.items[i + 1],
                        m.params, NULL))
            return false;
    return !instr_any(loop, checks_members, &m);
}

static bool sums_floats(const void *unused, const Instr *instr) {
    (void)unused;
    VEC_EACH (how, instr->combines)
        if (how != COMBINE_MIN && how != COMBINE_MAX && !combine_collects(how) &&
            dtype_is_float(instr->results.items[how_at]->type.dtype))
            return true;
    return false;
}

// The last of equals is found by its key, which must then have the same bits each time.
static bool is_contest(Algebra *a, const Instr *loop, const Path *paths, Contest *contest) {
    const Instr *test = find_key(a, loop, paths, contest);
    if (test && test->op == OP_LE && instr_any(loop, sums_floats, NULL)) return false;
    if (!test || test->op == OP_LE) {
        const Path *any = &paths[contest->members.items[0]];
        if (any->count > 1) return false;
        contest->condition = any->conditions[0];
        contest->truth = any->truths[0];
    }
    return only_test_sees_members(a->c, loop, paths, contest, test);
}

typedef struct {
    Algebra *algebra;
    const Instr *loop, *rows;
} Walk;

static bool walks_own_row(const void *walk, const Instr *read) {
    const Walk *w = walk;
    if (read->kind != IR_READ) return false;
    const Index *position = access_position(w->algebra, read);
    const Index *along = index_stride(w->algebra, position, nest_axis(w->loop));
    const Index *across = index_stride(w->algebra, position, nest_axis(w->rows));
    return along && index_is_const(along) && along->constant && across &&
           fabs(index_estimate(across)) > fabs(index_estimate(along));
}

// The steps of a nest around the loop can have the lanes instead, unless each reads its own row.
static bool is_long_enough(Algebra *a, const Instr *loop) {
    enum { FEWEST_STEPS = 32, FEWEST_IN_LANES = 256 };
    const Instr *rows = loop->parent->owner;
    while (rows && rows->kind != IR_NEST) rows = rows->parent->owner;
    bool has_lanes = rows && !instr_any(loop, walks_own_row, &(Walk){a, loop, rows});
    return nest_steps(loop) >= (has_lanes ? FEWEST_IN_LANES : FEWEST_STEPS);
}

Contests contests_find(Algebra *a, const Instr *loop) {
    int count = loop->results.count;
    Contests found = {.is_member = NEW_ARRAY(a->c, bool, count)};
    if (!is_long_enough(a, loop)) return found;
    Path *paths = NEW_ARRAY(a->c, Path, count);
    bool *is_free = NEW_ARRAY(a->c, bool, count);
    for (int i = 0; i < count; i++) is_free[i] = find_path(loop, i, &paths[i]);
    for (int first = 0; first < count; first++) {
        if (!is_free[first]) continue;
        Contest contest = {.key = -1};
        for (int i = first; i < count; i++) {
            if (!is_free[i] || !go_together(&paths[first], &paths[i])) continue;
            VEC_PUSH(a->c, contest.members, i);
            is_free[i] = false;
        }
        if (!is_contest(a, loop, paths, &contest)) continue;
        VEC_EACH (member, contest.members) found.is_member[member] = true;
        VEC_PUSH(a->c, found.all, contest);
    }
    return found;
}

typedef struct {
    Rewriter *r;
    const Instr *loop;
    const Contest *contest;
    StepRunner *run;
    ValueList carried; // What each step starts from.
} Judge;

// Of each step's key, as it would be if no other step had run. A NaN never gets that far.
static Value *reduce_keys(const Judge *j, Combine how) {
    Builder *b = &j->r->b;
    int key = j->contest->key;
    DType t = j->carried.items[key]->type.dtype;
    j->carried.items[key] =
        ir_const(b, t, combine_identity(j->contest->grows ? COMBINE_MAX : COMBINE_MIN, t));
    Instr *steps = rewrite_open_steps(j->r, j->loop);
    ir_yield(b, steps, j->run(j->r, rewrite_axis(j->r, j->loop), j->carried).items[key], how);
    return ir_end_nest(b, steps).items[0];
}

// Searches from the end. Gives the step, and whether there is one.
static ValueList last_step_taken(const Judge *j) {
    Rewriter *r = j->r;
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *steps = rewrite_index(r, nest_extent(j->loop));
    Instr *search = ir_begin_loop(b, steps);
    ir_carry(b, search, ir_int(b, DT_I64, 0), ir_scalar_type(DT_I64));
    ir_carry(b, search, ir_bool(b, false), ir_scalar_type(DT_BOOL));
    const Index *step = index_offset(a, index_sub(a, steps, index_var(a, nest_axis(search))), -1);
    j->run(r, step, j->carried);
    Value *taken = rewrite_value(r, j->contest->condition);
    if (!j->contest->truth) taken = ir_unary(b, OP_NOT, taken);
    return ir_end_loop(b, search, ir_unary(b, OP_NOT, taken),
                       VALUES(b->c, ir_index(b, step), taken));
}

static ValueList find_winner(const Judge *j) {
    Builder *b = &j->r->b;
    const Contest *contest = j->contest;
    if (!contest->condition) {
        Value *steps = ir_index(b, rewrite_index(j->r, nest_extent(j->loop)));
        return VALUES(b->c, reduce_keys(j, contest->grows ? COMBINE_ARGMAX : COMBINE_ARGMIN),
                      ir_binary(b, OP_LT, ir_int(b, DT_I64, 0), steps));
    }
    if (contest->key >= 0)
        j->carried.items[contest->key] = reduce_keys(j, contest->grows ? COMBINE_MAX : COMBINE_MIN);
    return last_step_taken(j);
}

static ValueList members_of(Compiler *c, const Contest *contest, ValueList carried) {
    ValueList members = {0};
    VEC_EACH (member, contest->members) VEC_PUSH(c, members, carried.items[member]);
    return members;
}

void contest_decide(Rewriter *r, const Instr *loop, const Contest *contest, StepRunner *run) {
    Builder *b = &r->b;
    ValueList winner =
        find_winner(&(Judge){r, loop, contest, run, rewrite_values(r, loop->operands)});
    // The winner has still to beat what the loop began with.
    ValueList firsts = rewrite_values(r, loop->operands);
    Instr *branch = ir_begin_if(b, winner.items[1]);
    const Index *step = ir_as_index(b->algebra, winner.items[0]);
    ValueList won = members_of(b->c, contest, run(r, step, firsts));
    rewrite_bind_all(r, members_of(b->c, contest, loop->results),
                     ir_end_if(b, branch, won, members_of(b->c, contest, firsts)));
}
