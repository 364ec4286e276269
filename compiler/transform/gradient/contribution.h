// What the files that settle tallies share.
//
// A *contribution* is an `add_to` inside nests, and its *root* is the outermost of those that lie
// between it and its tally. Each is taken out of its root, with just the code that it needs. Work
// that is heavy, and so must not be repeated, is first *stacked* into a tensor over the axes around
// it.
#ifndef TD_TRANSFORM_GRADIENT_CONTRIBUTION_H
#define TD_TRANSFORM_GRADIENT_CONTRIBUTION_H

#include "ir/build_gradient.h"
#include "ir/rewrite.h"

typedef VEC(const Block *) Path; // From a root's body inwards.

typedef struct {
    const Instr *add, *root;
    const Value *tally;
    Path path;
    bool is_heavy; // It needs heavy work, or lies in a loop.
} Contribution;
typedef VEC(Contribution *) Contributions;

typedef struct {
    Rewriter r; // First, so that a visit can find the rest.
    Compiler *c;
    int depth;   // Tallies with this many nests around them are being dealt with.
    Map roots;   // For each root, its Contributions.
    Map stacks;  // For a heavy old value, the new tensor that holds it.
    Map sums;    // For each old tally, a Slot with what it has come to, or NULL for zeros.
    Map carried; // For a branch or a loop outside the roots, the tallies that it adds to.
    Map local;   // For an `add_to`, the tally of one step that it goes to instead.
    bool is_slicing;
} Settler;

// contribution.c.
Contribution *contribution_find(Compiler *c, const Instr *add); // NULL if it has no root.
bool is_stackable(Compiler *c, Contributions contributions);
void stack_heavy_work(Settler *s, Contributions contributions);

// Copies what an old value needs, into the current block. Its axes must be bound.
Value *slice(Settler *s, const Instr *root, const Value *old);
const Index *slice_index(Settler *s, const Instr *root, const Index *old);
bool read_stacked(Settler *s, const Instr *instr); // For the rewriter's visit.

// open_list.c. The nests and branches that are open, and how each nest combines.
typedef struct {
    Instr *instr;
    Combine how;
    int side;
} Opened;
typedef VEC(Opened) OpenList;

const Index *open_axis(Settler *s, OpenList *open, const Index *extent, Combine how);
void open_old_nest(Settler *s, OpenList *open, const Instr *root, const Instr *old, Combine how);
void open_guard(Settler *s, OpenList *open, Value *condition, int side);
void open_old_branch(Settler *s, OpenList *open, const Instr *root, const Block *taken);
// Each branch gives zeros on its other side. The second yields one value, or with NULL none.
ValueList close_around(Settler *s, OpenList *open, ValueList values);
Value *close_all(Settler *s, OpenList *open, Value *value);

// gather.c. Adds a contribution to `sum`, which is NULL for zeros, and gives the new sum.
Value *add_contribution(Settler *s, const Contribution *contribution, Value *sum);
Value *add_whole(Builder *b, Value *sum, Value *amount);

// split_repeats.c.
Function *split_repeats(const Function *f);

// pad_tallies.c.
Function *pad_tallies(const Function *f);

// localise.c.
bool wants_local_tallies(Compiler *c, Contributions contributions);
void localise(Settler *s, Contributions contributions);
bool add_locally(Settler *s, const Instr *add); // For the rewriter's visit.

#endif
