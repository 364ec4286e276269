#include "ir/gpu_product.h"

#include "ir/nest.h"

bool gpu_contraction_match(Compiler *c, const Instr *root, GpuContraction *found) {
    *found = (GpuContraction){.root = root, .items = 1};
    if (root->traits & ~MAY_MISBEHAVE) return false;
    const Instr *nest = root;
    for (; nest && nest_is(nest, COMBINE_STACK) && !contraction_match(c, nest, &found->inner);
         nest = nest_inner(nest)) {
        if (index_inside(nest_extent(nest), root)) return false;
        found->batch[found->batch_count++] = nest;
        found->items *= nest_steps(nest);
    }
    if (!nest || !nest_is(nest, COMBINE_STACK)) return false;
    for (int i = 0; i < found->inner.map_count; i++)
        if (index_inside(nest_extent(found->inner.maps[i]), root)) return false;
    return true;
}

static const Value *before_conversion(const Value *x) {
    bool converts = value_def(x, IR_CAST) || value_def(x, IR_NARROW);
    return converts ? x->def->operands.items[0] : x;
}

// The read of floats that an operand is, once half floats are widened; or NULL.
static const Instr *plain_read(const Value *operand) {
    const Value *source = before_conversion(operand);
    bool is_widened = dtype_is_half(source->type.dtype) && operand->type.dtype == DT_F32;
    return source == operand || is_widened ? value_def(source, IR_READ) : NULL;
}

static bool find_strides(Algebra *a, const GpuContraction *found, int side, PlainProduct *plain) {
    const Contraction *inner = &found->inner;
    const Index *position = access_position(a, plain->reads[side]),
                **strides = plain->strides[side];
    if (index_uses_results(position, found->root)) return false;
    strides[0] = joint_stride(a, position, found->batch, found->batch_count);
    strides[1 + side] = side ? joint_stride(a, position, inner->maps + inner->m_count,
                                            inner->map_count - inner->m_count)
                             : joint_stride(a, position, inner->maps, inner->m_count);
    strides[2 - side] = joint_stride(a, position, inner->sums, inner->sum_count);
    for (int i = 0; i < 3; i++)
        if (!strides[i] || index_inside(strides[i], found->root)) return false;
    return index_is(strides[1], 1) || index_is(strides[2], 1);
}

static bool has_plain_shape(const GpuContraction *found) {
    const Contraction *inner = &found->inner;
    for (int i = 0; i < found->batch_count; i++)
        if (found->batch[i]->join_axis) return false;
    for (int i = 0; i < inner->map_count; i++)
        if (inner->maps[i]->join_axis) return false;
    for (int i = 0; i < inner->sum_count; i++)
        if (index_inside(nest_extent(inner->sums[i]), found->root)) return false;
    return true;
}

bool plain_product_match(Algebra *a, const GpuContraction *found, PlainProduct *plain) {
    const Contraction *inner = &found->inner;
    const Instr *product = value_op(inner->term, OP_MUL);
    if (!product || !nest_is(inner->sums[0], COMBINE_SUM) ||
        !dtype_is_float(inner->term->type.dtype) || !has_plain_shape(found))
        return false;
    VEC_EACH (factor, product->operands)
        if (factor != inner->left && factor != inner->right) return false;
    for (int side = 0; side < 2; side++) {
        plain->reads[side] = plain_read(side ? inner->right : inner->left);
        if (!plain->reads[side] || !find_strides(a, found, side, plain)) return false;
    }
    DType stored = plain->reads[0]->results.items[0]->type.dtype;
    plain->is_bare =
        inner->element == inner->total ||
        (before_conversion(inner->element) == inner->total && inner->element->type.dtype == stored);
    return stored == plain->reads[1]->results.items[0]->type.dtype;
}
