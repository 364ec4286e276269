// Plans one tile of a convolution whose filters lie in the lanes. Its pixels are dealt into *runs*,
// each of which is held in registers while it meets a list of the window's *taps*. Pixels at a
// border get lists that leave out the taps in the padding.
//
// Generated code fills and reads these structs, so every field is 64 bits wide. Offsets count
// elements.
#ifndef TD_RUNTIME_WINDOWS_H
#define TD_RUNTIME_WINDOWS_H

#include <stdint.h>

enum { PIXEL_AXES = 4, TAP_AXES = 3, MOST_MARGINS = 2 * TAP_AXES, LONGEST_RUN = 6 };

typedef struct {
    int64_t extent, stride; // The stride is the input's.
} WindowAxis;

// The input is zero where `base + step * pixel + dilation * tap` is negative.
typedef struct {
    int64_t pixel_axis, tap_axis, base, step, dilation;
} WindowMargin;

// Axes that are not needed come first, and have one step.
typedef struct {
    WindowAxis pixels[PIXEL_AXES], taps[TAP_AXES];
    int64_t panel_width; // The packed weights have a row of so many for each channel and tap.
    int64_t shortest_run, margin_count;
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

// One that is short of pixels repeats its last.
typedef struct {
    const WindowTap *taps;
    int64_t list_bytes;
    int64_t length;
    WindowPixel pixels[LONGEST_RUN];
} PixelRun;

// The first run leaves out no tap.
typedef struct {
    int64_t count;
    PixelRun runs[];
} WindowPlan;

#endif
