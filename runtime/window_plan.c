#include "runtime/windows.h"

#include "runtime/worker.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

// Pixels that share a list, and the taps in it.
typedef struct {
    int64_t first[PIXEL_AXES], end[PIXEL_AXES];
    int64_t first_tap[TAP_AXES], end_tap[TAP_AXES];
} Box;

// It goes through the boxes twice: to count, and once there is a plan to fill that.
typedef struct {
    const WindowShape *shape;
    WindowPlan *plan;
    WindowTap *next_list;
    int64_t runs, taps;
} Planner;

static int64_t volume(const int64_t *first, const int64_t *end, int axes) {
    int64_t product = 1;
    for (int i = 0; i < axes; i++) product *= end[i] - first[i];
    return product;
}

static int64_t pixels_in(const Box *box) { return volume(box->first, box->end, PIXEL_AXES); }
static int64_t taps_in(const Box *box) { return volume(box->first_tap, box->end_tap, TAP_AXES); }

// Such a run adds its terms in another order, so this must not depend on the tile.
static bool has_lone_pixels(const WindowShape *shape, const Box *box) {
    int cut_axes = 0;
    for (int i = 0; i < TAP_AXES; i++)
        cut_axes += box->end_tap[i] - box->first_tap[i] < shape->taps[i].extent;
    return shape->has_lone_corners && cut_axes > 1;
}

static int64_t runs_in(const WindowShape *shape, const Box *box) {
    int64_t pixels = pixels_in(box);
    return has_lone_pixels(shape, box) ? pixels : (pixels + LONGEST_RUN - 1) / LONGEST_RUN;
}

static void list_taps(const WindowShape *shape, const Box *box, WindowTap *next) {
    const WindowAxis *taps = shape->taps;
    for (int64_t i = box->first_tap[0]; i < box->end_tap[0]; i++)
        for (int64_t j = box->first_tap[1]; j < box->end_tap[1]; j++)
            for (int64_t k = box->first_tap[2]; k < box->end_tap[2]; k++)
                *next++ = (WindowTap){i * taps[0].stride + j * taps[1].stride + k * taps[2].stride,
                                      ((i * taps[1].extent + j) * taps[2].extent + k) *
                                          shape->panel_width};
}

// Walks a box's pixels in row-major order.
typedef struct {
    const WindowShape *shape;
    const Box *box;
    int64_t at[PIXEL_AXES], input, sums;
} Cursor;

static void locate(Cursor *c) {
    c->input = c->sums = 0;
    for (int i = 0; i < PIXEL_AXES; i++) {
        c->input += c->at[i] * c->shape->pixels[i].stride;
        c->sums = c->sums * c->shape->pixels[i].extent + c->at[i];
    }
    c->sums *= c->shape->panel_width;
}

static void advance(Cursor *c) {
    int axis = PIXEL_AXES - 1;
    for (c->at[axis]++; axis > 0 && c->at[axis] == c->box->end[axis]; c->at[--axis]++)
        c->at[axis] = c->box->first[axis];
    locate(c);
}

// The quick way, for a run after which the row goes on.
static bool take_from_row(Cursor *c, PixelRun *run) {
    enum { LAST = PIXEL_AXES - 1 };
    if (c->at[LAST] + run->length >= c->box->end[LAST]) return false;
    int64_t input = c->input, step = c->shape->pixels[LAST].stride;
    int64_t sums = c->sums, width = c->shape->panel_width;
    for (int i = 0; i < run->length; i++)
        run->pixels[i] = (WindowPixel){input + i * step, sums + i * width};
    c->at[LAST] += run->length;
    c->input += run->length * step;
    c->sums += run->length * width;
    return true;
}

static void take_one_by_one(Cursor *c, PixelRun *run, int64_t left) {
    for (int i = 0; i < run->length; i++) {
        run->pixels[i] = (WindowPixel){c->input, c->sums};
        if (i + 1 < left) advance(c);
    }
}

// Runs are as long as can be, but the last few share their shortfall.
static int64_t run_length(const WindowShape *shape, int64_t pixels, int64_t later_runs) {
    int64_t spare = pixels - (later_runs + 1) * shape->shortest_run, length = shape->shortest_run;
    if (spare >= LONGEST_RUN - length) return LONGEST_RUN;
    while (length < shape->shortest_run + spare) length += shape->run_step;
    return length;
}

static void list_runs(Planner *p, const Box *box) {
    Cursor c = {.shape = p->shape, .box = box};
    for (int i = 0; i < PIXEL_AXES; i++) c.at[i] = box->first[i];
    locate(&c);
    int64_t left = pixels_in(box), list_bytes = taps_in(box) * (int64_t)sizeof(WindowTap);
    bool are_lone = has_lone_pixels(p->shape, box);
    for (int64_t later = runs_in(p->shape, box) - 1; later >= 0; later--) {
        PixelRun *run = &p->plan->runs[p->plan->count++];
        run->taps = p->next_list;
        run->list_bytes = list_bytes;
        run->length = are_lone ? 1 : run_length(p->shape, left, later);
        if (!take_from_row(&c, run)) take_one_by_one(&c, run, left);
        for (int64_t i = run->length; i < LONGEST_RUN; i++) run->pixels[i] = run->pixels[i - 1];
        left -= run->length;
    }
    list_taps(p->shape, box, p->next_list);
    p->next_list += taps_in(box);
}

// Drops the taps that lie in the margin at the box's first pixel, and ends the box where that
// changes.
static void apply_margin(const WindowShape *shape, const WindowMargin *m, Box *box) {
    int64_t at = box->first[m->pixel_axis], *end = &box->end[m->pixel_axis];
    int64_t *first_tap = &box->first_tap[m->tap_axis], *end_tap = &box->end_tap[m->tap_axis];
    int64_t base = m->base + m->step * at;
    while (*first_tap < *end_tap && base + m->dilation * *first_tap < 0) ++*first_tap;
    while (*first_tap < *end_tap && base + m->dilation * (*end_tap - 1) < 0) --*end_tap;
    for (int64_t tap = 0; m->step && tap < shape->taps[m->tap_axis].extent; tap++) {
        int64_t bound = base + m->dilation * tap;
        if ((bound < 0) != (m->step > 0)) continue;
        int64_t change = at + 1 + (bound < 0 ? (-bound - 1) / m->step : bound / -m->step);
        if (change < *end) *end = change;
    }
}

// Cuts it along that axis and the later ones, until all pixels of a part take the same taps.
static void cut(Planner *p, const Box *box, int axis) {
    const WindowShape *shape = p->shape;
    if (axis == PIXEL_AXES) {
        p->runs += runs_in(shape, box);
        p->taps += taps_in(box);
        if (p->plan) list_runs(p, box);
        return;
    }
    for (int64_t at = 0; at < box->end[axis];) {
        Box part = *box;
        part.first[axis] = at;
        for (int i = 0; i < shape->margin_count; i++)
            if (shape->margins[i].pixel_axis == axis)
                apply_margin(shape, &shape->margins[i], &part);
        cut(p, &part, axis + 1);
        at = part.end[axis];
    }
}

// Nothing is, if the windows use little of what lies between them.
static void find_span(const WindowShape *shape, const Box *whole, WindowPlan *plan) {
    enum { WIDEST_SPREAD = 8 };
    int64_t ends[2] = {0, 1};
    for (int i = 0; i < PIXEL_AXES + TAP_AXES; i++) {
        WindowAxis axis = i < PIXEL_AXES ? shape->pixels[i] : shape->taps[i - PIXEL_AXES];
        ends[axis.stride > 0] += (axis.extent - 1) * axis.stride;
    }
    plan->first_input = ends[0];
    plan->end_of_input = ends[ends[1] - ends[0] <= WIDEST_SPREAD * pixels_in(whole)];
}

static WindowPlan *make_plan(Worker *worker, const char *site, const WindowShape *shape) {
    Box whole = {0};
    for (int i = 0; i < PIXEL_AXES; i++) whole.end[i] = shape->pixels[i].extent;
    for (int i = 0; i < TAP_AXES; i++) whole.end_tap[i] = shape->taps[i].extent;
    Planner p = {.shape = shape};
    cut(&p, &whole, 0);
    size_t bytes = sizeof(WindowPlan) + p.runs * sizeof(PixelRun) + p.taps * sizeof(WindowTap);
    p.plan = td_rt_alloc(worker, (int64_t)bytes, site);
    if (!p.plan) return NULL;
    p.plan->count = 0;
    find_span(shape, &whole, p.plan);
    p.next_list = (WindowTap *)(p.plan->runs + p.runs);
    cut(&p, &whole, 0);
    return p.plan;
}

// The items of a batch have the same shape, and planning a small one takes a third of its time.
const WindowPlan *td_rt_plan_windows(Worker *worker, const char *site, const WindowShape *shape) {
    size_t bytes = offsetof(WindowShape, margins) + shape->margin_count * sizeof(WindowMargin);
    WindowPlan **last = &worker->window_plan;
    if (*last && memcmp(&(*last)->shape, shape, bytes) == 0) return *last;
    if (*last) td_rt_free(worker, *last);
    *last = make_plan(worker, site, shape);
    if (*last) memcpy(&(*last)->shape, shape, bytes);
    return *last;
}
