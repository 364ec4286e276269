// A stable argsort. Each key's rank shares a word with its position, so that sorting the words
// breaks ties by position.
//
// A wide key may leave too little room for the position. Its leading bits then stand for it, and
// the few keys that agree in those are sorted again by the rest.
#include "runtime/sort/counting.h"
#include "runtime/sort/numbers.h"

enum { WORD_BITS = 62 }; // So that the network can take any words.

typedef struct {
    Keys keys;
    const char *site;
    int position_bits;
    uint64_t lowest; // Of the keys' ranks, if they may not fit; otherwise 0.
    int excess_bits; // Of what is left of a rank, so many do not fit.
    uint64_t *words, *spare;
} Sort;

static int key_room(const Sort *s) { return WORD_BITS - s->position_bits; }

static uint64_t make_word(const Sort *s, uint64_t digits, int64_t position) {
    return digits << s->position_bits | (uint64_t)position;
}

static int64_t position_in(const Sort *s, uint64_t word) {
    return (int64_t)(word & ((UINT64_C(1) << s->position_bits) - 1));
}

static void list_ranks(void *sort, int64_t begin, int64_t end) {
    Sort s = *(const Sort *)sort;
    switch (s.keys.dtype) {
#define LIST_AS(tag, name, bytes, kind)                                                            \
    case DT_##tag:                                                                                 \
        for (int64_t i = begin; i < end; i++) s.words[i] = rank_at(&s.keys, DT_##tag, i);          \
        break;
        DTYPES(LIST_AS)
    }
}

typedef uint64_t Words __attribute__((vector_size(16), aligned(1), may_alias));

// The commonest keys go straight to words.
static void list_words_of_32(void *sort, int64_t begin, int64_t end) {
    Sort s = *(const Sort *)sort;
    Words positions = {make_word(&s, 0, begin), make_word(&s, 0, begin + 1)};
    for (; begin + 4 <= end; begin += 4, positions += 4) {
        Ranks ranks = four_ranks(&s.keys, begin);
        Words *to = (Words *)(s.words + begin);
        to[0] = (Words)(Ranks){ranks[0], 0, ranks[1], 0} << s.position_bits | positions;
        to[1] = (Words)(Ranks){ranks[2], 0, ranks[3], 0} << s.position_bits | (positions + 2);
    }
    for (; begin < end; begin++)
        s.words[begin] = make_word(&s, rank_at(&s.keys, s.keys.dtype, begin), begin);
}

// The leading bits of doubles tell most of them apart, whatever their span.
static void list_words_of_doubles(void *sort, int64_t begin, int64_t end) {
    Sort s = *(const Sort *)sort;
    for (int64_t i = begin; i < end; i++)
        s.words[i] = make_word(&s, rank_at(&s.keys, DT_F64, i) >> s.excess_bits, i);
}

static void ranks_to_words(void *sort, int64_t begin, int64_t end) {
    Sort s = *(const Sort *)sort;
    for (int64_t i = begin; i < end; i++)
        s.words[i] = make_word(&s, (s.words[i] - s.lowest) >> s.excess_bits, i);
}

static void measure_ranks(Sort *s, int64_t count) {
    uint64_t low = UINT64_MAX, high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = s->words[i] < low ? s->words[i] : low;
        high = s->words[i] > high ? s->words[i] : high;
    }
    int excess = td_bit_length(high - low) - key_room(s);
    s->lowest = low;
    s->excess_bits = excess > 0 ? excess : 0;
}

static int64_t pack(Worker *worker, Sort *s, int64_t count) {
    if (dtype_bytes(s->keys.dtype) == 4 && key_room(s) >= 32)
        return td_share_range(worker, list_words_of_32, s, count, 1);
    if (s->keys.dtype == DT_F64) {
        s->excess_bits = 64 - key_room(s);
        return td_share_range(worker, list_words_of_doubles, s, count, 2);
    }
    if (td_share_range(worker, list_ranks, s, count, 2)) return 1;
    if (8 * dtype_bytes(s->keys.dtype) > key_room(s)) measure_ranks(s, count);
    return td_share_range(worker, ranks_to_words, s, count, 1);
}

static void unpack(void *sort, int64_t begin, int64_t end) {
    Sort s = *(const Sort *)sort;
    for (; begin + 2 <= end; begin += 2)
        *(Words *)(s.words + begin) &= (UINT64_C(1) << s.position_bits) - 1;
    if (begin < end) s.words[begin] = (uint64_t)position_in(&s, s.words[begin]);
}

static int64_t sort_words(Worker *worker, const Sort *s, int64_t first, int64_t count) {
    NumberSort words = {td_sorter(8),   s->words + first,
                        s->spare,       count,
                        .end = count,   .span = {0, (INT64_C(1) << WORD_BITS) - 1},
                        .site = s->site};
    return td_sort_numbers(worker, &words);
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
static int64_t break_ties(Worker *worker, const Sort *s, int64_t begin, int64_t end, int bits) {
    int left = bits > key_room(s) ? bits - key_room(s) : 0;
    for (int64_t first = begin, next; bits && first < end; first = next) {
        first = next_tie(s, first, end);
        next = first + 1;
        if (next >= end) break;
        while (next < end && are_tied(s, s->words[first], s->words[next])) next++;
        for (int64_t i = first; i < next; i++) {
            int64_t at = position_in(s, s->words[i]);
            uint64_t rest =
                (rank_at(&s->keys, s->keys.dtype, at) - s->lowest) & ((UINT64_C(1) << bits) - 1);
            s->words[i] = make_word(s, rest >> left, at);
        }
        if (sort_words(worker, s, first, next - first) || break_ties(worker, s, first, next, left))
            return 1;
    }
    return 0;
}

int64_t td_rt_argsort(Worker *worker, const char *site, const void *keys, int64_t dtype,
                      int64_t count, int64_t descending, int64_t *order) {
    Sort s = {.keys = {keys, (DType)dtype, descending ? UINT64_MAX : 0},
              .site = site,
              .position_bits = td_bit_length((uint64_t)count),
              .words = (uint64_t *)order};
    if (td_order_by_counting(&s.keys, count, order)) return 0;
    SmallSpare small;
    s.spare = td_take_spare(worker, &small, count * (int64_t)sizeof *order, site);
    if (!s.spare || pack(worker, &s, count) || sort_words(worker, &s, 0, count) ||
        break_ties(worker, &s, 0, count, s.excess_bits) ||
        td_share_range(worker, unpack, &s, count, 1))
        return 1;
    return td_drop_spare(worker, &small, s.spare);
}
