#include "transform/filter_lanes.h"

#include "ir/nest.h"

#include <stdlib.h>

static int64_t narrowest_panel(const Function *f, const Contraction *found) {
    return 2 * (int64_t)function_lanes(f, found->total->type.dtype);
}

static bool fills_panels(const Function *f, const Contraction *found, const Convolution *conv) {
    enum { FILTERS_FOR_IDLE_LANE = 16 };
    const Index *filters = nests_extent(f->algebra, conv->filters.nests, conv->filters.count);
    int64_t panel = narrowest_panel(f, found), idle = (panel - filters->constant % panel) % panel;
    return index_is_const(filters) && idle * FILTERS_FOR_IDLE_LANE <= filters->constant;
}

// Whether there is work enough to pack the weights and move the result. It takes less where lanes
// along the rows would have to be gathered, or would be idle.
static bool repays_moves(Algebra *a, const Contraction *found, const Convolution *conv) {
    enum { FEWEST_PIXELS = 12, FEWEST_TERMS = 64, SHORT_ROW = 16 };
    const Instr *row = conv->pixels.nests[conv->pixels.count - 1];
    const Index *step = index_stride(a, access_position(a, conv->input), nest_axis(row));
    bool has_plain_rows = conv->side && index_is(step, 1) && nest_steps(row) >= SHORT_ROW;
    return (conv->side ? found->n : found->m) >= FEWEST_PIXELS &&
           found->k >= (getenv("FT") ? atoi(getenv("FT")) : FEWEST_TERMS) * (1 + has_plain_rows);
}

bool filter_lanes_suit(const Function *f, const Contraction *found, Convolution *conv) {
    if (getenv("OFF")) return false;
    for (int side = 1; side >= 0; side--)
        for (int has_channels_last = 0; has_channels_last < 2; has_channels_last++)
            if (convolution_match(f->algebra, found, side, has_channels_last, conv) &&
                convolution_slides(conv))
                return fills_panels(f, found, conv) && repays_moves(f->algebra, found, conv);
    return false;
}

int filter_lanes_multiple(const Function *f, const Contraction *found, const Convolution *conv) {
    enum { FEW_REGISTERS = 16 };
    const Index *filters = nests_extent(f->algebra, conv->filters.nests, conv->filters.count);
    int64_t narrow = narrowest_panel(f, found), wide = 2 * narrow;
    return (int)(f->registers != FEW_REGISTERS && filters->constant % wide == 0 ? wide : narrow);
}
