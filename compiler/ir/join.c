#include "ir/join.h"

#include "ir/nest.h"

typedef struct {
    Algebra *algebra;
    const Instr *root;
    const Index *position; // Of the result's element.
    const Index *axis;     // Along which the parts follow one another.
    const Index *row;      // The elements of one step along that.
    JoinedParts parts;
} Finder;

// The tensor must be just the steps from `first` up to `end`.
static bool add_part(Finder *f, const Instr *read, const Index *first, const Index *end) {
    Algebra *a = f->algebra;
    Value *tensor = read->operands.items[0];
    const Index *start = index_mul(a, first, f->row);
    const Index *count = index_product(a, tensor->type.sizes, tensor->type.rank);
    const Index *shift = index_sub(a, f->position, access_position(a, read));
    if (index_is(index_sub(a, end, first), 1))
        shift = index_substitute(a, shift, index_as_var(f->axis), first);
    VEC_PUSH(a->c, f->parts, ((JoinedPart){tensor, start}));
    return shift == start && count == index_mul(a, index_sub(a, end, first), f->row) &&
           !instr_contains(f->root, tensor->block) && !value_on_gpu(tensor);
}

static bool add_parts(Finder *f, const Value *element, const Index *first, const Index *end) {
    Algebra *a = f->algebra;
    if (!element->def || !instr_contains(f->root, element->block)) return false;
    if (element->def->kind == IR_READ) return add_part(f, element->def, first, end);
    const Instr *branch = element->def;
    const Index *bound = branch_bound(branch);
    if (!bound) return false;
    const Index *border = index_sub(a, f->axis, bound);
    int early = !index_inside(border, f->root), position = result_position(element);
    if (!early) border = index_offset(a, index_add(a, bound, f->axis), 1);
    return !index_inside(border, f->root) &&
           add_parts(f, branch->blocks[early]->yields.items[position], first, border) &&
           add_parts(f, branch->blocks[!early]->yields.items[position], border, end);
}

JoinedParts join_parts(Algebra *a, const Instr *root) {
    if (!nest_is(root, COMBINE_STACK) || root->traits & ~MAY_MISBEHAVE ||
        outermost_nest(root) != root || instr_on_gpu(root))
        return (JoinedParts){0};
    Type type = root->results.items[0]->type;
    const Index *axes[MAX_RANK];
    const Instr *nest = root;
    int joined = 0;
    for (int axis = 0; axis < type.rank; axis++) {
        if (axis) nest = nest_inner(nest);
        if (!nest || !nest_is(nest, COMBINE_STACK) || nest->join_axis) return (JoinedParts){0};
        axes[axis] = index_var(a, nest_axis(nest));
        if (joined == axis && index_is(type.sizes[axis], 1)) joined++;
    }
    const Value *element = nest->blocks[0]->yields.items[0];
    if (joined == type.rank || !value_def(element, IR_IF) || !index_as_var(axes[joined]))
        return (JoinedParts){0};
    Finder f = {a, root, index_flatten(a, axes, type.sizes, type.rank), axes[joined],
                .row = index_product(a, type.sizes + joined + 1, type.rank - joined - 1)};
    return add_parts(&f, element, index_const(a, 0), type.sizes[joined]) ? f.parts
                                                                         : (JoinedParts){0};
}
