// The inline maths against libm's long double functions. Setting TD_MATHS_SAMPLES takes that many
// samples a function, and prints the largest errors.
#include "cpu_harness.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

enum { EDGES = 64, BATCH = 2 * EDGES * EDGES, DEFAULT_SAMPLES = 4 * BATCH };

static long double inverse_root(long double x) { return 1 / sqrtl(x); }

typedef struct {
    Op op;
    double ulps; // The error allowed.
    long double (*unary)(long double);
    long double (*binary)(long double, long double);
} Maths;

static const Maths functions[] = {
    {OP_RSQRT, 1.5, inverse_root, NULL},
    {OP_EXP, 1.5, expl, NULL},
    {OP_EXP2, 1.5, exp2l, NULL},
    {OP_EXPM1, 2.5, expm1l, NULL},
    {OP_LOG, 1.5, logl, NULL},
    {OP_LOG2, 2.5, log2l, NULL},
    {OP_LOG1P, 2, log1pl, NULL},
    {OP_POW, 2, NULL, powl},
    {OP_SIN, 2.5, sinl, NULL},
    {OP_COS, 2.5, cosl, NULL},
    {OP_TAN, 4.5, tanl, NULL},
    {OP_ASIN, 3, asinl, NULL},
    {OP_ACOS, 2, acosl, NULL},
    {OP_ATAN, 2, atanl, NULL},
    {OP_ATAN2, 2.5, NULL, atan2l},
    {OP_SINH, 2.5, sinhl, NULL},
    {OP_COSH, 2, coshl, NULL},
    {OP_TANH, 3.5, tanhl, NULL},
    {OP_ERF, 5, erfl, NULL},
};

static double edge_value(int index) {
    static const double edges[EDGES / 2] = {0,          0.5,        1,           2,
                                            3,          4,          1 - 0x1p-24, 1 + 0x1p-52,
                                            M_PI_2,     M_PI,       88.72283,    89.4,
                                            103.9,      104,        128,         149,
                                            709.78,     710.4,      745.1,       1074,
                                            0x1p23 + 1, 0x1p52 + 1, 1e22,        FLT_TRUE_MIN,
                                            FLT_MIN,    FLT_MAX,    0x1.8p-127,  DBL_TRUE_MIN,
                                            DBL_MIN,    DBL_MAX,    INFINITY,    NAN};
    return index % 2 ? -edges[index / 2] : edges[index / 2];
}

static double uniform(uint64_t *state) { return (double)(int64_t)next_random(state) * 0x1p-63; }

static double sample(DType t, uint64_t *state) {
    uint64_t kind = next_random(state) % 8, bits = next_random(state);
    if (kind == 0) return td_element_load(t, &bits, 0).f;
    if (kind == 1) return 1 + ldexp(uniform(state), -(int)(bits % 24));
    if (kind == 2) return M_PI_2 * (double)(bits >> (24 + bits % 40));
    return ldexp(uniform(state), kind < 6 ? (int)kind - 3 : (int)(bits % 24) - 12);
}

// The first batch starts with every pair of edge values. Some powers are spread over the type's
// whole range, where the logarithm's error counts most.
static void fill_batch(void *const *buffers, Op op, DType t, bool is_first, uint64_t *state) {
    for (int i = 0; i < BATCH; i++) {
        bool is_edge = is_first && i < EDGES * EDGES;
        double x = is_edge ? edge_value(i % EDGES) : sample(t, state);
        double y = is_edge ? edge_value(i / EDGES) : sample(t, state);
        if (op == OP_POW && !is_edge && i % 2)
            y = uniform(state) * (t == DT_F32 ? 104 : 745) / log(fabs(x));
        td_element_store(t, buffers[0], i, (Scalar){.f = x});
        td_element_store(t, buffers[1], i, (Scalar){.f = y});
    }
}

// The error is infinite unless NaN and the sign are right, and an infinity or exact zero is met.
static double ulp_error(DType t, double got, long double exact) {
    if (isnan(exact) || isnan(got)) return isnan(exact) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(exact)) return INFINITY;
    double nearest = t == DT_F32 ? (float)exact : (double)exact;
    if (isinf(nearest) || exact == 0) return got == nearest ? 0 : INFINITY;
    int lowest = t == DT_F32 ? FLT_MIN_EXP - 1 : DBL_MIN_EXP - 1;
    int exponent = ilogbl(exact) < lowest ? lowest : ilogbl(exact);
    return (double)ldexpl(fabsl(got - exact), (t == DT_F32 ? 23 : 52) - exponent);
}

// The vector case is at `position`, and the scalar one follows it.
static void check_function(Bench *b, const Maths *f, DType t, int position) {
    const char *setting = getenv("TD_MATHS_SAMPLES");
    int64_t samples = setting ? strtoll(setting, NULL, 10) : DEFAULT_SAMPLES;
    static Scalar xs[BATCH], ys[BATCH], from_vectors[BATCH], from_scalars[BATCH];
    uint64_t state = 1;
    double worst = 0, worst_x = 0, worst_y = 0;
    bool scalars_agree = true;
    for (int64_t done = 0; done < samples; done += BATCH) {
        fill_batch((void *[]){xs, ys}, f->op, t, done == 0, &state);
        run_case(b, position, (void *[]){xs, ys, NULL, from_vectors}, BATCH);
        run_case(b, position + 1, (void *[]){xs, ys, NULL, from_scalars}, BATCH);
        for (int i = 0; i < BATCH; i++) {
            double x = td_element_load(t, xs, i).f, y = td_element_load(t, ys, i).f;
            Scalar got = td_element_load(t, from_vectors, i);
            scalars_agree &= is_same(t, got, td_element_load(t, from_scalars, i));
            double error = ulp_error(t, got.f, f->unary ? f->unary(x) : f->binary(x, y));
            if (error <= worst) continue;
            worst = error;
            worst_x = x;
            worst_y = y;
        }
    }
    const char *what =
        string_format(b->c, "%s %s %s", b->target->name, dtype_name(t), op_info[f->op].name);
    if (setting) printf("%s %.2f\n", what, worst);
    cr_expect(worst <= f->ulps, "%s is %.2f ulp off at %a, %a", what, worst, worst_x, worst_y);
    cr_expect(scalars_agree, "%s differs between scalars and lanes", what);
}

static void check_functions(Bench *b, DType t) {
    for (int i = 0; i < COUNT_OF(functions); i++) {
        add_op_case(b, functions[i].op, t, 16, NULL);
        add_op_case(b, functions[i].op, t, 1, NULL);
    }
    compile_bench(b);
    for (int i = 0; i < COUNT_OF(functions); i++) check_function(b, &functions[i], t, 2 * i);
}

static void check_f32(Bench *b) { check_functions(b, DT_F32); }
static void check_f64(Bench *b) { check_functions(b, DT_F64); }

Test(cpu_maths, f32) { on_runnable_levels(check_f32); }
Test(cpu_maths, f64) { on_runnable_levels(check_f64); }

static void check_round_answers(Bench *b) {
    static const struct {
        Op op;
        double x, y, answer;
    } answers[] = {{OP_EXP, 0, 0, 1},     {OP_EXP2, 10, 0, 1024}, {OP_LOG2, 0.125, 0, -3},
                   {OP_RSQRT, 4, 0, 0.5}, {OP_RSQRT, 1, 0, 1},    {OP_COS, 0, 0, 1},
                   {OP_COSH, 0, 0, 1},    {OP_TANH, -30, 0, -1},  {OP_ERF, 30, 0, 1},
                   {OP_POW, 2, 10, 1024}, {OP_POW, -3, 3, -27},   {OP_POW, 9, 0.5, 3},
                   {OP_POW, 10, 2, 100}};
    for (int i = 0; i < 2 * COUNT_OF(answers); i++)
        add_op_case(b, answers[i / 2].op, i % 2 ? DT_F64 : DT_F32, 1, NULL);
    compile_bench(b);
    for (int i = 0; i < 2 * COUNT_OF(answers); i++) {
        DType t = i % 2 ? DT_F64 : DT_F32;
        Scalar x, y, out;
        td_element_store(t, &x, 0, (Scalar){.f = answers[i / 2].x});
        td_element_store(t, &y, 0, (Scalar){.f = answers[i / 2].y});
        run_case(b, i, (void *[]){&x, &y, NULL, &out}, 1);
        double got = td_element_load(t, &out, 0).f;
        cr_expect_eq(got, answers[i / 2].answer, "%s: %s %s of %g gave %a", b->target->name,
                     dtype_name(t), op_info[answers[i / 2].op].name, answers[i / 2].x, got);
    }
}

Test(cpu_maths, round_answers_are_exact) { on_runnable_levels(check_round_answers); }
