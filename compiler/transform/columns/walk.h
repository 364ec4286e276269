// Recognises a nest that walks down the columns of a tensor, inside a map across them.
#ifndef TD_TRANSFORM_COLUMNS_WALK_H
#define TD_TRANSFORM_COLUMNS_WALK_H

#include "ir/rewrite.h"

enum {
    BAND_ROWS = 32,
    TALLEST_BAND = 128,
    AMPLE_BANDS = 12,
    FEWEST_SHARES = 4, // Of a sum's terms, that repay joining them.
    STRIP_ROWS = 8,    // As many streams as every prefetcher follows at full speed.
    NARROWEST_STRIP = 96,
    CACHED_ELEMENTS = 1 << 16
};

typedef struct {
    Algebra *algebra;
    const Instr *columns, *reduction;
} Walk;

// For instr_any, with a Walk. The second asks for rows that no other step of the nest around the
// columns reads.
bool reads_down_columns(const void *data, const Instr *instr);
bool reads_own_columns(const void *data, const Instr *instr);

// Each band stores a row of totals, so a tall tensor has taller ones.
const Index *walk_band_rows(Algebra *a, const Index *rows);

// How many rows one step of the reduction covers.
double rows_in_step(const Instr *reduction);

// Those of the nest, times those of the known ones around it.
double steps_with_batch(const Instr *nest);

// The first opens the maps from `root` down to the reduction, with what precedes it in each. The
// second copies what follows the reduction, whose results are bound, and ends the maps.
Grid walk_open_maps(Rewriter *r, const Instr *root, const Instr *reduction);
void walk_finish_maps(Rewriter *r, const Instr *root, const Instr *reduction, Grid grid);

// Maps, one inside the other, around a reduction. Together they run along its rows.
typedef struct {
    Algebra *algebra;
    const Instr *maps[MAX_RANK], *reduction;
    int count;
    double width;
} Columns;

bool walk_find_columns(Algebra *a, const Instr *root, Columns *c);

// Reduces bands of so many steps first, and then their totals. It binds the results of `root`.
void walk_split(Rewriter *r, const Instr *root, const Instr *reduction, const Index *steps);

#endif
