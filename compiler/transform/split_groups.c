// In a grouped convolution or layer, one operand knows an output only by its group, as in
// `x[o // n, c] * w[o, c]`. Both then vary with `o`, which hides the contraction. Here the group
// and the place in it become axes of their own.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { SMALLEST_GROUP = 4, LEAST_CYCLES = 1 << 16 };

// The `n` of the first `axis // n` or `axis % n` in the read's subscripts, or 0.
static int64_t divisor_of(Algebra *a, const Instr *read, Value *axis) {
    VEC_EACH (subscript, read->indices)
        for (int t = 0; t < subscript->term_count; t++) {
            const Atom *atom = subscript->terms[t].atoms[0];
            if ((atom->kind == ATOM_DIV || atom->kind == ATOM_MOD) &&
                atom->left == index_var(a, axis) && index_is_const(atom->right))
                return atom->right->constant;
        }
    return 0;
}

// Whether the read is the same at all the steps of a group.
static bool knows_only_group(Algebra *a, const Instr *read, const Instr *nest, int64_t size) {
    const Index *group = index_scale(a, index_unknown(a, nest->blocks[0]), size);
    const Index *position = access_position(a, read);
    return !index_uses_results(position, nest) &&
           index_substitute(a, position, nest_axis(nest), group) ==
               index_substitute(a, position, nest_axis(nest), index_offset(a, group, size - 1));
}

// The product at the heart of any further maps, and of sums inside those; or NULL.
static const Instr *summed_product(const Instr *nest, const Instr **last_map) {
    *last_map = nest;
    for (const Instr *map = nest; map && nest_is(map, COMBINE_STACK); map = nest_inner(map))
        *last_map = map;
    const Instr *sum = block_only_nest((*last_map)->blocks[0]);
    if (!sum || !nest_is(sum, COMBINE_SUM)) return NULL;
    while (nest_inner(sum) && nest_is(nest_inner(sum), COMBINE_SUM)) sum = nest_inner(sum);
    return value_op(sum->blocks[0]->yields.items[0], OP_MUL);
}

// 0 unless the nest's steps lie in groups.
static int64_t group_size(Algebra *a, const Instr *nest) {
    if (!nest_is(nest, COMBINE_STACK) || nest->join_axis || nest->traits & ~MAY_MISBEHAVE ||
        nest->results.items[0]->type.rank == MAX_RANK)
        return 0;
    const Instr *columns, *product = summed_product(nest, &columns);
    if (columns == nest) columns = nest->parent->owner;
    if (!product || !columns || !nest_is(columns, COMBINE_STACK) ||
        instr_cycles(outermost_nest(nest)) < LEAST_CYCLES)
        return 0;
    VEC_EACH (factor, product->operands) {
        const Instr *read = value_def(factor, IR_READ);
        int64_t size = read ? divisor_of(a, read, nest_axis(nest)) : 0;
        if (size >= SMALLEST_GROUP && index_is_multiple(a, nest_extent(nest), size) &&
            knows_only_group(a, read, nest, size) && value_varies_with(a->c, factor, columns) &&
            !value_varies_with(a->c, product->operands.items[!factor_at], columns))
            return size;
    }
    return 0;
}

static bool has_groups(const void *algebra, const Instr *nest) {
    return group_size((Algebra *)algebra, nest) > 0;
}

static void split(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Grid grid = rewrite_open_groups(r, old, group_size(b->algebra, old));
    rewrite_block(r, old->blocks[0]);
    Value *grouped =
        ir_end_grid(b, &grid, rewrite_value(r, old->blocks[0]->yields.items[0]), COMBINE_STACK);
    const Value *result = old->results.items[0];
    rewrite_bind(r, result, ir_reshape(b, grouped, rewrite_type(r, result->type)));
}

Function *split_groups(const Function *f) {
    return rewrite_cpu_where(f, has_groups, split, f->algebra);
}
