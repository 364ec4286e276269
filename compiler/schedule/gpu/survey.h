// What one item of a layout has to do, and how it walks memory.
#ifndef TD_SCHEDULE_GPU_SURVEY_H
#define TD_SCHEDULE_GPU_SURVEY_H

#include "schedule/gpu/gpu.h"

typedef struct {
    Lowering *l;
    const Value *axis; // The one that neighbouring items differ in; NULL if there is one item.
    double steps;      // Of its longest run of nests that lie directly inside one another.
    double work;       // The most steps that could run at once, whatever lies between the nests.
    double in_turn;    // The steps of its loops that hold no nest, and so have no use for a team.
    int passes;        // How many of its own nests have any length.
    bool is_known, is_irregular;
    bool slides;              // Neighbouring items read the same elements, a step apart.
    bool has_looped_products; // A loop of its own has reductions within maps.
    double along, across; // Accesses that are contiguous in the body's own nests, and in `axis`.
    double scratch_bytes;
    int narrowest; // In bytes, of the accesses across.
} Survey;

// With no loops in the layout, the item is the nest itself.
Survey survey_item(Lowering *l, const Layout *layout, const Instr *nest);

#endif
