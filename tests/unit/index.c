// The index algebra against plain arithmetic: random expressions over bounded variables must keep
// their value through simplification, and whatever is proved must hold at every point.
#include <criterion/criterion.h>

#include "ir/ir.h"

enum { VARIABLES = 3, POINTS = 4 * 4 * 4 };

typedef struct {
    Algebra algebra;
    Value variables[VARIABLES]; // n in 1..4, i below n, and j below 4.
    uint64_t random;
    int point;
} World;

typedef struct {
    const Index *index;
    int64_t values[POINTS];
} Sample;

static int64_t coordinate(int point, int variable) {
    int n = 1 + point % 4;
    return variable == 0 ? n : variable == 1 ? point / 4 % 4 % n : point / 16;
}

static void begin_world(World *w) {
    Algebra *a = &w->algebra;
    for (int i = 0; i < VARIABLES; i++)
        w->variables[i] = (Value){.id = i, .low = index_const(a, i == 0)};
    w->variables[1].high = index_offset(a, index_var(a, &w->variables[0]), -1);
    w->variables[2].high = index_const(a, 3);
}

static int below(World *w, int limit) {
    w->random = w->random * 6364136223846793005U + 1442695040888963407U;
    return (int)((w->random >> 33) % (uint64_t)limit);
}

static Sample leaf(World *w, int variable, int64_t constant) {
    Algebra *a = &w->algebra;
    Sample s = {variable < VARIABLES ? index_var(a, &w->variables[variable])
                                     : index_const(a, constant),
                {0}};
    for (int p = 0; p < POINTS; p++)
        s.values[p] = variable < VARIABLES ? coordinate(p, variable) : constant;
    return s;
}

static Sample sample(World *w, int depth) {
    static const Op ops[] = {OP_ADD, OP_SUB, OP_MUL, OP_FLOORDIV, OP_MOD, OP_MIN, OP_MAX};
    static const Index *(*const builders[])(Algebra *, const Index *, const Index *) = {
        index_add, index_sub, index_mul, index_div, index_mod, index_min, index_max};
    if (!depth) return leaf(w, below(w, VARIABLES + 2), below(w, 17) - 4);
    int kind = below(w, COUNT_OF(ops));
    bool divides = ops[kind] == OP_FLOORDIV || ops[kind] == OP_MOD;
    Sample x = sample(w, depth - 1);
    Sample y = divides ? leaf(w, below(w, 3) ? VARIABLES : 0, below(w, 9) ? 1 + below(w, 8) : -3)
                       : sample(w, below(w, depth));
    x.index = builders[kind](&w->algebra, x.index, y.index);
    for (int p = 0; p < POINTS; p++)
        x.values[p] =
            op_evaluate(ops[kind], DT_I64, (Scalar[]){{.i = x.values[p]}, {.i = y.values[p]}}).i;
    return x;
}

static const Index *at_point(void *data, Value *variable) {
    World *w = data;
    return index_const(&w->algebra, coordinate(w->point, variable->id));
}

static void check_samples(void *data) {
    World *w = data;
    int proved = 0;
    begin_world(w);
    for (int round = 0; round < 5000; round++) {
        Sample s = sample(w, 1 + round % 4), fact = sample(w, 1);
        bool is_proved =
            index_nonnegative_given(&w->algebra, s.index, (IndexList){&fact.index, 1, 1});
        proved += is_proved;
        for (w->point = 0; w->point < POINTS; w->point++) {
            int64_t expected = s.values[w->point];
            bool holds = !is_proved || expected >= 0 || fact.values[w->point] < 0;
            if (!holds || !index_is(index_rewrite(&w->algebra, s.index, at_point, w), expected))
                cr_assert_fail("%s at point %d", index_text(w->algebra.c, s.index), w->point);
        }
    }
    cr_assert_gt(proved, 2000);
}

static void check_reshape(void *data) {
    World *w = data;
    Algebra *a = &w->algebra;
    begin_world(w);
    const Index *n = index_var(a, &w->variables[0]), *three = index_const(a, 3);
    const Index *flat = index_add(a, index_scale(a, index_var(a, &w->variables[1]), 4),
                                  index_var(a, &w->variables[2]));
    const Index *rows = index_div(a, flat, n);
    const Index *subscripts[] = {index_div(a, rows, three), index_mod(a, rows, three),
                                 index_mod(a, flat, n)};
    cr_assert_eq(index_flatten(a, subscripts, (const Index *[]){n, three, n}, 3), flat);
    cr_assert_eq(index_div(a, flat, index_const(a, 4)), index_var(a, &w->variables[1]));
}

static void run(void (*check)(void *world)) {
    World w = {.algebra = {.c = compiler_new()}};
    cr_assert(compiler_try(w.algebra.c, check, &w));
    compiler_free(w.algebra.c);
}

Test(index, simplifies_and_proves_soundly) { run(check_samples); }
Test(index, cancels_the_divisions_of_a_reshape) { run(check_reshape); }
