// The planes of a `stack` often come from the same elements, as colours do from a pixel. Each gets
// a nest of its own here, so that they merge and share that work. Stacking them then costs nothing.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/maps.h"

enum { MOST_PLANES = 8, LARGE_PLANE = 1 << 14, LARGEST = 100 };

typedef struct {
    const Instr *planes;
    ValueList read; // The large tensors that the planes so far have read.
    Compiler *c;
} Sharing;

static bool chooses_by_plane(const Instr *planes, const Instr *branch) {
    const Index *bound = branch_bound(branch);
    return bound && bound->value_count == 1 && bound->values[0] == nest_axis(planes);
}

static bool shares_source(const void *sharing, const Instr *read) {
    Sharing *s = (Sharing *)sharing;
    Value *tensor = read->kind == IR_READ ? read->operands.items[0] : NULL;
    if (!tensor || !chooses_by_plane(s->planes, read->parent->owner) ||
        type_elements(tensor->type) < LARGE_PLANE)
        return false;
    VEC_EACH (other, s->read)
        if (other == tensor) return true;
    VEC_PUSH(s->c, s->read, tensor);
    return false;
}

static bool has_related_planes(const void *compiler, const Instr *root) {
    Compiler *c = (Compiler *)compiler;
    Maps maps = outermost_nest(root) == root ? maps_of_tensor(root) : (Maps){0};
    if (maps.count < 2 || !index_is_const(nest_extent(root)) || nest_steps(root) < 2 ||
        nest_steps(root) > MOST_PLANES || instr_size(root) > LARGEST ||
        type_elements(root->results.items[0]->type) < LARGE_PLANE * nest_steps(root))
        return false;
    return instr_any(root, shares_source, &(Sharing){.planes = root, .c = c}) &&
           !contraction_within(c, root);
}

static void write_out(Rewriter *r, const Instr *root) {
    r->duplicating = true;
    rewrite_write_out(r, root);
    r->duplicating = false;
}

Function *split_planes(const Function *f) {
    return rewrite_where(f, has_related_planes, write_out, f->algebra->c);
}
