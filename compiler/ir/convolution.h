// Recognises a convolution: a contraction, one of whose operands is windows that slide over a
// tensor. Where they hang over its edge they may be zero.
#ifndef TD_IR_CONVOLUTION_H
#define TD_IR_CONVOLUTION_H

#include "ir/contraction.h"

// Nests that lie one inside the other.
typedef struct {
    const Instr *const *nests;
    int count;
} Axes;

// The operand is zero where `base + step * i + dilation * k` is negative. Here `i` and `k` are the
// axes at those places among the pixels and the taps.
typedef struct {
    int pixel_axis, tap_axis;
    int64_t step, dilation;
    const Index *base;
} Margin;

// K is the channels and the taps of a window, in either order. Its axes point into the Contraction.
typedef struct {
    int side; // Of the windows: 0 if the pixels are the M axes, and 1 if they are the N axes.
    Axes filters, pixels, taps;
    const Instr *channels;
    bool has_channels_last;
    int64_t tap_count;
    double pixel_count; // An estimate.
    const Value *weights;
    const Instr *input; // The read, outside every margin. Each axis has a stride of its own.
    VEC(Margin) margins;
} Convolution;

// Only sums of products of f32 or f64 count. It need not slide: see convolution_slides.
bool convolution_match(Algebra *a, const Contraction *found, int side, bool has_channels_last,
                       Convolution *conv);

// Whether the pixels move some subscript along with the taps, and none along with the channels.
bool convolution_slides(const Convolution *conv);

// Adds the margin outside which `bound` is not negative, if that is one.
bool convolution_add_margin(Algebra *a, const Contraction *found, Convolution *conv,
                            const Index *bound);

// Gives what `value` is where all of `bounds` are not negative. Elsewhere it is zero.
const Value *value_within_bounds(Compiler *c, const Value *value, IndexList *bounds);

#endif
