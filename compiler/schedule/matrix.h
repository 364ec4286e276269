// Helper routines that move rectangles of elements. Each takes the destination and its row stride,
// the source and its row stride, and then the destination's rows and columns.
#ifndef TD_SCHEDULE_MATRIX_H
#define TD_SCHEDULE_MATRIX_H

#include "schedule/lower.h"

DType matrix_carrier(DType t); // Any type of the same width moves alike.
Routine *matrix_copy(Lowering *l, DType dtype);
typedef enum { UNCACHED_NEITHER, UNCACHED_SOURCE, UNCACHED_BOTH } Uncached;
Routine *matrix_transpose(Lowering *l, DType dtype, Uncached uncached);
// A transposition whose source, if it `splits`, or else whose destination, is dense rows of that
// length.
Routine *matrix_turn_rows(Lowering *l, DType dtype, bool splits, const Index *length);

// Transposes `side` vectors of that many lanes. The second takes them from the addresses in `rows`.
enum { WIDEST_SQUARE = 16 };
int square_side(const Machine *machine, DType dtype);
void transpose_square(Emitter *e, Step **rows, int side);
void load_transposed(Emitter *e, DType dtype, Step **rows, int side);

// Opens a loop whose last step moves back, over what is done already, so that it too is whole.
Region each_whole(Emitter *e, Step *start, Step *end, int width, Step **at);

// The address of an element, in a matrix whose rows are `stride` elements apart.
Step *matrix_element(Emitter *e, Step *matrix, Step *stride, Step *row, Step *column, DType dtype);

#endif
