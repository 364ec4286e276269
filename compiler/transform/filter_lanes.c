#include "transform/filter_lanes.h"

#include "ir/nest.h"

static int64_t narrowest_panel(const Function *f, const Contraction *found) {
    return 2 * (int64_t)function_lanes(f, found->total->type.dtype);
}

static bool fills_panels(const Function *f, const Contraction *found, const Convolution *conv) {
    enum { FILTERS_FOR_IDLE_LANE = 16 };
    const Index *filters = nests_extent(f->algebra, conv->filters.nests, conv->filters.count);
    int64_t panel = narrowest_panel(f, found), idle = (panel - filters->constant % panel) % panel;
    return index_is_const(filters) && idle * FILTERS_FOR_IDLE_LANE <= filters->constant;
}

// Whether there is work enough to pack the weights and move the result. It takes least where the
// result need not be transposed, and most where lanes could just as well run along the rows.
static bool repays_moves(Algebra *a, const Contraction *found, const Convolution *conv) {
    enum {
        FEWEST_PIXELS = 12,
        FEWEST_TERMS = 16,
        TRANSPOSING = 64,
        SHORT_ROW = 16,
        LONG_ROW = 256
    };
    if (!conv->side) return found->m >= FEWEST_PIXELS && found->k >= FEWEST_TERMS;
    const Instr *row = conv->pixels.nests[conv->pixels.count - 1];
    const Index *step = index_stride(a, access_position(a, conv->input), nest_axis(row));
    bool has_plain_rows = index_is(step, 1) && nest_steps(row) >= SHORT_ROW;
    if (has_plain_rows && index_is_const(nest_extent(row)) && nest_steps(row) >= LONG_ROW)
        return false;
    return found->n >= FEWEST_PIXELS && found->k >= TRANSPOSING * (1 + has_plain_rows);
}

bool filter_lanes_suit(const Function *f, const Contraction *found, Convolution *conv) {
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
