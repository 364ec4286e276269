// An item is a tensor of a few elements that a map makes for each of many rows, as when short rows
// are padded, joined, sliced or reordered. Its subscripts and conditions are known for each
// element, so the items of a few rows can be made as whole vectors, in the order of memory, from a
// few loads and fixed shuffles.
#ifndef TD_SCHEDULE_ITEM_H
#define TD_SCHEDULE_ITEM_H

#include "schedule/plan.h"

enum { LARGEST_ITEM = 128, MOST_ITEM_LANES = 32 };

struct Item {
    const Instr *nests[MAX_RANK]; // One inside the other.
    int count, elements;
    int lane_bytes;
    Map tables; // For a value that follows from the item's axes alone, a Scalar for each element.
    Map reads;  // An ItemRead for each.
};

typedef struct {
    const Index *first;        // The position that the first element reads.
    int offsets[LARGEST_ITEM]; // From there.
} ItemRead;

const Item *item_find(Planner *planner, const Instr *nest); // NULL unless the nest makes one.

// Which of an item's elements a block runs for.
typedef struct {
    bool has[LARGEST_ITEM];
} Elements;

// A branch's condition: the elements for which it may hold, and the values from outside the item
// that must all hold too.
typedef struct {
    Elements holds;
    ValueList outer;
} ItemCondition;

ItemCondition item_condition(Compiler *c, const Item *item, const Value *condition);

// One vector of the items of `rows` rows. It holds their elements from `start` on.
typedef struct {
    const Item *item;
    int rows, lanes, start;
    Elements wanted;
} ItemVector;

// The last vector moves back, to end with the items.
int item_vector_count(const Machine *machine, const Item *item, int rows);
ItemVector item_vector(const Machine *machine, const Item *item, int rows, int position);

static inline int item_row(const ItemVector *v, int lane) {
    return (v->start + lane) / v->item->elements;
}
static inline int item_element(const ItemVector *v, int lane) {
    return (v->start + lane) % v->item->elements;
}

// The same vector, with only those elements wanted for which `holds` is `truth`.
ItemVector item_where(const ItemVector *v, const Elements *holds, bool truth);
bool item_is_idle(const ItemVector *v); // No lane is wanted.

// Loads that hold all that a read wants. They stay between elements that it reads.
typedef struct {
    int start, lanes;           // In elements, from the read's `first`.
    int picks[MOST_ITEM_LANES]; // For each lane of the vector, one of this load's, or -1.
} Fetch;

// `stride` is the distance between the rows. Gives how many loads it takes.
int item_fetches(const ItemVector *v, const Instr *read, int stride, Fetch *fetches);

// For the items of `rows` steps of `plan`, which may be NULL for one. Infinite if they cannot be
// made together, or would take too much code.
double item_cycles(const Planner *planner, const Item *item, const Plan *plan, int rows);

#endif
