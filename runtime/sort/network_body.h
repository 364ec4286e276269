// The bitonic network of network.h, written once for two, four or eight lanes.
//
// A file defines LANES, the attribute TARGET and NETWORK_NAME, includes this, and then defines
// `lower` and `higher`, and with eight lanes `exchange` and `blend`. The words form a table with a
// vector in each row, and end up in order down its columns. So nearly every comparison is between
// two whole rows.
#include "runtime/sort/network.h"

#include <math.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline)) TARGET

typedef double Row __attribute__((vector_size(8 * LANES)));

INLINE Row lower(Row x, Row y);
INLINE Row higher(Row x, Row y);

enum { HELD_ROWS = 8 }; // As many as registers hold, with room to work.

INLINE void order(Row *first, Row *second) {
    Row least = lower(*first, *second);
    *second = higher(*first, *second);
    *first = least;
}

// Orders rows that are half of `count` apart, then a quarter, and so on.
INLINE void halve_held(Row *held, int count) {
#pragma GCC unroll 3
    for (int apart = count / 2; apart; apart /= 2) {
#pragma GCC unroll 8
        for (int i = 0; i < count; i++)
            if (!(i & apart)) order(&held[i], &held[i + apart]);
    }
}

// The same for each `count` rows that lie `step` apart.
INLINE void halve_in_registers(Row *rows, int64_t height, int64_t step, int count) {
    for (Row *block = rows; block < rows + height; block += step * count) {
        for (Row *first = block; first < block + step; first++) {
            Row held[HELD_ROWS];
#pragma GCC unroll 8
            for (int i = 0; i < count; i++) held[i] = first[i * step];
            halve_held(held, count);
#pragma GCC unroll 8
            for (int i = 0; i < count; i++) first[i * step] = held[i];
        }
    }
}

// Sorts each run of `length` rows whose columns rise and then fall, or the reverse.
static TARGET void halve(Row *rows, int64_t height, int64_t length) {
    for (; length >= HELD_ROWS; length /= HELD_ROWS)
        halve_in_registers(rows, height, length / HELD_ROWS, HELD_ROWS);
    if (length == 4) halve_in_registers(rows, height, 1, 4);
    if (length == 2) halve_in_registers(rows, height, 1, 2);
}

INLINE void mirror(Row *rows, int64_t length) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < length / 2; i++) order(&rows[i], &rows[length - 1 - i]);
}

INLINE void sort_held(Row *rows) {
    Row held[HELD_ROWS];
#pragma GCC unroll 8
    for (int i = 0; i < HELD_ROWS; i++) held[i] = rows[i];
#pragma GCC unroll 4
    for (int at = 0; at < HELD_ROWS; at += 2) mirror(held + at, 2);
#pragma GCC unroll 2
    for (int at = 0; at < HELD_ROWS; at += 4) mirror(held + at, 4);
#pragma GCC unroll 4
    for (int at = 0; at < HELD_ROWS; at += 2) halve_held(held + at, 2);
    mirror(held, HELD_ROWS);
#pragma GCC unroll 2
    for (int at = 0; at < HELD_ROWS; at += 4) halve_held(held + at, 4);
#pragma GCC unroll 8
    for (int i = 0; i < HELD_ROWS; i++) rows[i] = held[i];
}

static TARGET void sort_columns(Row *rows, int64_t height) {
    for (int64_t at = 0; at < height; at += HELD_ROWS) sort_held(rows + at);
    for (int64_t length = (int64_t)2 * HELD_ROWS; length <= height; length *= 2) {
        for (int64_t at = 0; at < height; at += length) mirror(rows + at, length);
        halve(rows, height, length / 2);
    }
}

// Lane i of the result is lane i ^ `flips`.
INLINE Row exchange(Row x, int flips);

// `late` in the lanes whose number has `bit`, and `early` in the others.
INLINE Row blend(Row early, Row late, int bit);

#if LANES < 8
INLINE Row exchange(Row x, int flips) {
    Row moved = x;
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i++) moved[i] = x[i ^ flips];
    return moved;
}

INLINE Row blend(Row early, Row late, int bit) {
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i++) early[i] = i & bit ? late[i] : early[i];
    return early;
}
#endif

// Orders lanes that are half of `count` apart, then a quarter, and so on.
INLINE Row halve_lanes(Row x, int count) {
#pragma GCC unroll 2
    for (int apart = count / 2; apart; apart /= 2) {
        Row other = exchange(x, apart);
        x = blend(lower(x, other), higher(x, other), apart);
    }
    return x;
}

// Merges sorted runs of `columns` columns in pairs.
INLINE void merge_columns(Row *rows, int64_t height, int columns) {
    for (Row *top = rows, *bottom = rows + height - 1; top < bottom; top++, bottom--) {
        Row least = *top, most = exchange(*bottom, 2 * columns - 1);
        order(&least, &most);
        Row upper = blend(least, most, columns);
        Row under = exchange(blend(most, least, columns), 2 * columns - 1);
        *top = halve_lanes(upper, columns);
        *bottom = halve_lanes(under, columns);
    }
    halve(rows, height, height);
}

TARGET void NETWORK_NAME(const uint64_t *from, uint64_t *to, int64_t count) {
    union {
        Row rows[NETWORK_WORDS / LANES];
        uint64_t words[NETWORK_WORDS];
    } table;
    int64_t height = HELD_ROWS;
    while (height * LANES < count) height *= 2;
    for (int64_t i = count / LANES; i < height; i++) table.rows[i] = INFINITY - (Row){0};
    memcpy(table.words, from, (size_t)count * sizeof *from);
    sort_columns(table.rows, height);
    merge_columns(table.rows, height, 1);
    if (LANES > 2) merge_columns(table.rows, height, 2);
    if (LANES > 4) merge_columns(table.rows, height, 4);
    for (int lane = 0; count > 0; lane++, count -= height) {
        int64_t length = count < height ? count : height;
#pragma GCC unroll 8
        for (int64_t i = 0; i < length; i++) *to++ = table.words[i * LANES + lane];
    }
}
