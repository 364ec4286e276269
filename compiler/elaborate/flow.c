// Turns `break`, `continue` and `return` into nested branches, which is all that the IR has.
//
// A jump abandons the code around it with longjmp, as far as the innermost *region*: a branch's
// arm, a loop's body or a function's. Where only one arm of a branch goes on, the branch is left
// open and the rest of the region is compiled inside that arm, so it also knows the condition. The
// region closes such branches when it ends, and merges what each arm left into one Outcome.
#include "elaborate/flow.h"

#include <setjmp.h>

// An `if` whose arm `side` has ended, while the other goes on.
typedef struct {
    Instr *instr;
    int side;
    Outcome outcome;
    Span at;
} OpenBranch;

typedef struct Region {
    jmp_buf start;
    Outcome outcome;
    VEC(OpenBranch) open;
} Region;

static ValList copy_variables(Elab *e, ValList variables, int count) {
    if (!count) return (ValList){0};
    size_t bytes = sizeof(const Val *) * (size_t)count;
    return (ValList){compiler_copy(e->c, variables.items, bytes), count, count};
}

static _Noreturn void fail_not_static(Elab *e, const Val *v) {
    fail(e, "a %t must be known at compile time, but this one depends on a run-time condition", v);
}

static const Val *placeholder_leaf(Elab *e, const Val *leaf, void *data) {
    (void)data;
    // These hold values that the other path cannot see.
    if (leaf->kind == VAL_LAMBDA || leaf->kind == VAL_RANGE || leaf->kind == VAL_ZIP ||
        leaf->kind == VAL_FILE)
        fail_not_static(e, leaf);
    if (leaf->kind == VAL_GENERATOR) return generator_placeholder(e, leaf);
    if (leaf->kind == VAL_STRING) return val_string(e, ir_string(e->b, ""));
    if (leaf->kind != VAL_TENSOR || block_contains(leaf->ir->block, e->b->block)) return leaf;
    const Index *zero = index_const(e->algebra, 0);
    Shape shape = shape_of(leaf);
    for (int axis = 0; axis < shape.rank; axis++) {
        const Index **size = &shape.sizes[axis];
        if (!ir_index_visible(e->b, *size))
            *size = zero;
        else if (!ir_proves(e->b, *size))
            *size = index_max(e->algebra, *size, zero);
    }
    device_run_on(e, leaf->device);
    return val_holding(e, leaf, ir_zeros(e->b, (Type){dtype_of(leaf), shape.rank, shape.sizes}));
}

const Val *placeholder(Elab *e, const Val *v) { return tree_map(e, v, placeholder_leaf, NULL); }

bool same_static_value(Elab *e, const Val *a, const Val *b) {
    if (a == b || a->kind != b->kind) return a == b;
    if (a->kind == VAL_DEVICE) {
        const Val *equal = apply_binary(e, OPERATOR_EQ, a, b);
        return equal->is_constant && constant_of(equal).i;
    }
    if (a->kind == VAL_DTYPE) return a->dtype == b->dtype;
    if (a->kind == VAL_BUILTIN) return a->builtin == b->builtin && !is_wrapper(a);
    return a->kind == VAL_NONE;
}

// The two arms of a branch while they are joined. Each of `results` waits for its value.
typedef struct {
    Instr *instr;
    ValueList yields[2];
    VEC(Value **) results;
} Merge;

static void merge_values(Elab *e, Merge *m, Value *a, Value *b, Value **result) {
    *result = a;
    if (a == b) return;
    VEC_PUSH(e->c, m->yields[0], a);
    VEC_PUSH(e->c, m->yields[1], b);
    VEC_PUSH(e->c, m->results, result);
}

static _Noreturn void fail_to_merge(Elab *e, const Val *a, const Val *b) {
    if (a->kind == b->kind && a->kind != VAL_TENSOR && !is_tree(a)) fail_not_static(e, a);
    fail(e, "one path gives %t and the other %t\nthe paths of a run-time `if` must give one type",
         a, b);
}

static const Val *merge_tensors(Elab *e, Merge *m, const Val *a, const Val *b) {
    if (literal_shape(e, a).rank != literal_shape(e, b).rank) fail_to_merge(e, a, b);
    Element element = promote(e, element_of(e, a), element_of(e, b));
    const Val *arms[] = {a, b};
    for (int side = 0; side < 2; side++) {
        e->b->block = m->instr->blocks[side];
        arms[side] = convert(e, arms[side], element.dtype);
    }
    Val *merged = val_holding(e, arms[0], NULL);
    merged->is_weak = element.is_weak;
    merged->written = NULL;
    if (a->device != b->device) merged->device = device_of_operation(e, arms, 2);
    merge_values(e, m, arms[0]->ir, arms[1]->ir, &merged->ir);
    return merged;
}

// Either value may be NULL, where that arm never gives one.
static const Val *merge_vals(Elab *e, Merge *m, const Val *a, const Val *b) {
    if (a == b) return a;
    if (!a || !b) {
        e->b->block = m->instr->blocks[a ? 1 : 0];
        return a ? merge_vals(e, m, a, placeholder(e, a)) : merge_vals(e, m, placeholder(e, b), b);
    }
    if ((a->kind == VAL_TENSOR || b->kind == VAL_TENSOR) && is_numeric(a) && is_numeric(b))
        return merge_tensors(e, m, a, b);
    if (a->kind == b->kind && has_contents(a)) {
        bool differ =
            a->kind == VAL_GENERATOR && (a->algorithm != b->algorithm || a->device != b->device);
        Val *merged = differ ? any_generator(e, NULL) : val_holding(e, a, NULL);
        merge_values(e, m, a->ir, b->ir, &merged->ir);
        return merged;
    }
    if (!is_tree(a) && same_static_value(e, a, b)) return a;
    if (!is_tree(a) || !same_branching(a, b)) fail_to_merge(e, a, b);
    ValList items = {0};
    for (int i = 0; i < a->items.count; i++)
        VEC_PUSH(e->c, items, merge_vals(e, m, a->items.items[i], b->items.items[i]));
    return val_tree(e, a->kind, a->layout, items);
}

// Ends the branch, whose arms ended as `a` and `b`.
static Outcome merge(Elab *e, Instr *instr, const Outcome *a, const Outcome *b, int variables) {
    Merge m = {.instr = instr};
    Outcome both = {.variables = copy_variables(e, a->variables, variables)};
    both.value = merge_vals(e, &m, a->value, b->value);
    both.result = merge_vals(e, &m, a->result, b->result);
    for (int i = 0; i < variables; i++)
        both.variables.items[i] = merge_vals(e, &m, a->variables.items[i], b->variables.items[i]);
    for (int exit = 0; exit < EXIT_COUNT; exit++) {
        Value *x = a->exits[exit], *y = b->exits[exit];
        if (x || y)
            merge_values(e, &m, x ? x : ir_bool(e->b, false), y ? y : ir_bool(e->b, false),
                         &both.exits[exit]);
    }
    e->b->block = instr->blocks[1];
    device_run_on(e, NULL);
    ValueList results = ir_end_if(e->b, instr, m.yields[0], m.yields[1]);
    for (int i = 0; i < results.count; i++) *m.results.items[i] = results.items[i];
    return both;
}

// Apart from run_region, so that no local variable there lives across the longjmp.
static void run_until_jump(Elab *e, Region *region, RegionBody body, const void *data) {
    if (setjmp(region->start)) return;
    const Val *value = body(e, data);
    region->outcome = (Outcome){.value = value, .variables = e->variables};
}

Outcome run_region(Elab *e, RegionBody body, const void *data) {
    Region region = {0}, *outer = e->region;
    ValList variables = e->variables;
    Scope scope = e->scope;
    Span at = e->b->at;
    int depth = e->depth;
    e->variables = copy_variables(e, variables, variables.count);
    e->region = &region;
    run_until_jump(e, &region, body, data);
    Outcome outcome = region.outcome;
    outcome.variables.count = variables.count;
    for (int i = region.open.count - 1; i >= 0; i--) {
        const OpenBranch *open = &region.open.items[i];
        const Outcome *yes = open->side ? &outcome : &open->outcome;
        const Outcome *no = open->side ? &open->outcome : &outcome;
        e->b->at = open->at;
        outcome = merge(e, open->instr, yes, no, variables.count);
    }
    e->region = outer;
    e->variables = variables;
    e->scope = scope;
    e->b->at = at;
    e->depth = depth;
    return outcome;
}

static _Noreturn void end_region(Elab *e, Outcome outcome) {
    e->region->outcome = outcome;
    longjmp(e->region->start, 1);
}

void jump(Elab *e, Exit exit, const Val *result) {
    Outcome outcome = {.result = result, .variables = e->variables};
    outcome.exits[exit] = ir_bool(e->b, true);
    end_region(e, outcome);
}

void absorb(Outcome *outcome, Exit exit) {
    if (!outcome->exits[exit]) return;
    outcome->exits[exit] = NULL;
    outcome->value = &none_val;
}

// Whether it jumped, or NULL if it cannot have.
static Value *any_exit(Elab *e, const Outcome *outcome) {
    Value *any = NULL;
    for (int exit = 0; exit < EXIT_COUNT; exit++) {
        Value *taken = outcome->exits[exit];
        if (taken) any = any ? ir_binary(e->b, OP_OR, any, taken) : taken;
    }
    return any;
}

// Goes on in the other arm than `side`, which has ended as `ended`.
static const Val *go_on_beside(Elab *e, Instr *instr, int side, Outcome ended, Outcome going) {
    VEC_PUSH(e->c, e->region->open, ((OpenBranch){instr, side, ended, e->b->at}));
    e->b->block = instr->blocks[!side];
    e->variables = copy_variables(e, going.variables, going.variables.count);
    return going.value;
}

const Val *resume(Elab *e, Outcome outcome) {
    if (!outcome.value) end_region(e, outcome);
    Value *jumped = any_exit(e, &outcome);
    if (!jumped) {
        e->variables = outcome.variables;
        return outcome.value;
    }
    Outcome ended = outcome;
    ended.value = NULL;
    for (int exit = 0; exit < EXIT_COUNT; exit++)
        if (ended.exits[exit] == jumped) ended.exits[exit] = ir_bool(e->b, true);
    device_run_on(e, NULL);
    return go_on_beside(e, ir_begin_if(e->b, jumped), 0, ended, outcome);
}

static bool never_jumps(const Outcome *outcome) {
    return !outcome->exits[EXIT_CONTINUE] && !outcome->exits[EXIT_BREAK] && !outcome->result;
}

const Val *branch(Elab *e, const Val *condition, RegionBody yes, RegionBody no, const void *data) {
    if (condition->is_constant) return constant_of(condition).i ? yes(e, data) : no(e, data);
    device_run_on(e, NULL);
    Instr *instr = ir_begin_if(e->b, condition->ir);
    Outcome a = run_region(e, yes, data);
    e->b->block = instr->blocks[1];
    Outcome b = run_region(e, no, data);
    if (!a.value && never_jumps(&b)) return go_on_beside(e, instr, 0, a, b);
    if (!b.value && never_jumps(&a)) return go_on_beside(e, instr, 1, b, a);
    return resume(e, merge(e, instr, &a, &b, e->variables.count));
}
