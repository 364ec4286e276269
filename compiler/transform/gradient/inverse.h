// Solves a contribution's subscripts for its axes. Where that works, each element of the tally can
// gather what is added to it, and nothing need be scattered.
#ifndef TD_TRANSFORM_GRADIENT_INVERSE_H
#define TD_TRANSFORM_GRADIENT_INVERSE_H

#include "transform/gradient/contribution.h"

typedef unsigned Axes; // A bit for each nest on the path, the outermost lowest.

// An axis that is one digit of a position.
typedef struct {
    int axis;
    const Index *stride;
    bool runs_back;
} Digit;

// The row-major position in some neighbouring axes of the tally: one, unless it was reshaped.
typedef struct {
    int first, count;
    const Index *position;
    Digit digits[MAX_RANK]; // The least significant first.
    int digit_count;
    bool overlaps; // It has further axes, as a sliding window has, which must be summed.
    bool covers;   // Its digits name each of those elements once.
} Equation;

typedef struct {
    Algebra *algebra;
    const Contribution *contribution;
    const Instr *nests[MAX_RANK];
    int count;
    Axes single;     // Those with one step.
    Axes kept;       // Those that the subscripts depend on, with any that their extents do.
    Axes free;       // The rest, which only sum.
    Axes solved;     // The digits.
    Axes conditions; // Those that the branches on the path depend on.
    bool has_branches;
    bool is_box; // The kept axes' extents are the same throughout.
    bool is_solved;
    Equation equations[MAX_RANK]; // In the order in which to solve them.
    int equation_count;
    Map axes_by_value;
} Inverse;

// False if the path has too many nests.
bool inverse_find(Algebra *a, const Contribution *contribution, Inverse *v);

Axes axes_of(Inverse *v, const Value *value);

// The position when the digits are all at their first place.
const Index *equation_origin(const Inverse *v, const Equation *equation);

// Binds the solved axes, given those of the tally and with all others bound. Gives the condition
// that they are in range.
Value *inverse_bind(Settler *s, const Inverse *v, const Index *const *at);

#endif
