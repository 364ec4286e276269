// Takes a reduction out of the nests around it. A pass makes a table of it ahead of them, for all
// their steps at once, in some quicker way.
#ifndef TD_TRANSFORM_SUMS_AHEAD_H
#define TD_TRANSFORM_SUMS_AHEAD_H

#include "ir/rewrite.h"

typedef unsigned Axes; // A bit for each of a site's `nests`.

// Outermost first: the nests around the reduction, which form a box, and then its own.
typedef struct {
    const Instr *nests[MAX_RANK];
    int count, outer_count;
    Combine how;
} Site;

static inline const Instr *site_reduction(const Site *s) { return s->nests[s->outer_count]; }
static inline const Block *site_body(const Site *s) { return s->nests[s->count - 1]->blocks[0]; }
static inline Value *site_term(const Site *s) { return site_body(s)->yields.items[0]; }
static inline Axes site_outer_axes(const Site *s) { return (1U << s->outer_count) - 1; }
static inline Axes site_all_axes(const Site *s) { return (1U << s->count) - 1; }

// Whether the reduction's own extents are the same at all steps.
bool site_is_box(const Site *s);
bool site_is_open(const Site *s); // Whether an extent is only guessed.
double site_steps(const Site *s, Axes axes);
Axes site_axes_of(Compiler *c, const Site *s, const Value *value); // Those that it varies with.

// Opens a plain nest for one of them, or for several in their order, and binds the old axes.
void site_open_axis(Rewriter *r, const Site *s, int position, Grid *grid);
Grid site_open(Rewriter *r, const Site *s, Axes axes);

// An *attempt* is a table, and whether it can be trusted. This ends a branch whose first side has
// made one, and whose other side gives up.
ValueList attempt_end(Builder *b, Instr *branch, ValueList attempt);

// The attempt's table, or else one that is made as the reduction was written.
Value *site_table_or_as_written(Rewriter *r, const Site *s, ValueList attempt);

// `plan` gives NULL, or what `make` needs. It is offered the most nests first. A table has an axis
// for each of the outer nests.
typedef struct {
    const void *(*plan)(Algebra *a, const Site *s);
    Value *(*make)(Rewriter *r, const void *plan);
} TableMaker;
Function *make_tables_ahead(const Function *f, TableMaker maker);

#endif
