// Zero times a weight that is not finite is NaN, so leaving out the padding's terms is then wrong.
// Such a weight shows in the result of any pixel that has met it, and is only looked for after
// that.
#include "runtime/abi.h"

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const WindowPlan *plan;
    const WindowOperands *o;
    int64_t width;
} Tile;

static bool is_finite(const Tile *t, const char *elements, int64_t at) {
    return t->o->element_bytes == sizeof(float) ? isfinite(((const float *)elements)[at])
                                                : isfinite(((const double *)elements)[at]);
}

static const WindowTap *list_end(const PixelRun *run) {
    return run->taps + run->list_bytes / (int64_t)sizeof(WindowTap);
}

static bool takes_tap(const Tile *t, const PixelRun *run, int64_t tap) {
    for (const WindowTap *listed = run->taps; listed < list_end(run); listed++)
        if (listed->weights == tap * t->width) return true;
    return false;
}

static int64_t place_of(const Tile *t, const WindowPixel *pixel) {
    return pixel->sums / t->width * t->o->result_by_pixel;
}

// The run with the most taps among those that take this one, or NULL.
static const PixelRun *find_witness(const Tile *t, int64_t tap) {
    const PixelRun *best = NULL;
    for (const PixelRun *run = t->plan->runs; run < t->plan->runs + t->plan->count; run++)
        if ((!best || run->list_bytes > best->list_bytes) && takes_tap(t, run, tap)) best = run;
    return best;
}

static bool has_finite_results(const Tile *t, const PixelRun *run) {
    int64_t place = place_of(t, &run->pixels[0]);
    for (int64_t filter = 0; filter < t->o->filters; filter++)
        if (!is_finite(t, t->o->result, place + filter * t->o->result_by_filter)) return false;
    return true;
}

static bool has_finite_weights(const Tile *t, int64_t filter, int64_t tap) {
    const WindowOperands *o = t->o;
    int64_t first = filter * o->weights_by_filter + tap * o->weights_by_tap;
    for (int64_t channel = 0; channel < o->channels; channel++)
        if (!is_finite(t, o->weights, first + channel * o->weights_by_channel)) return false;
    return true;
}

static void spoil_results(const Tile *t, int64_t filter, int64_t tap) {
    const WindowOperands *o = t->o;
    for (const PixelRun *run = t->plan->runs; run < t->plan->runs + t->plan->count; run++) {
        if (takes_tap(t, run, tap)) continue;
        for (int i = 0; i < run->length; i++) {
            int64_t at = place_of(t, &run->pixels[i]) + filter * o->result_by_filter;
            if (o->element_bytes == sizeof(float))
                ((float *)o->result)[at] = NAN;
            else
                ((double *)o->result)[at] = NAN;
        }
    }
}

int64_t td_rt_mend_padding(Worker *worker, const WindowShape *shape, const WindowPlan *plan,
                           const WindowOperands *operands) {
    (void)worker;
    Tile t = {plan, operands, shape->panel_width};
    int64_t taps = 1;
    for (int i = 0; i < TAP_AXES; i++) taps *= shape->taps[i].extent;
    const PixelRun *clean = NULL; // The latest witness whose results are all finite.
    for (int64_t tap = 0; tap < taps; tap++) {
        if (clean && takes_tap(&t, clean, tap)) continue;
        const PixelRun *witness = find_witness(&t, tap);
        if (witness && has_finite_results(&t, witness)) {
            if (list_end(witness) - witness->taps == taps) break;
            clean = witness;
            continue;
        }
        for (int64_t filter = 0; filter < operands->filters; filter++)
            if (!has_finite_weights(&t, filter, tap)) spoil_results(&t, filter, tap);
    }
    return 0;
}
