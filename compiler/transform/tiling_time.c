// Estimates how long the threads take over a contraction, for one choice of tiles.
#include "transform/tiling.h"

#include "ir/nest.h"
#include "ir/register_tile.h"

#include <math.h>

enum { TILE_COST = 1 << 15, SHARED_ROWS = 4, CROSSING = 4, MOST_TASKS_DEALT = 64 };

// A group's tiles: each period has `whole` full ones, and then maybe a short one.
typedef struct {
    double periods, whole, sizes[2];
} Cuts;

static Cuts cuts_of(const Group *group) {
    double whole = floor(group->period / group->tile);
    return (Cuts){
        group->size / group->period, whole, {group->tile, group->period - whole * group->tile}};
}

static double in_period(const Cuts *cuts) { return cuts->whole + (cuts->sizes[1] > 0); }
static double count_of(const Cuts *cuts, int is_short) {
    return cuts->periods * (is_short ? cuts->sizes[1] > 0 : cuts->whole);
}

double tiling_count(const Group *group) {
    Cuts cuts = cuts_of(group);
    return cuts.periods * in_period(&cuts);
}

static double vectors_in(const Tiling *t, double columns) {
    double vectors = fmax(ceil((columns - t->groups[1].gap - t->odd_columns) / tiling_lanes(t)), 1);
    // A single short row of a plane waits for its loads.
    return t->pitch && columns - t->groups[1].gap <= 2 * WIDEST_VECTOR ? vectors + 1 : vectors;
}

// Each tile packs its weights, and fetches the input that it covers.
static double filter_lanes_time(const Tiling *t, double filters, double pixels) {
    enum { PACKING_PIXELS = 5, IDLE_PIXELS = 4, FETCHING = 10 };
    const Group *group = &t->groups[t->conv.side];
    double input = type_elements(t->conv.input->operands.items[0]->type) / t->outer;
    double row = group->count > 1 ? nest_steps(group->nests[group->count - 1]) : 0;
    double covered = (pixels + fmin(2 * row, pixels)) * fmin(input / group->size, t->found.k);
    return t->found.k * filters * (pixels + PACKING_PIXELS + IDLE_PIXELS) + FETCHING * covered +
           TILE_COST;
}

// Each tile reads both its operands again.
static double task_time(const Tiling *t, RegisterTile tile, double rows, double columns) {
    if (t->has_filter_lanes)
        return t->conv.side ? filter_lanes_time(t, rows, columns)
                            : filter_lanes_time(t, columns, rows);
    double vectors = vectors_in(t, columns), lanes = tiling_lanes(t);
    double term = register_tile_work(tile, rows, vectors) * lanes + t->groups[0].preparing * rows +
                  t->groups[1].preparing * vectors * lanes;
    // Windows reach into the rows of the next tile, which both must then pad.
    if (t->found.sum_count > 1 && t->groups[1].count > 1) term += SHARED_ROWS * t->groups[1].row;
    return t->found.k * term + TILE_COST;
}

// Each thread is dealt a run of the tasks. This is the time of the longest run.
static double longest_run(const Tiling *t, const Cuts cuts[2], double times[2][2], int tasks) {
    int across = (int)tiling_count(&t->groups[1]);
    double longest = 0;
    for (int thread = 0, task = 0; task < tasks; thread++) {
        double run = 0;
        for (; task * t->threads < tasks * (thread + 1); task++)
            run += times[task / across % (int)in_period(&cuts[0]) >= cuts[0].whole]
                        [task % (int)in_period(&cuts[1]) >= cuts[1].whole];
        longest = fmax(longest, run);
    }
    return longest;
}

double tiling_time(const Tiling *t) {
    const Group *m = &t->groups[0], *n = &t->groups[1];
    int registers =
        t->r->from->machine.vector_registers ? t->r->from->machine.vector_registers : 32;
    RegisterTile tile =
        register_tile_for(&t->found, registers, m->tile, vectors_in(t, n->tile), false);
    const Cuts cuts[] = {cuts_of(m), cuts_of(n)};
    double times[2][2], total = 0;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) {
            times[i][j] = task_time(t, tile, cuts[0].sizes[i], cuts[1].sizes[j]);
            total += t->outer * count_of(&cuts[0], i) * count_of(&cuts[1], j) * times[i][j];
        }
    if (t->threads == 1) return total;
    // A thread that runs out takes tasks from the others.
    double busiest = fmax(total / t->threads + times[0][0] / 2, times[0][0]);
    double tasks = ceil(t->outer) * tiling_count(m) * tiling_count(n);
    if (tasks <= fmax(MOST_TASKS_DEALT, 4 * t->threads))
        busiest = fmin(busiest, longest_run(t, cuts, times, (int)tasks));
    // The kernels before and after likely give each thread its own rows. Cut otherwise, their
    // tensors must cross from cache to cache.
    if (t->outer * tiling_count(m) < t->threads)
        busiest += CROSSING * m->size * (t->found.k + t->found.n) / t->threads;
    // A thread that is held back delays the others by part of a task.
    return busiest + times[0][0] / 24;
}
