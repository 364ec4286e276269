#include "runtime/call.h"
#include "runtime/processor.h"
#include "runtime/sort/sorter.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int compare(DType t, Scalar a, Scalar b) {
    if (dtype_is_float(t) && (isnan(a.f) || isnan(b.f))) return !!isnan(a.f) - !!isnan(b.f);
    if (dtype_is_float(t)) return (a.f > b.f) - (a.f < b.f);
    if (t == DT_U64) return ((uint64_t)a.i > (uint64_t)b.i) - ((uint64_t)a.i < (uint64_t)b.i);
    return (a.i > b.i) - (a.i < b.i);
}

typedef struct {
    Worker *worker;
    DType dtype;
    const char *keys;
    int64_t count;
    bool descending;
    int64_t *order;
    char *room;
} Trial;

// Strictly ordered by key and then position, so also a permutation.
static bool gives_stable_order(const Trial *t) {
    const int64_t *order = t->order;
    bool ok = !td_rt_argsort(t->worker, NULL, t->keys, t->dtype, t->count, t->descending, t->order);
    for (int64_t i = 0; i < t->count; i++) ok &= order[i] >= 0 && order[i] < t->count;
    for (int64_t i = 1; ok && i < t->count; i++) {
        int sign = compare(t->dtype, td_element_load(t->dtype, t->keys, order[i - 1]),
                           td_element_load(t->dtype, t->keys, order[i]));
        ok = sign == 0 ? order[i - 1] < order[i] : (sign > 0) == t->descending;
    }
    return ok;
}

static bool gives_first(const Trial *t, int64_t wanted) {
    if (wanted > t->count) return true;
    return !td_rt_argsort_first(t->worker, NULL, t->keys, t->dtype, t->count, t->descending, wanted,
                                (int64_t *)t->room) &&
           !memcmp(t->room, t->order, (size_t)wanted * sizeof *t->order);
}

// To the last bit, which tells zeros and NaNs apart.
static bool gives_keys(const Trial *t, int64_t first, int64_t end) {
    int64_t bytes = dtype_bytes(t->dtype);
    if (dtype_is_half(t->dtype)) return true;
    bool ok = bytes < 4 ? !td_rt_sort_narrow(t->worker, NULL, t->keys, t->dtype, t->count,
                                             t->descending, t->room)
                        : !td_rt_sort(t->worker, NULL, t->keys, t->dtype, t->count, t->descending,
                                      first, end, t->room);
    for (int64_t i = first > 0 ? first : 0; ok && i < end && i < t->count; i++)
        ok = !memcmp(t->room + i * bytes, t->keys + t->order[i] * bytes, (size_t)bytes);
    return ok;
}

static const char *first_fault(const Trial *t) {
    int64_t count = t->count;
    if (!gives_stable_order(t)) return "the order";
    if (!gives_first(t, 0) || !gives_first(t, 1) || !gives_first(t, 64) ||
        !gives_first(t, count / 9) || !gives_first(t, count))
        return "the first few";
    if (!gives_keys(t, 0, count) || !gives_keys(t, count / 2, count / 2 + 1) ||
        !gives_keys(t, -5, count / 3) || !gives_keys(t, count - 2, count + 9))
        return "the sorted keys";
    return NULL;
}

enum { STYLES = 8 };

static Scalar draw(DType t, int style, int64_t at) {
    static const double special[] = {NAN, -NAN, 0.0, -0.0, INFINITY, -INFINITY, 1, -1, 1e-40};
    uint64_t bits = (uint64_t)mrand48() << 32 ^ (uint32_t)mrand48();
    double plain[] = {special[bits % 9], drand48() * 200 - 100, (double)at,
                      bits % 20 ? 7 : drand48() * 99};
    if (style >= 4) return td_element_convert((Scalar){.f = plain[style - 4]}, DT_F64, t);
    if (style == 1) bits >>= lrand48() % 64;              // Clusters at every scale.
    if (style == 2) bits &= UINT64_C(0xc0000000000000ff); // Wide keys that differ at both ends.
    if (style == 3) bits = bits % 2 ? UINT64_MAX >> bits % 4 / 2 : 0; // The ends of the range.
    return td_element_load(t, &bits, 0);
}

Test(sort, is_stable_for_every_type_size_and_direction) {
    static int64_t keys[70001], order[70001], room[70001];
    const int64_t counts[] = {0, 1, 2, 17, 33, 100, 300, 512, 1025, 5000, 70001};
    srand48(1);
    Trial t = {td_call_begin(&(Call){0}), .keys = (char *)keys, .order = order,
               .room = (char *)room};
    for (t.dtype = 0; t.dtype < (DType)ELEMENT_DTYPE_COUNT; t.dtype++) {
        for (int i = 0; i < 11 * STYLES * 2; i++) {
            t.count = counts[i / STYLES / 2];
            t.descending = i % 2;
            for (int64_t k = 0; k < t.count; k++)
                td_element_store(t.dtype, keys, k, draw(t.dtype, i / 2 % STYLES, k));
            const char *fault = first_fault(&t);
            cr_assert_null(fault, "%s of %s[%d], style %d", fault, dtype_name(t.dtype),
                           (int)t.count, i / 2 % STYLES);
        }
    }
    td_call_end(t.worker);
}

Test(sort, narrow_keys_may_lie_at_an_odd_address) {
    static int16_t keys[70002], sorted[70001];
    const int64_t counts[] = {100, 70001};
    char *odd = (char *)keys + 1;
    Worker *worker = td_call_begin(&(Call){0});
    for (int i = 0; i < 2; i++) {
        // Pairs and triples of equal keys, from the largest down.
        for (int64_t k = 0; k < counts[i]; k++)
            memcpy(odd + 2 * k, &(int16_t){(int16_t)((counts[i] - 1 - k) * 2 / 5 - 9)}, 2);
        bool ok = !td_rt_sort_narrow(worker, NULL, odd, DT_I16, counts[i], false, sorted);
        for (int64_t k = 0; k < counts[i]; k++) ok &= sorted[k] == k * 2 / 5 - 9;
        cr_assert(ok, "%d keys", (int)counts[i]);
    }
    td_call_end(worker);
}

static void check_every_count(const Sorter *sorter) {
    static int64_t from[1024], to[1024 + 1];
    DType t = sorter->bytes == 4 ? DT_I32 : DT_I64;
    for (int64_t count = 1; count <= sorter->network_count; count++) {
        // 1031 is a prime above every count, so this shuffles.
        for (int64_t i = 0; i < count; i++)
            td_element_store(t, from, i, (Scalar){.i = i * 1031 % count - 99});
        td_element_store(t, to, count, (Scalar){.i = 5000});
        NumberSpan span = sorter->span(from, count);
        bool ok = span.low == -99 && span.high == count - 100;
        ok &= sorter->partition(from, to, count, count / 3 - 100) == count / 3;
        for (int64_t i = 0; i < count; i++)
            ok &= (td_element_load(t, to, i).i < count / 3 - 99) == (i < count / 3);
        sorter->network(to, to, count, -99);
        for (int64_t i = 0; i < count; i++) ok &= td_element_load(t, to, i).i == i - 99;
        cr_assert(ok && td_element_load(t, to, count).i == 5000, "%d numbers", (int)count);
    }
}

Test(sort, each_sorter_that_runs_here_takes_every_count) {
    check_every_count(&td_portable_sorter_32);
    check_every_count(&td_portable_sorter_64);
#if defined(__x86_64__)
    if (td_native_isa() < ISA_AVX2) return;
    check_every_count(&td_avx2_sorter_32);
    check_every_count(&td_avx2_sorter_64);
    if (td_native_isa() < ISA_AVX512) return;
    check_every_count(&td_avx512_sorter_32);
    check_every_count(&td_avx512_sorter_64);
#endif
}
