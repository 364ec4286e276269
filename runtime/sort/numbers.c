#include "runtime/sort/words.h"

#include "runtime/pool.h"
#include "runtime/worker.h"

#include <string.h>

enum {
    DIGIT_BITS = 8,
    GROUP_WORDS = 256, // Neighbouring buckets are sorted as one, up to this many words.
    FEWEST_SHARED = 1 << 15,
    SHARED_DIGIT_BITS = 10,
    SHARED_BUCKETS = 1 << SHARED_DIGIT_BITS,
    SLICES = 16,
};

static WordSpan widen(WordSpan span, WordSpan other) {
    return (WordSpan){other.low < span.low ? other.low : span.low,
                      other.high > span.high ? other.high : span.high};
}

WordSpan td_find_span(const uint64_t *words, int64_t count) {
    WordSpan span = {UINT64_MAX, 0};
    for (int64_t i = 0; i < count; i++) span = widen(span, (WordSpan){words[i], words[i]});
    return span;
}

// A word's bucket is how far it lies above `low`, less the last `shift` bits.
typedef struct {
    uint64_t low;
    int shift;
} Digit;

static Digit leading_digit(WordSpan span, int bits) {
    int width = td_bit_length(span.high - span.low);
    return (Digit){span.low, width > bits ? width - bits : 0};
}

static void count_buckets(const uint64_t *words, int64_t count, Digit digit, int64_t *sizes) {
    for (int64_t i = 0; i < count; i++) sizes[(words[i] - digit.low) >> digit.shift]++;
}

// Moves each bucket's entry in `next` from its start to its end.
static void deal(const uint64_t *from, uint64_t *to, int64_t count, Digit digit, int64_t *next) {
    for (int64_t i = 0; i < count; i++) to[next[(from[i] - digit.low) >> digit.shift]++] = from[i];
}

static void sort_into(uint64_t *words, uint64_t *other, uint64_t *result, int64_t count);

// The buckets follow one another from `start`.
static void sort_buckets(uint64_t *words, uint64_t *other, uint64_t *result, int64_t start,
                         const int64_t *ends, int64_t buckets) {
    for (int64_t i = 0; i < buckets; i++) {
        if (i + 1 < buckets && ends[i + 1] - start <= GROUP_WORDS) continue;
        sort_into(words + start, other + start, result + start, ends[i] - start);
        start = ends[i];
    }
}

// `result` is one of the two arrays. Each level of the recursion takes 6 bits or more off the span.
static void sort_into(uint64_t *words, uint64_t *other, uint64_t *result, int64_t count) {
    if (count <= NETWORK_WORDS) {
        if (count) td_sorting_network()(words, result, count);
        return;
    }
    int wanted = td_bit_length((uint64_t)count / (GROUP_WORDS / 8));
    int bits = wanted < DIGIT_BITS ? wanted : DIGIT_BITS;
    Digit digit = leading_digit(td_find_span(words, count), bits);
    int64_t next[(1 << DIGIT_BITS) + 1] = {0};
    count_buckets(words, count, digit, next + 1);
    for (int i = 1; i < 1 << bits; i++) next[i] += next[i - 1];
    deal(words, other, count, digit, next);
    sort_buckets(other, words, result, 0, next, (int64_t)1 << bits);
}

void td_sort_words(uint64_t *words, uint64_t *spare, int64_t count) {
    sort_into(words, spare, words, count);
}

typedef struct {
    RangeWork *work;
    void *data;
} SharedWork;

static int64_t run_shared_work(Worker *worker, const Scalar *captures, int64_t begin, int64_t end) {
    (void)worker;
    const SharedWork *shared = (const void *)captures;
    shared->work(shared->data, begin, end);
    return 0;
}

int64_t td_share_range(Worker *worker, RangeWork *work, void *data, int64_t count,
                       int64_t step_cycles) {
    SharedWork shared = {work, data};
    if (count && !worker->in_kernel)
        return td_pool_run(worker, run_shared_work, (const void *)&shared, count, step_cycles);
    work(data, 0, count);
    return 0;
}

// The first dealing, of which each thread does some slices.
typedef struct {
    uint64_t *words, *spare;
    int64_t count;
    Digit digit;
    WordSpan spans[SLICES];
    int64_t next[SLICES][SHARED_BUCKETS];
} Dealing;

static int64_t slice_start(const Dealing *d, int64_t slice) {
    return slice == SLICES ? d->count : d->count / SLICES * slice;
}

static int64_t slice_length(const Dealing *d, int64_t slice) {
    return slice_start(d, slice + 1) - slice_start(d, slice);
}

static void span_slices(void *dealing, int64_t begin, int64_t end) {
    Dealing *d = dealing;
    for (int64_t i = begin; i < end; i++)
        d->spans[i] = td_find_span(d->words + slice_start(d, i), slice_length(d, i));
}

static void count_slices(void *dealing, int64_t begin, int64_t end) {
    Dealing *d = dealing;
    for (int64_t i = begin; i < end; i++) {
        memset(d->next[i], 0, sizeof d->next[i]);
        count_buckets(d->words + slice_start(d, i), slice_length(d, i), d->digit, d->next[i]);
    }
}

static void sizes_to_starts(Dealing *d) {
    int64_t total = 0;
    for (int bucket = 0; bucket < SHARED_BUCKETS; bucket++) {
        for (int slice = 0; slice < SLICES; slice++) {
            total += d->next[slice][bucket];
            d->next[slice][bucket] = total - d->next[slice][bucket];
        }
    }
}

static void deal_slices(void *dealing, int64_t begin, int64_t end) {
    Dealing *d = dealing;
    for (int64_t i = begin; i < end; i++)
        deal(d->words + slice_start(d, i), d->spare, slice_length(d, i), d->digit, d->next[i]);
}

static void finish_buckets(void *dealing, int64_t begin, int64_t end) {
    const Dealing *d = dealing;
    const int64_t *ends = d->next[SLICES - 1];
    sort_buckets(d->spare, d->words, d->words, begin ? ends[begin - 1] : 0, ends + begin,
                 end - begin);
}

static bool deal_and_finish(Worker *worker, Dealing *d) {
    enum { CYCLES_A_WORD = 16 };
    int64_t slice = slice_length(d, 0), bucket = d->count / SHARED_BUCKETS;
    if (td_share_range(worker, span_slices, d, SLICES, slice)) return false;
    for (int i = 1; i < SLICES; i++) d->spans[0] = widen(d->spans[0], d->spans[i]);
    d->digit = leading_digit(d->spans[0], SHARED_DIGIT_BITS);
    if (td_share_range(worker, count_slices, d, SLICES, slice)) return false;
    sizes_to_starts(d);
    return !td_share_range(worker, deal_slices, d, SLICES, slice) &&
           !td_share_range(worker, finish_buckets, d, SHARED_BUCKETS, CYCLES_A_WORD * bucket);
}

int64_t td_sort_words_together(Worker *worker, const char *site, uint64_t *words, uint64_t *spare,
                               int64_t count) {
    if (count < FEWEST_SHARED) {
        td_sort_words(words, spare, count);
        return 0;
    }
    Dealing *d = td_rt_alloc(worker, sizeof *d, site);
    if (!d) return 1;
    d->words = words;
    d->spare = spare;
    d->count = count;
    return deal_and_finish(worker, d) ? td_rt_free(worker, d) : 1;
}
