#include "runtime/windows.h"

#include "runtime/abi.h"

#include <stdbool.h>
#include <stddef.h>

enum { MOST_BOXES = 16 };

// Pixels that share a list, and the taps in it.
typedef struct {
    int64_t first[PIXEL_AXES], end[PIXEL_AXES];
    int64_t first_tap[TAP_AXES], end_tap[TAP_AXES];
} Box;

static int64_t volume(const int64_t *first, const int64_t *end, int axes) {
    int64_t product = 1;
    for (int i = 0; i < axes; i++) product *= end[i] - first[i];
    return product;
}

static int64_t pixels_in(const Box *box) { return volume(box->first, box->end, PIXEL_AXES); }
static int64_t taps_in(const Box *box) { return volume(box->first_tap, box->end_tap, TAP_AXES); }
static int64_t runs_in(const Box *box) { return (pixels_in(box) + LONGEST_RUN - 1) / LONGEST_RUN; }

// Drops the taps at either end that lie in the margin for all of the box.
static void drop_taps(Box *box, const WindowMargin *m) {
    int64_t inmost = m->step > 0 ? box->end[m->pixel_axis] - 1 : box->first[m->pixel_axis];
    int64_t base = m->base + m->step * inmost;
    int64_t *first = &box->first_tap[m->tap_axis], *end = &box->end_tap[m->tap_axis];
    while (*first < *end && base + m->dilation * *first < 0) ++*first;
    while (*first < *end && base + m->dilation * (*end - 1) < 0) --*end;
}

// Takes the line of pixels that is nearest the margin off `rest`, if that saves work.
static bool peel(const WindowShape *shape, const WindowMargin *m, Box *rest, Box *line) {
    int64_t axis = m->pixel_axis;
    if (rest->end[axis] - rest->first[axis] < 2) return false;
    *line = *rest;
    if (m->step > 0)
        line->end[axis] = line->first[axis] + 1;
    else
        line->first[axis] = line->end[axis] - 1;
    for (int i = 0; i < shape->margin_count; i++) drop_taps(line, &shape->margins[i]);
    int64_t pixels = pixels_in(line), computed = runs_in(line) * shape->shortest_run;
    if (computed < pixels) computed = pixels;
    if (computed * taps_in(line) >= pixels * taps_in(rest)) return false;
    if (m->step > 0)
        rest->first[axis]++;
    else
        rest->end[axis]--;
    return true;
}

// The first box is the interior. Gives their number.
static int find_boxes(const WindowShape *shape, Box *boxes) {
    Box *interior = &boxes[0];
    *interior = (Box){0};
    for (int i = 0; i < PIXEL_AXES; i++) interior->end[i] = shape->pixels[i].extent;
    for (int i = 0; i < TAP_AXES; i++) interior->end_tap[i] = shape->taps[i].extent;
    int count = 1;
    // In this order the four sides of a plane come out nearly equal.
    for (int is_far = 0; is_far < 2; is_far++)
        for (const WindowMargin *m = shape->margins; m < shape->margins + shape->margin_count; m++)
            while ((m->step < 0) == is_far && count < MOST_BOXES &&
                   peel(shape, m, interior, &boxes[count]))
                count++;
    return count;
}

// Gives the end of the list.
static WindowTap *list_taps(const WindowShape *shape, const Box *box, WindowTap *end) {
    const WindowAxis *taps = shape->taps;
    for (int64_t i = box->first_tap[0]; i < box->end_tap[0]; i++)
        for (int64_t j = box->first_tap[1]; j < box->end_tap[1]; j++)
            for (int64_t k = box->first_tap[2]; k < box->end_tap[2]; k++)
                *end++ = (WindowTap){
                    i * taps[0].stride + j * taps[1].stride + k * taps[2].stride,
                    ((i * taps[1].extent + j) * taps[2].extent + k) * shape->panel_width};
    return end;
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
    if (++c->at[axis] < c->box->end[axis]) {
        c->input += c->shape->pixels[axis].stride;
        c->sums += c->shape->panel_width;
        return;
    }
    for (; axis > 0 && c->at[axis] == c->box->end[axis]; c->at[--axis]++)
        c->at[axis] = c->box->first[axis];
    locate(c);
}

// The quick way, for a run after which the row goes on.
static bool take_from_row(Cursor *c, PixelRun *run) {
    enum { LAST = PIXEL_AXES - 1 };
    if (c->at[LAST] + run->length >= c->box->end[LAST]) return false;
    int64_t input = c->input, step = c->shape->pixels[LAST].stride;
    int64_t sums = c->sums, width = c->shape->panel_width;
    for (int i = 0; i < LONGEST_RUN; i++)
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

// The runs are as long as can be, but the last few share their shortfall.
static void list_runs(const WindowShape *shape, const Box *box, const WindowTap *taps,
                      WindowPlan *plan) {
    Cursor c = {.shape = shape, .box = box};
    for (int i = 0; i < PIXEL_AXES; i++) c.at[i] = box->first[i];
    locate(&c);
    int64_t left = pixels_in(box), list_bytes = taps_in(box) * (int64_t)sizeof(WindowTap);
    for (int64_t later = runs_in(box) - 1; later >= 0; later--) {
        int64_t length = left - later * shape->shortest_run;
        if (length > LONGEST_RUN) length = LONGEST_RUN;
        if (length < shape->shortest_run) length = shape->shortest_run;
        PixelRun *run = &plan->runs[plan->count++];
        run->taps = taps;
        run->list_bytes = list_bytes;
        run->length = length;
        if (!take_from_row(&c, run)) take_one_by_one(&c, run, left);
        left -= length;
    }
}

WindowPlan *td_rt_plan_windows(Worker *worker, const char *site, const WindowShape *shape) {
    Box boxes[MOST_BOXES];
    int count = find_boxes(shape, boxes);
    int64_t runs = 0, taps = 0;
    for (int i = 0; i < count; i++) {
        runs += runs_in(&boxes[i]);
        taps += taps_in(&boxes[i]);
    }
    size_t bytes = sizeof(WindowPlan) + runs * sizeof(PixelRun) + taps * sizeof(WindowTap);
    WindowPlan *plan = td_rt_alloc(worker, (int64_t)bytes, site);
    if (!plan) return NULL;
    plan->count = 0;
    WindowTap *list = (WindowTap *)(plan->runs + runs);
    for (int i = 0; i < count; i++) {
        list_runs(shape, &boxes[i], list, plan);
        list = list_taps(shape, &boxes[i], list);
    }
    return plan;
}
