#include "transform/words/words.h"

#include "ir/nest.h"

// Whether it is made from memory that lies along K.
static bool follows_k(Algebra *a, const Value *x, const Value *k) {
    if (value_def(x, IR_READ)) {
        const Index *stride = index_stride(a, access_position(a, x->def), (Value *)k);
        return stride && index_is(stride, 1);
    }
    if (!value_def(x, IR_CAST) && !value_def(x, IR_OP)) return false;
    VEC_EACH (operand, x->def->operands)
        if (follows_k(a, operand, k)) return true;
    return false;
}

void words_count(Words *w) {
    Algebra *a = w->r->b.algebra;
    w->right_follows_k = follows_k(a, w->found.right, nest_axis(w->found.sums[0]));
    w->terms = rewrite_index(w->r, nest_extent(w->found.sums[0]));
    w->count = index_ceil_div(a, w->terms, w->in_word);
}

void words_open_maps(const Words *w, Grid *grid, int first, int end) {
    for (int i = first; i < end; i++)
        ir_grid_add(grid, w->r->b.algebra, rewrite_open_nest(w->r, w->found.maps[i]));
}

const Index *words_open(const Words *w, Grid *grid) {
    return ir_grid_add(grid, w->r->b.algebra, ir_begin_nest(&w->r->b, w->count, "word"));
}

Value *words_term(const Words *w, const Value *operand, const Index *term) {
    const Contraction *found = &w->found;
    const Index *others = operand == found->right
                              ? nests_extent(w->r->b.algebra, found->maps, found->m_count)
                              : nests_extent(w->r->b.algebra, found->maps + found->m_count,
                                             found->map_count - found->m_count);
    // Only the maps' axes stay bound.
    ValueList axes = {0};
    for (int i = 0; i < found->map_count; i++) {
        const Value *axis = nest_axis(found->maps[i]);
        VEC_PUSH(w->r->b.c, axes, rewrite_is_bound(w->r, axis) ? rewrite_value(w->r, axis) : NULL);
    }
    rewrite_forget(w->r, found->maps[0]);
    VEC_EACH (axis, axes) rewrite_bind(w->r, nest_axis(found->maps[axis_at]), axis);
    rewrite_bind_axis(w->r, found->sums[0], term);
    return rewrite_slice_out_of(w->r, found->maps[0], operand, rewrite_index(w->r, others));
}

Value *words_pack(const Words *w, const Value *operand, const Index *word) {
    Builder *b = &w->r->b;
    Algebra *a = b->algebra;
    const Index *last = index_offset(a, w->terms, -1);
    Value *parts[MOST_IN_WORD];
    for (int i = 0; i < w->in_word; i++) {
        const Index *term = index_offset(a, index_scale(a, word, w->in_word), i);
        parts[i] = words_term(w, operand, i ? index_min(a, term, last) : term);
        if (i)
            parts[i] = ir_select(b, ir_nonnegative(b, index_sub(a, last, term)), parts[i],
                                 ir_int(b, operand->type.dtype, 0));
    }
    return w->join(w, operand, parts);
}

const Index *words_open_operand(const Words *w, Grid *grid, bool is_right, const Index *depth,
                                const char *name) {
    const Contraction *found = &w->found;
    Builder *b = &w->r->b;
    bool has_depth_first = is_right && !w->right_follows_k;
    int first = is_right ? found->m_count : 0, end = is_right ? found->map_count : found->m_count;
    rewrite_forget(w->r, found->maps[0]);
    if (!has_depth_first) words_open_maps(w, grid, first, end);
    const Index *at = ir_grid_add(grid, b->algebra, ir_begin_nest(b, depth, name));
    if (has_depth_first) words_open_maps(w, grid, first, end);
    return at;
}

Value *words_store(const Words *w, bool is_right) {
    Grid grid = {0};
    const Index *at = words_open_operand(w, &grid, is_right, w->count, "word");
    Value *word = words_pack(w, is_right ? w->found.right : w->found.left, at);
    return ir_end_grid(&w->r->b, &grid, word, COMBINE_STACK);
}

Value *words_read(const Words *w, Value *stored, bool is_right, const Grid *maps,
                  const Index *word) {
    const Index *at[MAX_RANK];
    int own = stored->type.rank - 1;
    for (int i = 0; i < own; i++) at[i] = maps->axes[(is_right ? w->found.m_count : 0) + i];
    at[own] = word;
    if (is_right && !w->right_follows_k) indices_move(at, own, 0);
    return ir_read(&w->r->b, stored, at);
}

void words_finish(const Words *w, Grid *maps, Value *total) {
    const Instr *root = w->found.maps[0];
    rewrite_bind(w->r, w->found.total, total);
    Value *element = rewrite_slice(w->r, root, w->found.element);
    rewrite_bind(w->r, root->results.items[0], ir_end_grid(&w->r->b, maps, element, COMBINE_STACK));
}
