// A stable argsort. Each key becomes an unsigned number with the same order, and shares a word with
// its position, so that sorting the words breaks ties by position.
//
// A wide key may leave too little room for the position. Its leading bits then stand for it, and
// the few keys that agree in those are sorted again by the rest.
#include "runtime/sort/words.h"

#include <string.h>

typedef struct {
    const char *keys;
    DType dtype;
    uint64_t flip; // All ones for a descending sort.
    int position_bits;
    uint64_t lowest; // Of the keys' numbers, if they may not fit; otherwise 0.
    int excess_bits; // Of what is left of a number, so many do not fit.
    uint64_t *words, *spare;
} Sort;

// NaN comes last, and the two zeros are equal.
static uint64_t float_rank(uint64_t bits, int width, uint64_t infinity) {
    uint64_t sign = UINT64_C(1) << (width - 1), magnitude = bits & (sign - 1);
    uint64_t negative = -(bits >> (width - 1));
    return magnitude > infinity ? 2 * sign - 1 : sign + ((magnitude ^ negative) - negative);
}

// A number as wide as the key. `dtype` is a constant wherever speed matters.
static inline __attribute__((always_inline)) uint64_t rank_at(const Sort *s, DType dtype,
                                                              int64_t at) {
    int width = 8 * dtype_bytes(dtype);
    uint64_t bits = 0;
    memcpy(&bits, s->keys + at * (width / 8), (size_t)width / 8);
    switch (dtype) {
    case DT_BOOL: bits = bits != 0; break;
    case DT_F16: bits = float_rank(bits, width, 0x7c00); break;
    case DT_BF16: bits = float_rank(bits, width, 0x7f80); break;
    case DT_F32: bits = float_rank(bits, width, 0x7f800000); break;
    case DT_F64: bits = float_rank(bits, width, UINT64_C(0x7ff) << 52); break;
    case DT_I8:
    case DT_I16:
    case DT_I32:
    case DT_I64: bits ^= UINT64_C(1) << (width - 1); break;
    default: break;
    }
    return bits ^ s->flip >> (64 - width);
}

static int key_room(const Sort *s) { return WORD_BITS - s->position_bits; }

static uint64_t make_word(const Sort *s, uint64_t digits, int64_t position) {
    return WORD_TAG | digits << s->position_bits | (uint64_t)position;
}

static int64_t position_in(const Sort *s, uint64_t word) {
    return (int64_t)(word & ((UINT64_C(1) << s->position_bits) - 1));
}

static void list_ranks(void *sort, int64_t begin, int64_t end) {
    Sort s = *(const Sort *)sort;
    switch (s.dtype) {
#define LIST_AS(tag, name, bytes, kind)                                                            \
    case DT_##tag:                                                                                 \
        for (int64_t i = begin; i < end; i++) s.words[i] = rank_at(&s, DT_##tag, i);               \
        break;
        DTYPES(LIST_AS)
    }
}

// Every processor has vectors of this width.
typedef uint64_t Words __attribute__((vector_size(16), aligned(1), may_alias));
typedef int32_t Keys __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint32_t Ranks __attribute__((vector_size(16)));

// As rank_at, for four keys of 32 bits.
static Ranks four_ranks(const Sort *s, int64_t at) {
    Keys bits = *(const Keys *)(s->keys + 4 * at);
    if (s->dtype == DT_F32) {
        Keys magnitude = bits & INT32_MAX, negative = bits >> 31, is_nan = magnitude > 0x7f800000;
        bits = (((magnitude ^ negative) - negative) & ~is_nan) | (is_nan & INT32_MAX);
    }
    return (Ranks)bits ^ (uint32_t)(s->flip ^ (s->dtype == DT_U32 ? 0 : UINT32_C(1) << 31));
}

// The commonest keys go straight to words.
static void list_words_of_32(void *sort, int64_t begin, int64_t end) {
    Sort s = *(const Sort *)sort;
    Words tagged = {make_word(&s, 0, begin), make_word(&s, 0, begin + 1)};
    for (; begin + 4 <= end; begin += 4, tagged += 4) {
        Ranks ranks = four_ranks(&s, begin);
        Words *to = (Words *)(s.words + begin);
        to[0] = (Words)(Ranks){ranks[0], 0, ranks[1], 0} << s.position_bits | tagged;
        to[1] = (Words)(Ranks){ranks[2], 0, ranks[3], 0} << s.position_bits | (tagged + 2);
    }
    for (; begin < end; begin++) s.words[begin] = make_word(&s, rank_at(&s, s.dtype, begin), begin);
}

// The leading bits of doubles tell most of them apart, whatever their span.
static void list_words_of_doubles(void *sort, int64_t begin, int64_t end) {
    Sort s = *(const Sort *)sort;
    for (int64_t i = begin; i < end; i++)
        s.words[i] = make_word(&s, rank_at(&s, DT_F64, i) >> s.excess_bits, i);
}

static void ranks_to_words(void *sort, int64_t begin, int64_t end) {
    Sort s = *(const Sort *)sort;
    for (int64_t i = begin; i < end; i++)
        s.words[i] = make_word(&s, (s.words[i] - s.lowest) >> s.excess_bits, i);
}

static int64_t pack(Worker *worker, Sort *s, int64_t count) {
    if (dtype_bytes(s->dtype) == 4 && key_room(s) >= 32)
        return td_share_range(worker, list_words_of_32, s, count, 1);
    if (s->dtype == DT_F64 && count <= NETWORK_WORDS) {
        s->excess_bits = 64 - key_room(s);
        return td_share_range(worker, list_words_of_doubles, s, count, 2);
    }
    if (td_share_range(worker, list_ranks, s, count, 2)) return 1;
    if (8 * dtype_bytes(s->dtype) > key_room(s)) {
        WordSpan span = td_find_span(s->words, count);
        int excess = td_bit_length(span.high - span.low) - key_room(s);
        s->lowest = span.low;
        s->excess_bits = excess > 0 ? excess : 0;
    }
    return td_share_range(worker, ranks_to_words, s, count, 1);
}

static void unpack(void *sort, int64_t begin, int64_t end) {
    Sort s = *(const Sort *)sort;
    for (; begin + 2 <= end; begin += 2)
        *(Words *)(s.words + begin) &= (UINT64_C(1) << s.position_bits) - 1;
    if (begin < end) s.words[begin] = (uint64_t)position_in(&s, s.words[begin]);
}

static bool are_tied(const Sort *s, uint64_t x, uint64_t y) {
    return (x ^ y) < UINT64_C(1) << s->position_bits;
}

// The first word from `at` on that is tied with the next, or else the last.
static int64_t next_tie(const Sort *s, int64_t at, int64_t end) {
    while (at + 1 < end && !are_tied(s, s->words[at], s->words[at + 1])) at++;
    return at;
}

// Sorts again each run of words that agree but for their positions, by the keys' last `bits` bits.
static int64_t break_ties(Worker *worker, const char *site, const Sort *s, int64_t begin,
                          int64_t end, int bits) {
    int left = bits > key_room(s) ? bits - key_room(s) : 0;
    for (int64_t first = begin, next; bits && first < end; first = next) {
        first = next_tie(s, first, end);
        next = first + 1;
        if (next >= end) break;
        while (next < end && are_tied(s, s->words[first], s->words[next])) next++;
        for (int64_t i = first; i < next; i++) {
            int64_t at = position_in(s, s->words[i]);
            uint64_t rest = (rank_at(s, s->dtype, at) - s->lowest) & ((UINT64_C(1) << bits) - 1);
            s->words[i] = make_word(s, rest >> left, at);
        }
        if (td_sort_words_together(worker, site, s->words + first, s->spare, next - first) ||
            break_ties(worker, site, s, first, next, left))
            return 1;
    }
    return 0;
}

int64_t td_rt_argsort(Worker *worker, const char *site, const void *keys, int64_t dtype,
                      int64_t count, int64_t descending, int64_t *order) {
    Sort s = {.keys = keys,
              .dtype = (DType)dtype,
              .flip = descending ? UINT64_MAX : 0,
              .position_bits = td_bit_length((uint64_t)count),
              .words = (uint64_t *)order,
              .spare = td_rt_alloc(worker, count * (int64_t)sizeof *order, site)};
    if (!s.spare || pack(worker, &s, count) ||
        td_sort_words_together(worker, site, s.words, s.spare, count) ||
        break_ties(worker, site, &s, 0, count, s.excess_bits) ||
        td_share_range(worker, unpack, &s, count, 1))
        return 1;
    return td_rt_free(worker, s.spare);
}
