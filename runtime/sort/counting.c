#include "runtime/sort/counting.h"

enum { DIGITS = 256 };

#define INLINE static inline __attribute__((always_inline))

INLINE void order_as(Keys keys, DType dtype, int64_t count, int64_t *order) {
    int64_t next[DIGITS + 1] = {0};
    for (int64_t i = 0; i < count; i++) next[rank_at(&keys, dtype, i) + 1]++;
    for (int digit = 1; digit < DIGITS; digit++) next[digit] += next[digit - 1];
    for (int64_t i = 0; i < count; i++) order[next[rank_at(&keys, dtype, i)]++] = i;
}

bool td_order_by_counting(const Keys *keys, int64_t count, int64_t *order) {
    if (count < DIGITS) return false;
    switch (keys->dtype) {
    case DT_BOOL: order_as(*keys, DT_BOOL, count, order); return true;
    case DT_U8: order_as(*keys, DT_U8, count, order); return true;
    case DT_I8: order_as(*keys, DT_I8, count, order); return true;
    default: return false;
    }
}

// Integers of one or two bytes, as the bits that memory holds.
typedef struct {
    const void *elements;
    void *sorted;
    int64_t count;
    unsigned flip; // Turns those bits into ranks, and back.
} Narrow;

// A mapped file may hold its tensors at any address.
typedef uint16_t Pair __attribute__((aligned(1), may_alias));

INLINE unsigned bits_at(const Narrow *n, DType dtype, int64_t at) {
    if (dtype_bytes(dtype) == 2) return ((const Pair *)n->elements)[at];
    uint8_t byte = ((const uint8_t *)n->elements)[at];
    return dtype == DT_BOOL ? byte != 0 : byte;
}

INLINE void set_bits(const Narrow *n, DType dtype, int64_t at, unsigned bits) {
    if (dtype_bytes(dtype) == 2)
        ((Pair *)n->sorted)[at] = (uint16_t)bits;
    else
        ((uint8_t *)n->sorted)[at] = (uint8_t)bits;
}

// Neighbours are often equal, and would wait for one another on one counter. So bytes get several.
INLINE int64_t count_and_fill(Worker *worker, const char *site, Narrow n, DType dtype) {
    int64_t values = dtype_bytes(dtype) == 1 ? DIGITS : DIGITS * DIGITS;
    int64_t tables = dtype_bytes(dtype) == 1 ? 4 : 1, at = 0;
    int64_t *counts = td_rt_alloc(worker, tables * values * (int64_t)sizeof *counts, site);
    if (!counts) return 1;
    memset(counts, 0, (size_t)(tables * values) * sizeof *counts);
    for (; at + tables <= n.count; at += tables)
        for (int64_t i = 0; i < tables; i++) counts[bits_at(&n, dtype, at + i) * tables + i]++;
    for (; at < n.count; at++) counts[bits_at(&n, dtype, at) * tables]++;
    for (int64_t rank = 0, start = 0; rank < values; rank++) {
        unsigned bits = (unsigned)rank ^ n.flip;
        int64_t end = start;
        for (int64_t i = 0; i < tables; i++) end += counts[bits * tables + i];
        if (dtype_bytes(dtype) == 1)
            memset((char *)n.sorted + start, (int)bits, (size_t)(end - start));
        else
            for (at = start; at < end; at++) set_bits(&n, dtype, at, bits);
        start = end;
    }
    return td_rt_free(worker, counts);
}

typedef uint16_t EightPairs __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint32_t EightRanks __attribute__((vector_size(32), aligned(4), may_alias));

INLINE void widen(const Narrow *n, DType dtype, uint32_t *ranks) {
    int64_t at = 0;
    for (; dtype_bytes(dtype) == 2 && at + 8 <= n->count; at += 8) {
        EightPairs bits = *(const EightPairs *)((const Pair *)n->elements + at) ^ (uint16_t)n->flip;
        *(EightRanks *)(ranks + at) = __builtin_convertvector(bits, EightRanks);
    }
    for (; at < n->count; at++) ranks[at] = bits_at(n, dtype, at) ^ n->flip;
}

INLINE void narrow(const Narrow *n, DType dtype, const uint32_t *ranks) {
    int64_t at = 0;
    for (; dtype_bytes(dtype) == 2 && at + 8 <= n->count; at += 8) {
        EightPairs bits = __builtin_convertvector(*(const EightRanks *)(ranks + at), EightPairs);
        *(EightPairs *)((Pair *)n->sorted + at) = bits ^ (uint16_t)n->flip;
    }
    for (; at < n->count; at++) set_bits(n, dtype, at, ranks[at] ^ n->flip);
}

INLINE int64_t sort_widened(Worker *worker, const char *site, Narrow n, DType dtype) {
    uint32_t *ranks = td_rt_alloc(worker, 2 * n.count * (int64_t)sizeof *ranks, site);
    if (!ranks) return 1;
    uint32_t *sorted = ranks + n.count;
    widen(&n, dtype, ranks);
    if (td_rt_sort(worker, site, ranks, DT_I32, n.count, false, 0, n.count, sorted)) return 1;
    narrow(&n, dtype, sorted);
    return td_rt_free(worker, ranks);
}

INLINE int64_t sort_as(Worker *worker, const char *site, Narrow n, DType dtype) {
    bool is_long = n.count >= (dtype_bytes(dtype) == 1 ? 2 * DIGITS : DIGITS * DIGITS);
    return is_long ? count_and_fill(worker, site, n, dtype) : sort_widened(worker, site, n, dtype);
}

int64_t td_rt_sort_narrow(Worker *worker, const char *site, const void *elements, int64_t dtype,
                          int64_t count, int64_t descending, void *sorted) {
    unsigned sign = dtype_bytes((DType)dtype) == 1 ? 0x80 : 0x8000;
    Narrow n = {elements, sorted, count, descending ? 2 * sign - 1 : 0};
    if (dtype == DT_I8 || dtype == DT_I16) n.flip ^= sign;
    if (dtype == DT_BOOL) return sort_as(worker, site, n, DT_BOOL);
    return sign == 0x80 ? sort_as(worker, site, n, DT_U8) : sort_as(worker, site, n, DT_I16);
}
