// A sum of products, seen as tensors that share axes, and the cheapest order in which to multiply
// them two at a time.
#ifndef TD_TRANSFORM_SUMS_NETWORK_H
#define TD_TRANSFORM_SUMS_NETWORK_H

#include "transform/sums/ahead.h"

enum { MOST_FACTORS = 8 };

typedef struct {
    const Value *value; // A bool stands for 0 or 1.
    bool divides;
    Axes axes;
    bool is_view; // It is an element of a tensor from outside, at a position that no data choose.
} Factor;

typedef struct {
    Site site;
    Factor factors[MOST_FACTORS];
    int factor_count;
    bool is_negated;
} Network;

// network.c. False unless the site is a sum of products that varies with all of its axes.
bool network_find(Algebra *a, const Site *s, Network *found);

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
double network_fewest_terms(const Site *s); // With fewer, no order repays its kernels.

// open_orders.c. Whether that order suits the sizes, and beats the next. If so, no extent is 0.
Value *orders_favour(Rewriter *r, const Site *s, const Orders *orders, int which);

#endif
