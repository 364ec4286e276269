// A contraction of two matrices, blocked for the registers and the caches.
//
// K is cut into slabs. For each, a group of narrow *panels* of the right operand is packed, and
// then meets all the rows of the left one, which is read where it lies. A tile of the result lives
// in registers while it sweeps the slab. Sizes and strides are parameters, so all products of one
// kind share these routines, and every element sums its terms in the same order wherever its tile
// lies.
#ifndef TD_SCHEDULE_PRODUCT_PRODUCT_H
#define TD_SCHEDULE_PRODUCT_PRODUCT_H

#include "ir/contraction.h"
#include "schedule/matrix.h"

enum { MOST_TILE_ROWS = 8, MOST_TILE_VECTORS = 4 };

// A slab's terms are summed in order, so longer ones would be less accurate than BLAS.
enum { SLAB_BYTES = 2048 };

// Up to these, the processor's own prefetcher does not keep ahead of the left operand.
enum { SHORT_ROW_BYTES = 1024, FEW_COLUMNS = 128 };

// A matrix, as a pointer and a row stride.
typedef struct {
    Step *address, *stride;
} Matrix;

typedef struct {
    Lowering *l;
    Contraction found;
    DType dtype;
    int lanes;
    int rows, vectors; // Of a tile in registers.
    int edge_vectors;  // Of a narrower tile for the last columns, or 0 if there is none.
    bool prefetches_right, prefetches_left;
    bool transposes_left; // K runs across its rows, so each slab of it is packed.
    int64_t left_step;    // Between its terms. Short rows that K runs across are not packed.
    // Whole panels are read where they lie. A table then says where each term's row is, and a
    // packed panel has one too.
    bool is_direct;
    int masked_columns;     // If there are only so many, their one vector is read under a mask.
    bool has_loose_vectors; // Those of such a panel may lie in different runs.
    bool streams_right; // Slabs are then thin, so that memory is read along a few rows at a time.
    int odd_columns;    // After the panels. See odd_columns.c.
    Runs runs;          // Of the right operand.
    int64_t window;     // How many neighbouring steps of K read much the same memory.
} Product;

static inline int panel_width(const Product *p) { return p->vectors * p->lanes; }

// The right operand. An element lies at the sum of three offsets: its run's, its place in that, and
// that of its step across the runs. The two tables hold i64s, which count elements.
typedef struct {
    Step *address, *run_offsets, *run_length, *offsets_across;
} RunSource;

// The part of it that a panel holds, or a group of them.
typedef struct {
    Step *first_term, *terms, *first_column, *columns;
} Patch;

// product.c. Finds where the result lies, and sets all axes to 0. False if it is not a matrix.
bool product_begin(Lowering *l, const Contraction *found, Matrix *tile);

// blocks.c. The first four give the sizes of the routine's scratch, in elements.
int64_t longest_slab(const Product *p);
int64_t group_width(const Product *p);
int64_t block_stride(const Product *p);
Step *block_rows(const Product *p, Emitter *e, Step *m, Step *n);
Matrix matrix_params(Emitter *e);
// The rest of `total` from `start` on, but no more than `most`.
Step *extent_from(Emitter *e, Step *start, Step *total, Step *most);
Step *divide_up(Emitter *e, Step *x, Step *y);
// Parameters: the left operand, the result and the right operand; the panel and the block; M, N, K;
// and the diagonal, if there is one.
Routine *product_helper(const Product *p);

// panel.c. A panel has a row for each term, and room for WIDEST_SQUARE more. Columns past the last,
// up to a whole tile, hold harmless numbers.
RunSource source_params(Emitter *e);
void pack_panels(const Product *p, Emitter *e, Step *to, Step *panel_rows, RunSource source,
                 Patch patch);
// For runs that follow N, how many elements after the source's address a column starts.
Step *column_offset(const Product *p, Emitter *e, RunSource source, Step *column);
// Lays the patch's columns end to end.
void pack_columns(const Product *p, Emitter *e, Step *to, RunSource source, Patch patch);
// Asks the cache for one of `parts` shares of a patch.
void prefetch_patch(const Product *p, Emitter *e, RunSource source, Patch patch, Step *part,
                    Step *parts);

// tile.c. The helper's parameters are the left rows, their stride and how many there are; the
// panel, its table and that of its loose vectors; the tile and its stride; the slab's length; and
// whether the tile already holds earlier slabs.
void choose_register_tile(Product *p);
Routine *tile_helper(const Product *p, int vectors);

// stream.c, in place of all the above. The helper's parameters are the left operand, the result and
// the right operand; the scratch; the left operand's stride along K; and M, N and K.
Step *stream_scratch_bytes(const Product *p, Emitter *e, Step *m, Step *n);
Routine *stream_helper(const Product *p);

// odd_columns.c. The parameters are as above, but with the packed columns for the panel and tables.
Routine *odd_columns_helper(const Product *p);

#endif
