// The layers of the CSV reader: text is cut into records and cells, and a cell is read as a number.
#ifndef TD_RUNTIME_FILE_CSV_H
#define TD_RUNTIME_FILE_CSV_H

#include "runtime/dtype.h"

// Without its quotes and the space around it.
typedef struct {
    const char *start, *end;
    int64_t line, column; // From 1.
} Cell;

// A place in text that ends in NUL.
typedef struct {
    const char *at;
    char delimiter;
    int64_t line, column; // `column` counts the cells that have been taken from this record.
    bool has_ended;       // The record has no more cells.
} Cursor;

// Makes the `length` bytes of a file text that is ASCII wherever a number is. NULL if it is binary.
const char *td_csv_decode(char *bytes, int64_t length);

// A cursor before the first record, with the delimiter that the table's last row uses.
Cursor td_csv_start(const char *text);

// Moves to the next record that holds anything, once the last one's cells have all been taken.
bool td_csv_next_record(Cursor *cursor);
bool td_csv_next_cell(Cursor *cursor, Cell *cell);

typedef struct {
    bool is_number, is_integer; // An integer is written with digits alone, and fits 64 bits.
    bool is_negative;
    char mark;      // The decimal point or comma in it, or NUL.
    bool may_group; // As in 1,234: the mark may well separate thousands.
    uint64_t magnitude;
    double real;
} Number;

Number td_csv_number(Cell cell);

// Whether the cell is what people write for a missing value, or starts as a number does.
bool td_csv_looks_like_data(Cell cell);

#endif
