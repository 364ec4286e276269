// A convolution with its filters in the lanes.
//
// The weights of a few vectors of filters are packed into a *panel*, for a slab of the channels at
// a time. Runs of pixels meet it in turn, and read their windows where they lie, an element at a
// time. So no lane is idle whatever the planes' width or the stride, and each run can leave out the
// terms that lie in the padding: see runtime/windows.h. The sums are transposed at the end.
#ifndef TD_SCHEDULE_PRODUCT_CONVOLUTION_H
#define TD_SCHEDULE_PRODUCT_CONVOLUTION_H

#include "schedule/product/product.h"

typedef struct {
    Lowering *l;
    const Contraction *found;
    DType dtype;
    int lanes, vectors; // Of a panel.
    int64_t taps;
    int shortest_run;
    int together; // So many channels take each tap in one step.
    bool transposes;       // Each filter's weights lie together.
    bool has_odd_channels; // A slab may end with fewer.
    bool has_short_panel; // The last may not be full.
    bool has_margins;
} Convolution;

static inline int filters_in_panel(const Convolution *c) { return c->vectors * c->lanes; }

// convolution.c. It computes the whole of a product's tile, whose axes have been set to 0. The
// weights' stride is that between filters if it `transposes`, and else that between terms.
void lower_convolution(Lowering *l, const Contraction *found, Matrix weights, bool transposes,
                       Matrix result);

// convolution_loops.c. The parameters are the weights and the result; the input, the WindowPlan and
// room for the panel and the sums; how many filters, pixels and channels there are; the input's
// stride between channels; and how many of those a slab has.
Routine *convolution_helper(const Convolution *c);

// pixel_run.c. The helper's parameters are the PixelRun, and that whose taps it takes; the slab's channels; the input and its stride between them; the
// panel and the sums; whether those hold earlier slabs; and the weights to ask the cache for, with
// their stride.
Routine *pixel_run_helper(const Convolution *c, int length);

// The field of one of runtime/windows.h's structs that lies so many bytes into it.
Step *load_field(Emitter *e, Step *record, size_t offset, DType dtype);

#endif
