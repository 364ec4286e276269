// The operations and conversions that have one right answer, against the plain evaluator.
#include "cpu_harness.h"

#include <float.h>
#include <inttypes.h>

enum { EDGES = 64, COUNT = 2 * EDGES * EDGES };

static const int lane_counts[] = {1, 2, 32};

static Scalar edge_value(DType t, int index) {
    static const double floats[EDGES / 2] = {0,
                                             0.1,
                                             0.5,
                                             1,
                                             1.5,
                                             2.5,
                                             3,
                                             127.5,
                                             128,
                                             255.9,
                                             256,
                                             32768,
                                             65504,
                                             65519.99,
                                             65520,
                                             0x1p-25,
                                             0x1.00001p-25,
                                             0x1.0020000001p0,
                                             0x1.0100000001p0,
                                             0x1p23 - 0.5,
                                             0x1p31,
                                             0x1p32,
                                             0x1p52 - 0.5,
                                             0x1p63,
                                             0x1p64,
                                             FLT_TRUE_MIN,
                                             FLT_MIN,
                                             FLT_MAX,
                                             DBL_TRUE_MIN,
                                             DBL_MAX,
                                             INFINITY,
                                             NAN};
    static const uint64_t integers[EDGES / 2] = {0,
                                                 1,
                                                 2,
                                                 3,
                                                 7,
                                                 8,
                                                 15,
                                                 16,
                                                 31,
                                                 32,
                                                 63,
                                                 64,
                                                 127,
                                                 128,
                                                 255,
                                                 257,
                                                 2049,
                                                 32767,
                                                 32768,
                                                 65519,
                                                 65520,
                                                 0x1000001,
                                                 0x1010001,
                                                 INT32_MAX,
                                                 0x80000000,
                                                 UINT32_MAX,
                                                 0x20000000000001,
                                                 0x1010000000000001,
                                                 0x1000001000000001,
                                                 INT64_MAX,
                                                 0x8000000000000000,
                                                 0x8000008000000001};
    if (dtype_is_float(t))
        return td_element_convert((Scalar){.f = index % 2 ? -floats[index / 2] : floats[index / 2]},
                                  DT_F64, t);
    uint64_t n = index % 2 ? -integers[index / 2] : integers[index / 2];
    return td_element_convert((Scalar){.i = t == DT_BOOL ? index % 2 : (int64_t)n}, DT_I64, t);
}

// Every pair of edge values, then random ones of all sizes.
static void *operand_buffer(Bench *b, DType t, int operand) {
    char *buffer = compiler_alloc(b->c, COUNT * sizeof(Scalar));
    uint64_t state = operand + 1;
    for (int i = 0; i < COUNT; i++) {
        uint64_t bits = next_random(&state);
        Scalar n = {.i = (int64_t)bits >> next_random(&state) % 64};
        if (i < EDGES * EDGES)
            td_element_store(t, buffer, i,
                             edge_value(t, (operand == 0   ? i
                                            : operand == 1 ? i / EDGES
                                                           : i / 7) %
                                               EDGES));
        else if (i % 2)
            memcpy(buffer + i * dtype_bytes(t), &bits, dtype_bytes(t));
        else
            td_element_store(t, buffer, i,
                             dtype_is_float(t) ? (Scalar){.f = (double)n.i / 1024} : n);
    }
    return buffer;
}

static Scalar expected_result(const Bench *b, Op op, DType t, const Scalar *operands) {
    bool rounds_twice = b->target->isa == ISA_SSE2 || b->target->isa == ISA_SSE4;
    if (op != OP_FMA || !rounds_twice) return op_evaluate(op, t, operands);
    return op_evaluate(OP_ADD, t, (Scalar[]){op_evaluate(OP_MUL, t, operands), operands[2]});
}

typedef struct {
    Op op;
    DType t;
    int lanes;
    const Scalar *fixed;
} OpCase;

static void check_op_cases(Bench *b, const OpCase *cases, int count) {
    void *inputs[ELEMENT_DTYPE_COUNT][3], *out = compiler_alloc(b->c, COUNT * sizeof(Scalar));
    for (DType t = 0; t < (DType)ELEMENT_DTYPE_COUNT; t++)
        for (int i = 0; i < 3; i++) inputs[t][i] = operand_buffer(b, t, i);
    for (const OpCase *k = cases; k < cases + count; k++)
        add_op_case(b, k->op, k->t, k->lanes, k->fixed);
    compile_bench(b);
    for (const OpCase *k = cases; k < cases + count; k++) {
        DType first = k->op == OP_SELECT ? DT_BOOL : k->t,
              t = op_info[k->op].gives_bool ? DT_BOOL : k->t;
        void *buffers[] = {inputs[first][0], inputs[k->t][1], inputs[k->t][2], out};
        run_case(b, (int)(k - cases), buffers, COUNT);
        for (int i = 0; i < COUNT; i++) {
            Scalar x[] = {td_element_load(first, buffers[0], i),
                          k->fixed ? *k->fixed : td_element_load(k->t, buffers[1], i),
                          td_element_load(k->t, buffers[2], i)};
            Scalar got = td_element_load(t, out, i), expected = expected_result(b, k->op, k->t, x);
            if (is_same(t, got, expected)) continue;
            cr_expect_fail("%s: %s on %sx%d of %" PRIx64 ", %" PRIx64 " gave %" PRIx64
                           ", not %" PRIx64,
                           b->target->name, op_info[k->op].name, dtype_name(k->t), k->lanes, x[0].i,
                           x[1].i, got.i, expected.i);
            break;
        }
    }
}

static void check_ops(Bench *b) {
    VEC(OpCase) cases = {0};
    for (Op op = 0; op <= OP_SQRT; op++)
        for (DType t = 0; t < (DType)ELEMENT_DTYPE_COUNT; t++) {
            if (!op_accepts(op, t) || !op_folds(op) || (op == OP_POW && dtype_is_float(t)))
                continue;
            for (int i = 0; i < COUNT_OF(lane_counts); i++)
                VEC_PUSH(b->c, cases, ((OpCase){op, t, lane_counts[i], NULL}));
        }
    check_op_cases(b, cases.items, cases.count);
}

Test(cpu_exact, operations) { on_runnable_levels(check_ops); }

static void check_constant_operands(Bench *b) {
    static const Op ops[] = {OP_FLOORDIV, OP_MOD, OP_POW, OP_SHR, OP_MAX};
    static const DType types[] = {DT_U8, DT_I32, DT_I64, DT_U64, DT_F32};
    static const int64_t numbers[] = {0, -1, 7, 64, -3, 1000003, INT64_MAX, INT64_MIN};
    VEC(OpCase) cases = {0};
    for (int i = 0; i < COUNT_OF(ops); i++)
        for (int j = 0; j < COUNT_OF(types); j++)
            for (int n = 0; n < COUNT_OF(numbers); n++) {
                if ((types[j] == DT_F32) != (ops[i] == OP_MAX)) continue;
                Scalar fixed = td_element_convert((Scalar){.i = numbers[n]}, DT_I64, types[j]);
                VEC_PUSH(
                    b->c, cases,
                    ((OpCase){ops[i], types[j], 8, compiler_copy(b->c, &fixed, sizeof fixed)}));
            }
    check_op_cases(b, cases.items, cases.count);
}

Test(cpu_exact, constant_operands) { on_runnable_levels(check_constant_operands); }

static void check_cast(Bench *b, int position, DType from, DType to, void *const *buffers) {
    run_case(b, position, buffers, COUNT);
    for (int i = 0; i < COUNT; i++) {
        Scalar x = td_element_load(from, buffers[0], i), got = td_element_load(to, buffers[3], i);
        if (is_same(to, got, td_element_convert(x, from, to))) continue;
        cr_expect_fail("%s, case %d: %s %" PRIx64 " became %s %" PRIx64, b->target->name, position,
                       dtype_name(from), x.i, dtype_name(to), got.i);
        return;
    }
}

static void check_casts(Bench *b) {
    enum { TYPES = ELEMENT_DTYPE_COUNT, PAIRS = TYPES * TYPES };
    static const int lanes[] = {1, 16};
    for (int i = 0; i < COUNT_OF(lanes) * PAIRS; i++)
        add_cast_case(b, i % TYPES, i / TYPES % TYPES, lanes[i / PAIRS]);
    compile_bench(b);
    void *out = compiler_alloc(b->c, COUNT * sizeof(Scalar));
    for (DType from = 0; from < (DType)TYPES; from++) {
        void *buffers[BUFFERS] = {operand_buffer(b, from, 0), [BUFFERS - 1] = out};
        for (int i = from; i < COUNT_OF(lanes) * PAIRS; i += TYPES)
            check_cast(b, i, from, i / TYPES % TYPES, buffers);
    }
}

Test(cpu_exact, conversions) { on_runnable_levels(check_casts); }
