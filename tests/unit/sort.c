#include "runtime/call.h"
#include "runtime/processor.h"
#include "runtime/sort/network.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>

static int compare(DType t, Scalar a, Scalar b) {
    if (dtype_is_float(t) && (isnan(a.f) || isnan(b.f))) return !!isnan(a.f) - !!isnan(b.f);
    if (dtype_is_float(t)) return (a.f > b.f) - (a.f < b.f);
    if (t == DT_U64) return ((uint64_t)a.i > (uint64_t)b.i) - ((uint64_t)a.i < (uint64_t)b.i);
    return (a.i > b.i) - (a.i < b.i);
}

// Strictly ordered by key and then position, so also a permutation.
static bool is_stable_order(DType t, const void *keys, int64_t count, bool descending) {
    int64_t *order = calloc((size_t)count + 1, sizeof *order);
    Worker *worker = td_call_begin(&(Call){0});
    bool ok = td_rt_argsort(worker, NULL, keys, t, count, descending, order) == 0;
    td_call_end(worker);
    for (int64_t i = 0; i < count; i++) ok &= order[i] >= 0 && order[i] < count;
    for (int64_t i = 1; ok && i < count; i++) {
        int sign =
            compare(t, td_element_load(t, keys, order[i - 1]), td_element_load(t, keys, order[i]));
        ok = sign == 0 ? order[i - 1] < order[i] : (sign > 0) == descending;
    }
    free(order);
    return ok;
}

static Scalar draw(DType t, int style) {
    static const double special[] = {NAN, -NAN, 0.0, -0.0, INFINITY, -INFINITY, 1, -1, 1e-40};
    uint64_t bits = (uint64_t)mrand48() << 32 ^ (uint32_t)mrand48();
    if (style == 1) return td_element_convert((Scalar){.f = special[bits % 9]}, DT_F64, t);
    if (style == 2) bits >>= lrand48() % 64;              // Clusters at every scale.
    if (style == 3) bits &= UINT64_C(0xc0000000000000ff); // Wide keys that differ at both ends.
    return td_element_load(t, &bits, 0);
}

Test(argsort, is_stable_for_every_type_size_and_direction) {
    static int64_t keys[70001];
    const int64_t counts[] = {0, 1, 2, 17, 33, 100, 300, 1024, 1025, 20011, 70001};
    srand48(1);
    for (DType t = 0; t < (DType)ELEMENT_DTYPE_COUNT; t++) {
        for (int i = 0; i < 11 * 4; i++) {
            int64_t count = counts[i / 4];
            for (int64_t k = 0; k < count; k++) td_element_store(t, keys, k, draw(t, i % 4));
            cr_assert(is_stable_order(t, keys, count, false) &&
                          is_stable_order(t, keys, count, true),
                      "%s[%d], style %d", dtype_name(t), (int)count, i % 4);
        }
    }
}

static void check_every_count(Network *network) {
    static uint64_t words[NETWORK_WORDS];
    for (int64_t count = 0; count <= NETWORK_WORDS; count++) {
        // 1031 is a prime above every count, so this shuffles.
        for (int64_t i = 0; i < count; i++) words[i] = WORD_TAG + (uint64_t)(i * 1031 % count);
        network(words, words, count);
        for (int64_t i = 0; i < count; i++) cr_assert_eq(words[i], WORD_TAG + (uint64_t)i);
    }
}

Test(argsort, each_network_that_runs_here_sorts_every_count) {
    check_every_count(td_portable_network);
#if defined(__x86_64__)
    if (td_native_isa() >= ISA_AVX2) check_every_count(td_avx2_network);
    if (td_native_isa() >= ISA_AVX512) check_every_count(td_avx512_network);
#endif
}
