// Plans one tile of a convolution whose filters lie in the lanes. Its pixels are dealt into *runs*,
// each of which is held in registers while it meets a list of the window's *taps*. Pixels at a
// border get lists that leave out the taps in the padding.
//
// Generated code fills and reads these structs, so every field is 64 bits wide. Offsets and strides
// count elements.
#ifndef TD_RUNTIME_WINDOWS_H
#define TD_RUNTIME_WINDOWS_H

#include <stdint.h>

enum { PIXEL_AXES = 4, TAP_AXES = 3, MOST_MARGINS = 2 * TAP_AXES, LONGEST_RUN = 6 };

typedef struct {
    int64_t extent, stride; // The stride is the input's.
} WindowAxis;

// The input is zero, and may not be read, where `base + step * pixel + dilation * tap` is negative.
typedef struct {
    int64_t pixel_axis, tap_axis, base, step, dilation;
} WindowMargin;

// Axes that are not needed come first, and have one step.
typedef struct {
    WindowAxis pixels[PIXEL_AXES], taps[TAP_AXES];
    int64_t panel_width; // The packed weights have a row of so many for each channel and tap.
    int64_t shortest_run, run_step; // The lengths that there is code for, up to LONGEST_RUN.
    int64_t has_lone_corners;       // A pixel in the margins of two axes is a run of length 1.
    int64_t margin_count;
    WindowMargin margins[MOST_MARGINS];
} WindowShape;

// From the start of a channel.
typedef struct {
    int64_t input, weights;
} WindowTap;

// The sums have a panel's row for each pixel, in row-major order.
typedef struct {
    int64_t input, sums;
} WindowPixel;

// Its last pixel is repeated in the places that are left, within its length or beyond.
typedef struct {
    const WindowTap *taps;
    int64_t list_bytes, length;
    WindowPixel pixels[LONGEST_RUN];
} PixelRun;

typedef struct {
    WindowShape shape;
    int64_t first_input, end_of_input; // What is worth asking the cache for, in each channel.
    int64_t count;
    PixelRun runs[];
} WindowPlan;

// Where the tile's weights and its finished result lie.
typedef struct {
    int64_t element_bytes, filters, channels;
    const char *weights;
    int64_t weights_by_filter, weights_by_channel, weights_by_tap;
    char *result;
    int64_t result_by_filter, result_by_pixel;
} WindowOperands;

#endif
