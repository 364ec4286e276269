#include "transform/filter_lanes.h"

#include "ir/nest.h"

#include <math.h>

static int64_t narrowest_panel(const Function *f, const Contraction *found) {
    return 2 * (int64_t)function_lanes(f, found->total->type.dtype);
}

// The share of the lanes' time that goes to filters. A last vector by itself takes a third longer.
// An open number of them is taken to be large, unless it is what groups have left of one.
static double lanes_in_use(const Function *f, const Contraction *found, const Convolution *conv) {
    const Index *count = nests_extent(f->algebra, conv->filters.nests, conv->filters.count);
    if (!index_is_const(count)) return index_is_polynomial(count) && !index_is_known(count);
    double filters = (double)count->constant, panel = (double)narrowest_panel(f, found);
    double rest = fmod(filters, panel), last = !rest ? 0 : 2 * rest > panel ? 1 : 2.0 / 3;
    return filters / (filters - rest + last * panel);
}

// Whether lanes could just as well run along the rows.
static bool has_plain_rows(Algebra *a, const Convolution *conv) {
    enum { SHORT_ROW = 16 };
    const Instr *row = conv->pixels.nests[conv->pixels.count - 1];
    const Index *step = index_stride(a, access_position(a, conv->input), nest_axis(row));
    return conv->side && index_is(step, 1) && nest_steps(row) >= SHORT_ROW;
}

// There must be work enough to pack the weights and move the result, which takes least where that
// need not be transposed.
static bool pays(const Function *f, const Contraction *found, const Convolution *conv) {
    enum { FEWEST_PIXELS = 12, FEWEST_TERMS = 16, TRANSPOSING = 64, LONG_ROW = 256 };
    bool is_plain = has_plain_rows(f->algebra, conv);
    if (lanes_in_use(f, found, conv) < (is_plain ? 0.92 : 0.74)) return false;
    if (conv->pixel_count < FEWEST_PIXELS) return false;
    if (!conv->side) return found->k >= FEWEST_TERMS;
    const Index *row = nest_extent(conv->pixels.nests[conv->pixels.count - 1]);
    if (is_plain && index_is_const(row) && row->constant >= LONG_ROW) return false;
    return found->k >= TRANSPOSING * (1 + is_plain);
}

bool filter_lanes_suit(const Function *f, const Contraction *found, Convolution *conv) {
    for (int side = 1; side >= 0; side--)
        for (int has_channels_last = 0; has_channels_last < 2; has_channels_last++)
            if (convolution_match(f->algebra, found, side, has_channels_last, conv) &&
                convolution_slides(conv))
                return pays(f, found, conv);
    return false;
}

int filter_lanes_multiple(const Function *f, const Contraction *found, const Convolution *conv) {
    enum { FEW_REGISTERS = 16 };
    const Index *filters = nests_extent(f->algebra, conv->filters.nests, conv->filters.count);
    int64_t narrow = narrowest_panel(f, found), wide = 2 * narrow;
    return (int)(f->machine.vector_registers != FEW_REGISTERS &&
                         (!index_is_const(filters) || filters->constant % wide == 0)
                     ? wide
                     : narrow);
}
