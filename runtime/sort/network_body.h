// The bitonic network of a sorter, which sorter_body.h includes.
//
// The numbers form a table with a vector in each row, and end up in order down its columns. So
// nearly every comparison is between two whole rows. Too few for the smallest table stay in
// registers, and end up in order along the rows.

enum { HELD_ROWS = 8 }; // As many as registers hold, with room to work.
enum { LEAST_HEIGHT = LANES > HELD_ROWS ? LANES : HELD_ROWS };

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

// Orders lanes that are half of `count` apart, then a quarter, and so on.
INLINE Row halve_lanes(Row x, int count) {
#pragma GCC unroll 4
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

typedef union {
    Row rows[NETWORK_COUNT / LANES];
    Number numbers[NETWORK_COUNT];
} Table;

typedef Unsigned UnsignedRow __attribute__((vector_size(sizeof(Row))));

INLINE Row shifted(Row x, Unsigned shift) { return (Row)((UnsignedRow)x + shift); }

// The rest of the table gets numbers that sort last. A last row that is not whole reaches back.
INLINE void fill_table(Row *rows, int64_t height, const Number *from, int64_t count,
                       Unsigned shift) {
    static const Number lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const Row filler = (COMPARES_DOUBLES ? INFINITE : LARGEST) + (Row){0};
    Number few[LANES] = {0};
    for (int64_t i = 0; count < LANES && i < count; i++) few[LANES - count + i] = from[i];
    Row last = shifted(load(count < LANES ? few : from + count - LANES), shift);
    int64_t whole = count / LANES;
    last = choose(load(lane_numbers) >= (Number)(LANES - count % LANES), last, filler);
    for (int64_t i = 0; i < whole; i++) rows[i] = shifted(load(from + i * LANES), shift);
    if (whole < height) rows[whole] = last;
    for (int64_t i = whole + 1; i < height; i++) rows[i] = filler;
}

INLINE Row sort_lanes(Row x) {
#pragma GCC unroll 4
    for (int length = 2; length <= LANES; length *= 2) {
        Row other = exchange(x, length - 1);
        x = halve_lanes(blend(lower(x, other), higher(x, other), length / 2), length / 2);
    }
    return x;
}

// Merges sorted runs of half of `length` rows in pairs. A row may stay reversed, since its lanes
// are halved last.
INLINE void merge_rows(Row *held, int height, int length) {
#pragma GCC unroll 8
    for (int i = 0; i < height; i++) {
        if (i & length / 2) continue;
        held[i ^ (length - 1)] = exchange(held[i ^ (length - 1)], LANES - 1);
        order(&held[i], &held[i ^ (length - 1)]);
    }
#pragma GCC unroll 8
    for (int at = 0; at < height; at += length / 2) halve_held(held + at, length / 2);
#pragma GCC unroll 8
    for (int i = 0; i < height; i++) held[i] = halve_lanes(held[i], LANES);
}

INLINE void sort_rows(Row *rows, int height, Unsigned shift) {
    Row held[HELD_ROWS];
#pragma GCC unroll 8
    for (int i = 0; i < height; i++) held[i] = sort_lanes(rows[i]);
    if (height > 1) merge_rows(held, height, 2);
    if (height > 2) merge_rows(held, height, 4);
    if (height > 4) merge_rows(held, height, 8);
#pragma GCC unroll 8
    for (int i = 0; i < height; i++) rows[i] = shifted(held[i], -shift);
}

// Swaps the off-diagonal halves of ever smaller squares.
INLINE void transpose(Row *square) {
#pragma GCC unroll 4
    for (int half = LANES / 2; half; half /= 2) {
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            if (i & half) continue;
            Row crossing = exchange(blend(square[i + half], square[i], half), half);
            square[i] = blend(square[i], crossing, half);
            square[i + half] = blend(crossing, square[i + half], half);
        }
    }
}

INLINE void read_columns(const Table *table, int64_t height, Table *to, Unsigned shift) {
    for (int64_t top = 0; top < height; top += LANES) {
        Row square[LANES];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) square[i] = shifted(table->rows[top + i], -shift);
        transpose(square);
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) store(to->numbers + i * height + top, square[i]);
    }
}

static TARGET __attribute__((noinline)) void sort_table(Table *table, int64_t height, Table *sorted,
                                                        Unsigned shift) {
    sort_columns(table->rows, height);
    merge_columns(table->rows, height, 1);
    if (LANES > 2) merge_columns(table->rows, height, 2);
    if (LANES > 4) merge_columns(table->rows, height, 4);
    if (LANES > 8) merge_columns(table->rows, height, 8);
    read_columns(table, height, sorted, shift);
}

static TARGET void network(const void *from, void *to, int64_t count, int64_t low) {
    Table table, sorted;
    Unsigned shift = (Unsigned)(COMPARES_DOUBLES ? (UINT64_C(1) << 52) - (uint64_t)low : 0);
    int64_t height = 1;
    while (height * LANES < count) height *= 2;
    fill_table(table.rows, height, from, count, shift);
    if (height >= LEAST_HEIGHT)
        sort_table(&table, height, &sorted, shift);
    else if (height == 1)
        sort_rows(table.rows, 1, shift);
    else if (height == 2)
        sort_rows(table.rows, 2, shift);
    else if (height == 4)
        sort_rows(table.rows, 4, shift);
    else
        sort_rows(table.rows, HELD_ROWS, shift);
    memcpy(to, (height >= LEAST_HEIGHT ? &sorted : &table)->numbers,
           (size_t)count * sizeof(Number));
}
