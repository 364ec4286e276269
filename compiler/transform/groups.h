// Finds sibling nests of one extent that can run as one: each step of a later nest needs only the
// same step of the earlier ones.
#ifndef TD_TRANSFORM_GROUPS_H
#define TD_TRANSFORM_GROUPS_H

#include "ir/rewrite.h"
#include "ir/uses.h"

typedef struct {
    InstrList nests;
    const Instr *anchor; // The one in whose place they all run.
    int size, results;
    int deadline;   // See uses_deadline.
    bool is_closed; // Something that cannot join has used a result, so the anchor stays.
    bool is_running;
} Group;

typedef enum {
    GROUP_READERS,     // A nest joins those whose results it reads.
    GROUP_AFTER_SCANS, // The same, and a group's first nest may be a scan.
    // Walking the same tensor is reason enough too. A nest may then also run earlier than it did,
    // and no group may be dissolved.
    GROUP_SIBLINGS,
} Grouping;

typedef struct Merger Merger;
struct Merger {
    Compiler *c;
    Algebra *algebra;
    Uses uses;
    bool (*may_merge)(const Merger *m, const Instr *nest);
    Grouping grouping;
    Map groups; // By nest.
    VEC(Group *) all;
};

// Groups the nests in every block of `f`. Most groups have one nest.
Merger groups_find(const Function *f, bool (*may_merge)(const Merger *m, const Instr *nest),
                   Grouping grouping);

// The group of the nest that makes `value`, or NULL.
Group *group_of(const Merger *m, const Value *value);
void group_dissolve(Merger *m, Group *group);

// Copies the function. `run` builds a group of several nests in its anchor's place. `read` gives
// the element for a read of one of its results from inside it.
Function *groups_rewrite(Merger *m, void (*run)(Rewriter *r, const Group *group),
                         Value *(*read)(Rewriter *r, const Instr *read));

#endif
