// Sorts elements of 32 or 64 bits by themselves, with no positions.
//
// Equal elements can be told apart only if they are zeros or NaNs. Those are put back in their
// first order afterwards, so the result is that of a stable sort to the last bit.
#include "runtime/sort/numbers.h"

#include <stdatomic.h>
#include <string.h>

typedef struct {
    NumberSort numbers;
    const char *elements;
    Encoding encoding;
    atomic_bool has_unusual;
} Sort;

static void encode(void *sort, int64_t begin, int64_t end) {
    Sort *s = sort;
    const Sorter *sorter = s->numbers.sorter;
    int64_t offset = begin * sorter->bytes;
    if (sorter->encode(s->elements + offset, (char *)s->numbers.numbers + offset, end - begin,
                       s->encoding))
        atomic_store_explicit(&s->has_unusual, true, memory_order_relaxed);
}

static void decode(void *sort, int64_t begin, int64_t end) {
    const Sort *s = sort;
    const NumberSort *n = &s->numbers;
    n->sorter->decode((char *)n->numbers + (n->first + begin) * n->sorter->bytes, end - begin,
                      s->encoding);
}

typedef enum { FLOAT_ZERO, FLOAT_NAN, FLOAT_OTHER } FloatKind;

static FloatKind kind_at(const char *floats, int64_t at, int bytes) {
    uint64_t magnitude = bytes == 4 ? ((const uint32_t *)floats)[at] & INT32_MAX
                                    : ((const uint64_t *)floats)[at] & INT64_MAX;
    uint64_t infinity = bytes == 4 ? 0x7f800000 : UINT64_C(0x7ff) << 52;
    return !magnitude ? FLOAT_ZERO : magnitude > infinity ? FLOAT_NAN : FLOAT_OTHER;
}

// By their signs, the NaNs have gone to both ends.
static void settle_unusual(const Sort *s, bool descending) {
    char *sorted = s->numbers.numbers;
    int bytes = s->numbers.sorter->bytes;
    int64_t count = s->numbers.count, start = 0, end = count;
    while (start < end && kind_at(sorted, start, bytes) == FLOAT_NAN) start++;
    while (start < end && kind_at(sorted, end - 1, bytes) == FLOAT_NAN) end--;
    int64_t others = end - start, home = descending ? count - others : 0;
    memmove(sorted + home * bytes, sorted + start * bytes, (size_t)(others * bytes));
    int64_t next[] = {[FLOAT_ZERO] = home, [FLOAT_NAN] = descending ? 0 : others};
    while (next[FLOAT_ZERO] < home + others &&
           kind_at(sorted, next[FLOAT_ZERO], bytes) != FLOAT_ZERO)
        next[FLOAT_ZERO]++;
    for (int64_t i = 0; i < count; i++) {
        FloatKind kind = kind_at(s->elements, i, bytes);
        if (kind != FLOAT_OTHER)
            memcpy(sorted + next[kind]++ * bytes, s->elements + i * bytes, (size_t)bytes);
    }
}

int64_t td_rt_sort(Worker *worker, const char *site, const void *elements, int64_t dtype,
                   int64_t count, int64_t descending, int64_t first, int64_t end, void *sorted) {
    int bytes = dtype_bytes((DType)dtype);
    int64_t highest = bytes == 4 ? INT32_MAX : INT64_MAX;
    bool is_unsigned = dtype == DT_U32 || dtype == DT_U64;
    Sort s = {
        .elements = elements,
        .encoding = {dtype_is_float((DType)dtype), (is_unsigned ? ~highest : 0) ^ -!!descending}};
    NumberSort *n = &s.numbers;
    SmallSpare small;
    *n = (NumberSort){td_sorter(bytes),
                      sorted,
                      td_take_spare(worker, &small, count * bytes, site),
                      count,
                      .end = count,
                      .span = {~highest, highest},
                      .site = site};
    if (!n->spare || td_share_range(worker, encode, &s, count, 1)) return 1;
    if (!s.has_unusual) {
        n->first = first > 0 ? first : 0;
        n->end = end < count ? end : count;
    }
    if (n->first < n->end &&
        (td_sort_numbers(worker, n) || td_share_range(worker, decode, &s, n->end - n->first, 1)))
        return 1;
    if (s.has_unusual) settle_unusual(&s, descending);
    return td_drop_spare(worker, &small, n->spare);
}
