// Where the body of a loop is cut into stages.
#include "schedule/stages.h"

enum { MOST_VALUES_ACROSS = 8 };

typedef struct {
    Compiler *c;
    Stages *stages;
    Map last_users; // For each variable that the body declares or sets, the last link to touch it.
    Map changed;    // Those variables.
} Study;

static bool has_effect(const Step *step) {
    return step->kind == STEP_STORE || step->kind == STEP_SCATTER || step->kind == STEP_BREAK ||
           step->kind == STEP_RUNTIME || step->kind == STEP_CALL || step->kind == STEP_RETURN;
}

static void find_changed(Study *s, StepList steps) {
    VEC_EACH (step, steps) {
        if (step->kind == STEP_VAR) map_put(s->c, &s->changed, step, step);
        if (step->kind == STEP_SET) map_put(s->c, &s->changed, step->operands.items[0], step);
        for (int side = 0; side < COUNT_OF(step->bodies); side++)
            find_changed(s, step->bodies[side]);
    }
}

// A variable lives in one stage. So do the effects, in the last, which keeps them in order and
// behind every load that a chunk's earlier stages make.
static void study_step(Study *s, Link *link, const Step *step) {
    int at = (int)(link - s->stages->links);
    if (step->kind == STEP_OP && step->lanes > 1) {
        link->is_function |= op_is_long(step->op);
        link->is_slow |= op_is_long(step->op) || op_divides(step->op);
    }
    if (has_effect(step)) link->tied_until = s->stages->count;
    VEC_EACH (operand, step->operands) {
        Link *input = operand ? map_get(&s->stages->by_step, operand) : NULL;
        if (operand && map_get(&s->changed, operand)) {
            Link *user = map_get(&s->last_users, operand);
            if (user) input = user;
            if (input && input->tied_until < at) input->tied_until = at;
            map_put(s->c, &s->last_users, operand, link);
        }
        if (!input || input == link) continue;
        VEC_PUSH(s->c, link->inputs, input);
        input->last_use = at;
    }
    for (int side = 0; side < COUNT_OF(step->bodies); side++)
        VEC_EACH (inner, step->bodies[side]) study_step(s, link, inner);
}

static bool is_steady(const Step *address) {
    while (address->kind == STEP_OFFSET) address = address->operands.items[0];
    return address->kind == STEP_STEADY;
}

static bool is_cheap(const Study *s, const Step *step) {
    switch (step->kind) {
    case STEP_CONST:
    case STEP_SPLAT:
    case STEP_IOTA:
    case STEP_DATA:
    case STEP_OFFSET:
    case STEP_STEADY: return true;
    case STEP_CAST: return step->lanes == 1;
    case STEP_OP: return step->lanes == 1 && op_info[step->op].cost <= 2;
    case STEP_GET: return !map_get(&s->changed, step->operands.items[0]);
    case STEP_LOAD:
        return step->number == 1 && !step->operands.items[1] && is_steady(step->operands.items[0]);
    default: return false;
    }
}

static void study_body(Study *s, StepList body) {
    Stages *stages = s->stages;
    find_changed(s, body);
    VEC_EACH (step, body) {
        Link *link = &stages->links[step_at];
        link->step = step;
        study_step(s, link, step);
        link->is_repeatable = is_cheap(s, step);
        VEC_EACH (input, link->inputs) link->is_repeatable &= input->is_repeatable;
        // Two copies of it would be two places.
        if (step->kind == STEP_STACK) link->tied_until = stages->count;
        map_put(s->c, &stages->by_step, step, link);
    }
}

// How many values a stage that began at `cut` would take from buffers, or -1 if none may begin
// there.
static int values_across(const Stages *stages, int cut) {
    int count = 0;
    for (const Link *link = stages->links; link < stages->links + cut; link++) {
        if (link->tied_until >= cut) return -1;
        count += !link->is_repeatable && link->last_use >= cut;
    }
    return count;
}

// The best place for a cut, after `first` and up to `last`; or 0.
static int best_cut(const Stages *stages, int first, int last) {
    int best = 0, fewest = MOST_VALUES_ACROSS;
    for (int cut = first + 1; cut <= last; cut++) {
        int count = values_across(stages, cut);
        if (count < 0 || count > fewest) continue;
        best = cut;
        fewest = count;
    }
    return best;
}

// Where the stage that begins at `first` ends: ahead of a function that needs the last one.
static int end_of_stage(const Stages *stages, int first) {
    const Link *last_function = NULL;
    int last_slow = first;
    for (int at = first; at < stages->count; at++) {
        Link *link = &stages->links[at];
        bool waits = false;
        VEC_EACH (input, link->inputs) waits |= last_function && input->follows == last_function;
        int cut = waits && link->is_function ? best_cut(stages, last_slow, at) : 0;
        if (cut) return cut;
        if (link->is_function) last_function = link;
        if (link->is_slow) last_slow = at;
        link->follows = waits || link->is_function ? last_function : NULL;
    }
    return stages->count;
}

Stages stages_plan(Compiler *c, const Step *loop) {
    int count = loop->bodies[0].count;
    Stages stages = {.links = NEW_ARRAY(c, Link, count), .count = count};
    study_body(&(Study){.c = c, .stages = &stages}, loop->bodies[0]);
    for (int at = 0; at < count; stages.stage_count++)
        for (int end = end_of_stage(&stages, at); at < end; at++)
            stages.links[at].stage = stages.stage_count;
    return stages;
}
