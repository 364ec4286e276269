// The steps in which one contribution is made into plain IR.
#ifndef TD_TRANSFORM_GRADIENT_GATHER_H
#define TD_TRANSFORM_GRADIENT_GATHER_H

#include "transform/gradient/inverse.h"

typedef struct {
    Settler *s;
    const Contribution *c;
    Inverse v;
    int order[MAX_RANK], kept_count; // The kept axes, as they lie in `presummed`.
    Value *presummed; // The sums over the free axes, or a convolution's kernel; or NULL.
    OpenList open;
} Gather;

void gather_keep(Gather *g, Axes axes); // Puts them last in `order`.
void gather_begin(Gather *g);           // Forgets where the path's nests stood.

// These open nests: those of the path that have no value yet, if they are among `axes`; those that
// are kept; and one for each axis of the tally, whose places go to `at`.
void gather_open_path(Gather *g, Axes axes, bool with_branches);
void gather_open_kept(Gather *g);
void gather_open_tally(Gather *g, const Index **at);

const Index *gather_place(Gather *g, int axis); // Where one of the path's nests stands.
Value *gather_amount(Gather *g);                // What is added there.

// Makes what adds up to one element of the tally, and closes all that is open.
Value *gather_element(Gather *g, const Index **at);

// Adds it all to `sum`, or to zeros. Unless `is_known`, it keeps the order that was written.
Value *scatter_contribution(Gather *g, Value *sum, bool is_known);

// All of it as a convolution; or NULL, if it is none.
Value *gather_convolution(Gather *g);

#endif
