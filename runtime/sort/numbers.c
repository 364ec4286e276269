#include "runtime/sort/parts.h"

#include "runtime/pool.h"
#include "runtime/worker.h"

#include <string.h>

enum { SMALLEST_SHARED = 1 << 11, PARTS_A_THREAD = 8, MOST_PARTS = 128, CYCLES_A_NUMBER = 10 };

static char *address_of(const NumberSort *s, const Part *part, bool in_spare) {
    return (char *)(in_spare ? s->spare : s->numbers) + part->start * s->sorter->bytes;
}

static int64_t median(int64_t x, int64_t y, int64_t z) {
    int64_t low = x < y ? x : y, high = x < y ? y : x;
    high = high < z ? high : z;
    return low < high ? high : low;
}

// The median of three medians of three.
static int64_t sample_pivot(const NumberSort *s, const Part *part) {
    const void *numbers = address_of(s, part, part->is_in_spare);
    int64_t x[9], step = part->count / 9;
    for (int64_t i = 0, at = step / 2; i < 9; i++, at += step)
        x[i] =
            s->sorter->bytes == 4 ? ((const int32_t *)numbers)[at] : ((const int64_t *)numbers)[at];
    return median(median(x[0], x[3], x[6]), median(x[1], x[4], x[7]), median(x[2], x[5], x[8]));
}

// Leaves the lower numbers in `part`, and gives the others. Where samples have done badly, the
// middle of the span is the pivot. That can happen only once for each bit, so no input is slow.
static Part split(const NumberSort *s, Part *part) {
    const char *from = address_of(s, part, part->is_in_spare);
    bool halves_span = part->is_lopsided || part->count <= s->sorter->network_count;
    if (halves_span) part->span = s->sorter->span(from, part->count);
    if (!width_of(part->span)) return (Part){0};
    int64_t pivot =
        halves_span ? part->span.low + (int64_t)(width_of(part->span) / 2) : sample_pivot(s, part);
    pivot -= pivot == part->span.high;
    part->is_in_spare = !part->is_in_spare;
    Part upper = *part;
    part->count =
        s->sorter->partition(from, address_of(s, part, part->is_in_spare), part->count, pivot);
    part->span.high = pivot;
    upper.span.low = pivot + 1;
    upper.start += part->count;
    upper.count -= part->count;
    part->is_lopsided = !halves_span && upper.count < part->count / 16;
    upper.is_lopsided = !halves_span && part->count < upper.count / 16;
    return upper;
}

static bool is_wanted(const NumberSort *s, const Part *part) {
    return part->count && part->start < s->end && s->first < part->start + part->count;
}

// False if it has to be split first.
static bool finish(const NumberSort *s, const Part *part) {
    char *from = address_of(s, part, part->is_in_spare), *to = address_of(s, part, false);
    if (part->count == 1 || !width_of(part->span)) {
        if (to != from) memcpy(to, from, (size_t)(part->count * s->sorter->bytes));
        return true;
    }
    if (part->count > s->sorter->network_count || width_of(part->span) > s->sorter->network_span)
        return false;
    s->sorter->network(from, to, part->count, part->span.low);
    return true;
}

// Only the smaller side recurses.
void td_sort_part(const NumberSort *s, Part part) {
    while (is_wanted(s, &part) && !finish(s, &part)) {
        Part upper = split(s, &part);
        td_sort_part(s, upper.count < part.count ? upper : part);
        if (upper.count >= part.count) part = upper;
    }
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

// The first splits, which make work for every thread.
typedef struct {
    const NumberSort *sort;
    Part parts[MOST_PARTS];
    int64_t count;
} Parts;

static void split_parts(void *parts, int64_t begin, int64_t end) {
    Parts *p = parts;
    for (int64_t i = begin; i < end; i++) {
        Part *part = &p->parts[i];
        bool is_large = is_wanted(p->sort, part) && part->count >= SMALLEST_SHARED;
        p->parts[p->count + i] = is_large ? split(p->sort, part) : (Part){0};
    }
}

static void sort_parts(void *parts, int64_t begin, int64_t end) {
    const Parts *p = parts;
    for (int64_t i = begin; i < end; i++) td_sort_part(p->sort, p->parts[i]);
}

static int64_t sort_together(Worker *worker, const NumberSort *s, Part whole) {
    Parts p = {.sort = s, .parts = {whole}, .count = 1};
    int64_t enough = PARTS_A_THREAD * td_rt_threads(worker);
    for (; p.count < enough && p.count < MOST_PARTS; p.count *= 2)
        if (td_share_range(worker, split_parts, &p, p.count, s->count / p.count)) return 1;
    return td_share_range(worker, sort_parts, &p, p.count, CYCLES_A_NUMBER * s->count / p.count);
}

int64_t td_sort_numbers(Worker *worker, const NumberSort *sort) {
    Part whole = {.count = sort->count, .span = sort->span};
    if (td_suits_buckets(sort)) return td_sort_by_buckets(worker, sort);
    if (sort->count / 2 >= SMALLEST_SHARED && !worker->in_kernel)
        return sort_together(worker, sort, whole);
    td_sort_part(sort, whole);
    return 0;
}
