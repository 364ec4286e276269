// A stable argsort. Each key becomes an unsigned integer with the same order, and is paired with
// its position. A short run of pairs is sorted by insertion. A longer one is dealt into buckets by
// the highest bits in which its keys differ, and each bucket is then sorted in the same way, so the
// work soon fits in the caches, and bits that the keys share cost nothing.
#include "runtime/worker.h"

#include <math.h>
#include <string.h>

enum { INSERTION_LIMIT = 24, MAX_DIGIT_BITS = 11 };

typedef struct {
    uint64_t key;
    int64_t position;
} Pair;

static const uint64_t sign_bit = (uint64_t)1 << 63;

static uint64_t float_key(double x) {
    if (isnan(x)) return UINT64_MAX;
    Scalar bits = {.f = x + 0.0}; // Which turns -0 into 0.
    return bits.i < 0 ? -(uint64_t)bits.i : (uint64_t)bits.i | sign_bit;
}

static uint64_t key_at(DType dtype, const void *keys, int64_t i) {
    if (dtype == DT_F32) return float_key(((const float *)keys)[i]);
    Scalar value = td_element_load(dtype, keys, i);
    if (dtype_is_float(dtype)) return float_key(value.f);
    return (uint64_t)value.i ^ (dtype == DT_U64 ? 0 : sign_bit);
}

static void insertion_sort(Pair *pairs, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        Pair moved = pairs[i];
        int64_t at = i;
        for (; at > 0 && pairs[at - 1].key > moved.key; at--) pairs[at] = pairs[at - 1];
        pairs[at] = moved;
    }
}

static int bit_length(uint64_t n) { return 64 - __builtin_clzll(n); }

// Each level settles at least five bits, so the recursion is at most 13 deep.
static void sort_pairs(Pair *pairs, Pair *spare, int64_t count) {
    uint64_t low = UINT64_MAX, high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = pairs[i].key < low ? pairs[i].key : low;
        high = pairs[i].key > high ? pairs[i].key : high;
    }
    if (low == high) return;
    int bits = bit_length((uint64_t)count);
    if (bits > MAX_DIGIT_BITS) bits = MAX_DIGIT_BITS;
    int shift = bit_length(high - low) > bits ? bit_length(high - low) - bits : 0;
    int64_t buckets = (int64_t)((high - low) >> shift) + 1, ends[(1 << MAX_DIGIT_BITS) + 1];

    memset(ends, 0, (size_t)(buckets + 1) * sizeof *ends);
    for (int64_t i = 0; i < count; i++) ends[((pairs[i].key - low) >> shift) + 1]++;
    for (int64_t b = 1; b < buckets; b++) ends[b] += ends[b - 1];
    for (int64_t i = 0; i < count; i++) spare[ends[(pairs[i].key - low) >> shift]++] = pairs[i];
    memcpy(pairs, spare, (size_t)count * sizeof *pairs);
    if (shift == 0) return;

    // Neighbouring short buckets are finished by one insertion sort, as no pair leaves its own.
    int64_t finished = 0;
    for (int64_t b = 0, begin = 0; b < buckets; begin = ends[b++]) {
        if (ends[b] - begin <= INSERTION_LIMIT) continue;
        insertion_sort(pairs + finished, begin - finished);
        sort_pairs(pairs + begin, spare, ends[b] - begin);
        finished = ends[b];
    }
    insertion_sort(pairs + finished, count - finished);
}

int64_t td_rt_argsort(Worker *worker, const char *site, const void *keys, int64_t dtype,
                      int64_t count, int64_t descending, int64_t *order) {
    Pair few[INSERTION_LIMIT], *pairs = few;
    if (count > INSERTION_LIMIT) {
        int64_t bytes;
        if (__builtin_mul_overflow(count, 2 * sizeof(Pair), &bytes)) bytes = -1;
        pairs = td_rt_alloc(worker, bytes, site);
        if (!pairs) return 1;
    }
    uint64_t flip = descending ? UINT64_MAX : 0;
    for (int64_t i = 0; i < count; i++) pairs[i] = (Pair){key_at((DType)dtype, keys, i) ^ flip, i};
    if (pairs == few) {
        insertion_sort(pairs, count);
    } else {
        sort_pairs(pairs, pairs + count, count);
    }
    for (int64_t i = 0; i < count; i++) order[i] = pairs[i].position;
    return pairs == few ? 0 : td_rt_free(worker, pairs);
}
