// A sorter, written once for every width of number and of vector.
//
// A file defines BITS, LANES, NETWORK_COUNT, the attribute TARGET and SORTER_NAME, includes this,
// and then defines the functions that are only declared here.
#include "runtime/sort/sorter.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline)) TARGET

#if BITS == 32
typedef int32_t Number;
typedef uint32_t Unsigned;
#define LARGEST INT32_MAX
#define INFINITE INT32_C(0x7f800000)
#else
typedef int64_t Number;
typedef uint64_t Unsigned;
#define LARGEST INT64_MAX
#define INFINITE (INT64_C(0x7ff) << 52)
#endif

typedef Number Row __attribute__((vector_size(BITS / 8 * LANES)));

// Only AVX-512 has the extremes of wide integers.
#define COMPARES_DOUBLES (BITS == 64 && LANES < 8)

// Of each pair of lanes. Where those are compared as doubles, they are positive and normal, or
// infinite.
INLINE Row lower(Row x, Row y);
INLINE Row higher(Row x, Row y);

// Lane i of the result is lane i ^ `flips`.
INLINE Row exchange(Row x, int flips);

// `late` in the lanes whose number has `bit`, and `early` in the others.
INLINE Row blend(Row early, Row late, int bit);

// Stores the lanes up to `pivot` from `low` on, and the others just before `end`, and tells how
// many those are. It may overwrite a whole row's room at both places, which are the same or lie
// apart.
INLINE int deal(Row x, Number pivot, Number *low, Number *end);

INLINE Row load(const Number *from) {
    Row x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store(Number *to, Row x) { memcpy(to, &x, sizeof x); }

INLINE Row choose(Row mask, Row x, Row y) { return (x & mask) | (y & ~mask); }

// With no branch to mispredict. There must be room for one.
INLINE int deal_one(Number x, Number pivot, Number *low, Number *end) {
    *low = end[-1] = x;
    return x > pivot;
}

#include "runtime/sort/network_body.h"

// What is left over goes first, so that the room between the ends is always whole rows.
static TARGET int64_t partition(const void *source, void *to, int64_t count, int64_t pivot) {
    const Number *from = source;
    Number *low = to, *end = low + count;
    int64_t at = 0;
    for (; at < count % LANES; at++) {
        int above = deal_one(from[at], (Number)pivot, low, end);
        low += 1 - above;
        end -= above;
    }
#pragma GCC unroll 2
    for (; at < count; at += LANES) {
        int above = deal(load(from + at), (Number)pivot, low, end);
        low += LANES - above;
        end -= above;
    }
    return low - (Number *)to;
}

INLINE NumberSpan widen(NumberSpan span, Number low, Number high) {
    return (NumberSpan){low < span.low ? low : span.low, high > span.high ? high : span.high};
}

static TARGET NumberSpan find_span(const void *source, int64_t count) {
    const Number *numbers = source;
    Row low = numbers[0] + (Row){0}, high = low;
    NumberSpan span = {numbers[0], numbers[0]};
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        Row x = load(numbers + at);
        low = choose(x < low, x, low);
        high = choose(x > high, x, high);
    }
    for (; at < count; at++) span = widen(span, numbers[at], numbers[at]);
    for (int lane = 0; lane < LANES; lane++) span = widen(span, low[lane], high[lane]);
    return span;
}

// A negative float's magnitude counts downwards. Doing this twice undoes it.
INLINE Row turn_negatives(Row x, Encoding encoding) {
    return x ^ ((x < 0) & (encoding.is_float ? LARGEST : 0));
}

INLINE Row encode_row(Row x, Encoding encoding, Row *unusual) {
    *unusual |= ((x & LARGEST) > INFINITE) | (x == ~LARGEST);
    return turn_negatives(x, encoding) ^ (Number)encoding.flip;
}

static TARGET bool encode(const void *source, void *target, int64_t count, Encoding encoding) {
    const Number *from = source;
    Number *to = target, any = 0;
    Row unusual = {0};
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES)
        store(to + at, encode_row(load(from + at), encoding, &unusual));
    if (count > LANES && at < count) {
        store(to + count - LANES, encode_row(load(from + count - LANES), encoding, &unusual));
        at = count;
    }
    for (; at < count; at++) to[at] = encode_row(from[at] + (Row){0}, encoding, &unusual)[0];
    for (int lane = 0; lane < LANES; lane++) any |= unusual[lane];
    return any && encoding.is_float;
}

static TARGET void decode(void *target, int64_t count, Encoding encoding) {
    Number *numbers = target;
    Row flip = (Number)encoding.flip + (Row){0};
    if (count < LANES) {
        for (int64_t at = 0; at < count; at++)
            numbers[at] = turn_negatives(numbers[at] ^ flip, encoding)[0];
        return;
    }
    Row last = load(numbers + count - LANES);
    for (int64_t at = 0; at + LANES < count; at += LANES)
        store(numbers + at, turn_negatives(load(numbers + at) ^ flip, encoding));
    store(numbers + count - LANES, turn_negatives(last ^ flip, encoding));
}

const Sorter SORTER_NAME = {BITS / 8, NETWORK_COUNT, COMPARES_DOUBLES ? NETWORK_SPAN : UINT64_MAX,
                            network,  partition,     find_span,
                            encode,   decode};
