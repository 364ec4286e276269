// A sum of products over several axes, seen as tensors that share those axes, and the cheapest
// order in which to multiply them two at a time.
#ifndef TD_TRANSFORM_FACTORS_NETWORK_H
#define TD_TRANSFORM_FACTORS_NETWORK_H

#include "ir/ir.h"

enum { MOST_FACTORS = 8 };

typedef unsigned Axes; // A bit for each of a network's `nests`.

typedef struct {
    const Value *value;
    Axes axes;
    bool is_view; // It reads a tensor from outside, at positions that no data choose.
} Factor;

typedef struct {
    const Instr *nests[MAX_RANK]; // Outermost first: those around the sum, and then its own.
    int count, outer_count;
    Factor factors[MOST_FACTORS];
    int factor_count;
    bool is_negated;
} Network;

static inline const Instr *network_sum(const Network *n) { return n->nests[n->outer_count]; }
static inline Axes network_outer_axes(const Network *n) { return (1U << n->outer_count) - 1; }
static inline Axes network_all_axes(const Network *n) { return (1U << n->count) - 1; }

// network.c. False unless `sum` is such a sum, and varies with the `depth` nests around it.
bool network_find(Algebra *a, const Instr *sum, int depth, Network *found);
double network_steps(const Network *n, Axes axes); // An estimate.

// A tensor on the way to the result: a factor, or a sum over one part or over the product of two.
typedef struct Part Part;
struct Part {
    const Factor *factor;
    const Part *left, *right;
    Axes axes;
    double cost; // With that of its own parts.
};

static inline Axes part_step_axes(const Part *p) {
    return p->left->axes | (p->right ? p->right->axes : 0);
}

// A part may have this many elements, or so many times as many as the largest view.
enum { ROOM_FOR_PART = 1 << 24, VIEWS_IN_PART = 4 };

// The last part of each order. Where guesses at open sizes cannot tell two apart, both are given.
typedef struct {
    const Part *last[2];
    int count;
} Orders;

// order.c. There are none if the sum is better left as it is written.
Orders network_orders(Compiler *c, const Network *n);
double network_fewest_terms(const Network *n); // With fewer, no order repays its kernels.

#endif
