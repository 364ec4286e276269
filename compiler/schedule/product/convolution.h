// A convolution with its filters in the lanes.
//
// The weights of a few vectors of filters are packed into a *panel*, for a slab of the channels at
// a time. Runs of pixels meet it in turn, and read their windows where they lie, an element at a
// time. So neither the planes' width nor the stride leaves lanes idle, and each run can leave out
// the terms that lie in the padding: see runtime/windows.h. At the end the sums move to the result.
#ifndef TD_SCHEDULE_PRODUCT_CONVOLUTION_H
#define TD_SCHEDULE_PRODUCT_CONVOLUTION_H

#include "ir/convolution.h"
#include "schedule/product/product.h"

typedef struct {
    Lowering *l;
    Contraction found;
    Convolution conv;
    DType dtype;
    int lanes, vectors;         // Of a panel.
    int shortest_run, run_step; // As in a WindowShape.
    int last_vectors;           // Those of a short last panel, or 0 if that is open.
    int together;               // So many channels take each tap in one step.
    bool has_lone_corners;
    bool asks_twice;         // Runs are few, so each asks the cache for two rows for every vector.
    bool transposes_weights; // Each filter's lie together.
    bool has_odd_channels;   // A slab may end with fewer than go together.
    bool has_short_panel;    // The last may not be full.
} FilterLanes;

static inline int filters_in_panel(const FilterLanes *c) { return c->vectors * c->lanes; }

static inline int rows_asked(const FilterLanes *c) { return c->vectors << c->asks_twice; }

// Whether the runs ask the cache for what comes next. They can if that lies in long rows.
static inline bool asks_ahead(const FilterLanes *c) {
    return c->transposes_weights && !c->conv.has_channels_last;
}

// convolution_loops.c. The parameters are the weights and the result; the input, the WindowPlan and
// room for the panel and the sums; how many filters, pixels and channels there are; the input's
// stride between channels; and how many of those a slab has.
Routine *convolution_helper(const FilterLanes *c);

// pixel_run.c. The helper's parameters are the PixelRun and the slab's channels; the input and its
// stride between those; the panel and the sums; whether those hold earlier slabs; and the weights
// to ask the cache for, with their stride.
Routine *pixel_run_helper(const FilterLanes *c, int length, int vectors);

// The field of one of runtime/windows.h's structs that lies so many bytes into it.
Step *load_field(Emitter *e, Step *record, size_t offset, DType dtype);

#endif
