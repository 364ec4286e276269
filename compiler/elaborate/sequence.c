// What `for` walks: trees, ranges, a tensor's rows, and several of these zipped. Ranges and rows
// are never written out unless a list is asked for.
#include "elaborate/subscript.h"

const Index *sequence_steps(Elab *e, const Val *sequence) {
    if (is_tree(sequence)) return index_const(e->algebra, sequence->items.count);
    if (sequence->kind == VAL_RANGE || sequence->kind == VAL_ZIP) return sequence->length;
    if (sequence->kind == VAL_TENSOR && rank_of(sequence) > 0) return size_of(sequence, 0);
    fail(e, "expected a list, a tuple, a range or a tensor with rows, but this is %v%s", sequence,
         is_integer(sequence) ? "\n`range(n)` counts up to n" : "");
}

const Index *sequence_length(Elab *e, const Val *sequence) {
    const Index *steps = sequence_steps(e, sequence);
    if (sequence->kind != VAL_RANGE) return steps;
    return index_max(e->algebra, steps, index_const(e->algebra, 0));
}

const Val *sequence_item(Elab *e, const Val *sequence, const Index *position) {
    if (is_tree(sequence)) return sequence->items.items[position->constant];
    if (sequence->kind == VAL_RANGE)
        return val_index(e, index_add(e->algebra, sequence->start,
                                      index_mul(e->algebra, position, sequence->step)));
    ValList items = {0};
    if (sequence->kind == VAL_ZIP) {
        VEC_EACH (part, sequence->items) VEC_PUSH(e->c, items, sequence_item(e, part, position));
        return val_tree(e, VAL_TUPLE, NULL, items);
    }
    VEC_PUSH(e->c, items, val_index(e, position));
    return read_selection(e, select_leading(e, sequence, items, false), sequence);
}

ValList sequence_items(Elab *e, const Val *sequence) {
    if (is_tree(sequence)) return sequence->items;
    const Index *length = sequence_length(e, sequence);
    if (!index_is_const(length))
        fail(e,
             "a list's length must be known at compile time, but this is %i\n`(e for i < n)` "
             "makes a tensor of any size",
             length);
    if (length->constant > MAX_TREE_WEIGHT)
        fail(e, "a list of %i items is too long\n`(e for i < n)` makes a tensor of any size",
             length);
    ValList items = {0};
    for (int64_t i = 0; i < length->constant; i++) {
        enter(e);
        VEC_PUSH(e->c, items, sequence_item(e, sequence, index_const(e->algebra, i)));
        leave(e);
    }
    return items;
}

const Val *make_range(Elab *e, const Index *start, const Index *stop, const Index *step) {
    Algebra *a = e->algebra;
    Value *is_zero = ir_index_equal(e->b, step, index_const(a, 0));
    require(e, ir_unary(e->b, OP_NOT, is_zero), "a range's step cannot be 0");
    Val *range = val_new(e, VAL_RANGE);
    range->start = start;
    range->step = step;
    if (index_is_const(step) && step->constant > 0)
        range->length = index_ceil_div(a, index_sub(a, stop, start), step->constant);
    else
        range->length = index_scale(a, index_div(a, index_sub(a, start, stop), step), -1);
    return range;
}

const Val *make_zip(Elab *e, ValList sequences) {
    Val *zip = val_copy(e, val_tree(e, VAL_TUPLE, NULL, sequences));
    zip->kind = VAL_ZIP;
    zip->length = sequence_length(e, sequences.items[0]);
    bool is_unrolled = false;
    VEC_EACH (sequence, sequences) {
        const Index *length = sequence_length(e, sequence);
        if (index_is_const(length) && index_is_const(zip->length) && length != zip->length)
            fail(e, "`zip` needs equal lengths, but these are %i and %i", zip->length, length);
        agree(e, zip->length, length, ": `zip` needs equal lengths");
        zip->length = plainer_size(e, zip->length, length);
        is_unrolled |= is_tree(sequence);
    }
    return is_unrolled ? val_tree(e, VAL_LIST, NULL, sequence_items(e, zip)) : zip;
}
