// A stable argsort. Each key becomes an unsigned integer with the same order, and is paired with
// its position. Neither method below branches on a key, since such a branch cannot be predicted.
//
// Few pairs are ranked by counting in short runs, which are then merged. Many are sorted by radix,
// from the lowest digit, over only the bits in which the keys differ.
#include "runtime/worker.h"

#include <math.h>
#include <string.h>

enum { RUN = 8, MAX_DIGIT_BITS = 11 };

typedef struct {
    uint64_t key;
    int64_t position;
} Pair;

static const uint64_t sign_bit = (uint64_t)1 << 63;

// The low bits of a widened float are zero, and stay so in its key.
static uint64_t float_key(double x) {
    Scalar bits = {.f = isnan(x) ? (double)NAN : x};
    uint64_t magnitude = (uint64_t)bits.i & ~sign_bit, negative = (uint64_t)(bits.i >> 63);
    return sign_bit + ((magnitude ^ negative) - negative);
}

static uint64_t key_at(DType dtype, const void *keys, int64_t i) {
    if (dtype == DT_F32) {
        float key;
        memcpy(&key, (const char *)keys + i * (int64_t)sizeof key, sizeof key);
        return float_key(key);
    }
    Scalar value = td_element_load(dtype, keys, i);
    if (dtype_is_float(dtype)) return float_key(value.f);
    return (uint64_t)value.i ^ (dtype == DT_U64 ? 0 : sign_bit);
}

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int bit_length(uint64_t n) { return 64 - __builtin_clzll(n); }

static void rank_run(const Pair *from, Pair *to, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t rank = 0;
        for (int64_t j = 0; j < i; j++) rank += from[j].key <= from[i].key;
        for (int64_t j = i + 1; j < count; j++) rank += from[j].key < from[i].key;
        to[rank] = from[i];
    }
}

static void merge(const Pair *left, const Pair *middle, const Pair *end, Pair *to) {
    const Pair *right = middle;
    while (left < middle && right < end) {
        int64_t from_right = right->key < left->key;
        *to++ = left[(right - left) & -from_right];
        right += from_right;
        left += 1 - from_right;
    }
    while (left < middle) *to++ = *left++;
    while (right < end) *to++ = *right++;
}

// Both sorts pass the pairs back and forth between two arrays, and return the one that they end in.
static Pair *merge_sort(Pair *from, Pair *to, int64_t count) {
    for (int64_t at = 0; at < count; at += RUN)
        rank_run(from + at, to + at, smaller(RUN, count - at));
    for (int64_t run = RUN; run < count; run *= 2) {
        Pair *sorted = to;
        to = from;
        from = sorted;
        for (int64_t at = 0; at < count; at += 2 * run)
            merge(from + at, from + smaller(at + run, count), from + smaller(at + 2 * run, count),
                  to + at);
    }
    return to;
}

// The keys less `base` are zero but for `passes` digits of `bits` bits, the lowest at `shift`.
typedef struct {
    uint64_t base;
    int shift, bits, passes;
} Digits;

static Digits find_digits(const Pair *pairs, int64_t count) {
    uint64_t low = UINT64_MAX, high = 0, differing = 0;
    for (int64_t i = 0; i < count; i++) {
        low = pairs[i].key < low ? pairs[i].key : low;
        high = pairs[i].key > high ? pairs[i].key : high;
        differing |= pairs[i].key ^ pairs[0].key;
    }
    if (!differing) return (Digits){0};
    int shift = __builtin_ctzll(differing), width = bit_length(high - low) - shift;
    int most = (int)smaller(MAX_DIGIT_BITS, bit_length((uint64_t)count));
    int passes = (width + most - 1) / most;
    return (Digits){low, shift, (width + passes - 1) / passes, passes};
}

static Pair *radix_sort(Pair *from, Pair *to, int64_t count, Digits digits) {
    uint64_t mask = ((uint64_t)1 << digits.bits) - 1;
    for (int pass = 0; pass < digits.passes; pass++) {
        int shift = digits.shift + pass * digits.bits;
        int64_t next[(1 << MAX_DIGIT_BITS) + 1];
        memset(next, 0, (mask + 2) * sizeof *next);
        for (int64_t i = 0; i < count; i++)
            next[((from[i].key - digits.base) >> shift & mask) + 1]++;
        for (uint64_t digit = 1; digit <= mask; digit++) next[digit] += next[digit - 1];
        for (int64_t i = 0; i < count; i++)
            to[next[(from[i].key - digits.base) >> shift & mask]++] = from[i];
        Pair *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

// A pass costs about the same in either.
static const Pair *sort_pairs(Pair *pairs, Pair *spare, int64_t count) {
    Digits digits = find_digits(pairs, count);
    if (count > RUN && digits.passes <= bit_length((uint64_t)count) - 1)
        return radix_sort(pairs, spare, count, digits);
    return merge_sort(pairs, spare, count);
}

// ---- Keys of 32 bits, of which there are many. A key and its position then fit one word.

enum { FEWEST_PACKED = 64, PACKED_PASSES = 3 };

static void pack_keys(DType dtype, const char *keys, int64_t count, uint32_t flip,
                      uint64_t *words) {
    const uint32_t top = 1U << 31, infinity = 0x7f800000;
    for (int64_t i = 0; i < count; i++) {
        uint32_t key;
        memcpy(&key, keys + i * (int64_t)sizeof key, sizeof key);
        uint32_t magnitude = key & ~top, negative = -(key >> 31);
        if (dtype == DT_F32)
            key = magnitude > infinity ? UINT32_MAX : top + ((magnitude ^ negative) - negative);
        if (dtype == DT_I32) key ^= top;
        words[i] = (uint64_t)(key ^ flip) << 32 | (uint64_t)i;
    }
}

// All digits are counted in one pass, and one that never differs is skipped.
static inline __attribute__((always_inline)) uint64_t *sort_words(uint64_t *from, uint64_t *to,
                                                                  int64_t count, int bits) {
    uint32_t next[PACKED_PASSES << MAX_DIGIT_BITS], mask = (1U << bits) - 1;
    int passes = (32 + bits - 1) / bits;
    memset(next, 0, sizeof *next * (size_t)passes << bits);
    for (int64_t i = 0; i < count; i++) {
#pragma GCC unroll 4
        for (int pass = 0; pass < passes; pass++)
            next[(pass << bits) + (from[i] >> (32 + pass * bits) & mask)]++;
    }
#pragma GCC unroll 4
    for (int pass = 0; pass < passes; pass++) {
        uint32_t *place = next + (pass << bits), total = 0;
        int shift = 32 + pass * bits;
        if (place[from[0] >> shift & mask] == count) continue;
        for (uint32_t digit = 0; digit <= mask; digit++) {
            total += place[digit];
            place[digit] = total - place[digit];
        }
        for (int64_t i = 0; i < count; i++) to[place[from[i] >> shift & mask]++] = from[i];
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

static int64_t argsort_packed(Worker *worker, const char *site, const void *keys, DType dtype,
                              int64_t count, bool descending, int64_t *order) {
    enum { WIDE_DIGITS_FROM = 4096 };
    uint64_t *words = td_rt_alloc(worker, count * (int64_t)sizeof *words, site),
             *spare = (uint64_t *)order;
    if (!words) return 1;
    pack_keys(dtype, keys, count, descending ? UINT32_MAX : 0, words);
    const uint64_t *sorted = count < WIDE_DIGITS_FROM
                                 ? sort_words(words, spare, count, 8)
                                 : sort_words(words, spare, count, MAX_DIGIT_BITS);
    for (int64_t i = 0; i < count; i++) order[i] = (uint32_t)sorted[i];
    return td_rt_free(worker, words);
}

int64_t td_rt_argsort(Worker *worker, const char *site, const void *keys, int64_t dtype,
                      int64_t count, int64_t descending, int64_t *order) {
    if (dtype_bytes((DType)dtype) == 4 && count >= FEWEST_PACKED && count <= UINT32_MAX)
        return argsort_packed(worker, site, keys, (DType)dtype, count, descending, order);
    int64_t bytes;
    if (__builtin_mul_overflow(count, 2 * sizeof(Pair), &bytes)) bytes = -1;
    Pair *pairs = td_rt_alloc(worker, bytes, site);
    if (!pairs) return 1;
    uint64_t flip = descending ? UINT64_MAX : 0;
    for (int64_t i = 0; i < count; i++) pairs[i] = (Pair){key_at((DType)dtype, keys, i) ^ flip, i};
    const Pair *sorted = sort_pairs(pairs, pairs + count, count);
    for (int64_t i = 0; i < count; i++) order[i] = sorted[i].position;
    return td_rt_free(worker, pairs);
}
