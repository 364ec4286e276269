// Many wide numbers that are spread evenly are first dealt into buckets by their leading bits. That
// is one pass, which threads can share, in place of up to ten splits.
#include "runtime/sort/parts.h"

#include <string.h>

enum { FEWEST = 1 << 14, DIGIT_BITS = 10, BUCKETS = 1 << DIGIT_BITS, SLICES = 16, SAMPLES = 64 };

// A number's bucket is how far it lies above `low`, less the last `shift` bits.
typedef struct {
    uint64_t low;
    int shift;
} Digit;

static Digit leading_digit(NumberSpan span, int bits) {
    int width = td_bit_length(width_of(span));
    return (Digit){(uint64_t)span.low, width > bits ? width - bits : 0};
}

static uint64_t bucket_of(Digit digit, int64_t number) {
    return ((uint64_t)number - digit.low) >> digit.shift;
}

bool td_suits_buckets(const NumberSort *s) {
    if (s->sorter->bytes != 8 || s->count < FEWEST || s->end - s->first < s->count / 2)
        return false;
    int64_t samples[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        samples[i] = ((const int64_t *)s->numbers)[s->count / SAMPLES * i];
    Digit digit = leading_digit(s->sorter->span(samples, SAMPLES), DIGIT_BITS);
    bool is_taken[BUCKETS] = {false};
    int shared = 0;
    for (int i = 0; i < SAMPLES; i++) {
        shared += is_taken[bucket_of(digit, samples[i])];
        is_taken[bucket_of(digit, samples[i])] = true;
    }
    return shared < SAMPLES / 4;
}

typedef struct {
    const NumberSort *sort;
    Digit digit;
    int bits;
    NumberSpan spans[SLICES];
    int64_t next[SLICES][BUCKETS]; // A bucket's size, then its start, and at last its end.
} Dealing;

static const int64_t *slice_start(const Dealing *d, int64_t slice) {
    int64_t count = d->sort->count;
    return (const int64_t *)d->sort->numbers + (slice == SLICES ? count : count / SLICES * slice);
}

static void span_slices(void *dealing, int64_t begin, int64_t end) {
    Dealing *d = dealing;
    for (int64_t i = begin; i < end; i++)
        d->spans[i] =
            d->sort->sorter->span(slice_start(d, i), slice_start(d, i + 1) - slice_start(d, i));
}

static void count_slices(void *dealing, int64_t begin, int64_t end) {
    Dealing *d = dealing;
    Digit digit = d->digit;
    for (int64_t i = begin; i < end; i++) {
        int64_t *sizes = memset(d->next[i], 0, sizeof *sizes << d->bits);
        for (const int64_t *at = slice_start(d, i), *stop = slice_start(d, i + 1); at < stop; at++)
            sizes[bucket_of(digit, *at)]++;
    }
}

static void sizes_to_starts(Dealing *d) {
    int64_t total = 0;
    for (int bucket = 0; bucket < 1 << d->bits; bucket++) {
        for (int slice = 0; slice < SLICES; slice++) {
            total += d->next[slice][bucket];
            d->next[slice][bucket] = total - d->next[slice][bucket];
        }
    }
}

static void deal_slices(void *dealing, int64_t begin, int64_t end) {
    Dealing *d = dealing;
    Digit digit = d->digit;
    int64_t *to = d->sort->spare;
    for (int64_t i = begin; i < end; i++)
        for (const int64_t *at = slice_start(d, i), *stop = slice_start(d, i + 1); at < stop;
             at++) {
            int64_t number = *at;
            to[d->next[i][bucket_of(digit, number)]++] = number;
        }
}

static void finish_buckets(void *dealing, int64_t begin, int64_t end) {
    const Dealing *d = dealing;
    const int64_t *ends = d->next[SLICES - 1];
    for (int64_t i = begin; i < end; i++) {
        Part part = {.start = i ? ends[i - 1] : 0, .span = d->spans[0], .is_in_spare = true};
        part.count = ends[i] - part.start;
        td_sort_part(d->sort, part);
    }
}

static bool deal_and_finish(Worker *worker, Dealing *d) {
    enum { CYCLES_A_NUMBER = 16 };
    int64_t slice = d->sort->count / SLICES, bucket = d->sort->count >> d->bits;
    if (td_share_range(worker, span_slices, d, SLICES, slice)) return false;
    for (int i = 1; i < SLICES; i++) {
        if (d->spans[i].low < d->spans[0].low) d->spans[0].low = d->spans[i].low;
        if (d->spans[i].high > d->spans[0].high) d->spans[0].high = d->spans[i].high;
    }
    d->digit = leading_digit(d->spans[0], d->bits);
    if (td_share_range(worker, count_slices, d, SLICES, slice)) return false;
    sizes_to_starts(d);
    return !td_share_range(worker, deal_slices, d, SLICES, slice) &&
           !td_share_range(worker, finish_buckets, d, (int64_t)1 << d->bits,
                           CYCLES_A_NUMBER * bucket);
}

int64_t td_sort_by_buckets(Worker *worker, const NumberSort *s) {
    Dealing *d = td_rt_alloc(worker, sizeof *d, s->site);
    if (!d) return 1;
    d->sort = s;
    d->bits = td_bit_length((uint64_t)(2 * s->count / s->sorter->network_count));
    if (d->bits > DIGIT_BITS) d->bits = DIGIT_BITS;
    return deal_and_finish(worker, d) ? td_rt_free(worker, d) : 1;
}
