// Making Vals, and walking trees of them. A tree's depth and weight are bounded when it is made, so
// everything else may recurse over it.
#include "elaborate/internal.h"

const Val none_val = {.kind = VAL_NONE};

Val *val_new(Elab *e, ValKind kind) {
    Val *v = NEW(e->c, Val);
    v->kind = kind;
    return v;
}

Val *val_copy(Elab *e, const Val *v) { return compiler_copy(e->c, v, sizeof *v); }

const Val *val_tensor(Elab *e, Value *ir, DeviceVar *device) {
    Val *v = val_new(e, VAL_TENSOR);
    v->ir = ir;
    v->device = device || ir->type.rank == 0 ? device : device_open(e);
    return v;
}

const Val *val_weak(Elab *e, Value *ir) {
    Val *v = val_new(e, VAL_TENSOR);
    Scalar number;
    v->ir = ir;
    v->is_weak = true;
    v->is_constant = value_constant(ir, &number);
    return v;
}

const Val *val_index(Elab *e, const Index *x) { return val_weak(e, ir_index(e->b, x)); }
const Val *val_int(Elab *e, int64_t n) { return val_weak(e, ir_int(e->b, DT_I64, n)); }
const Val *val_bool(Elab *e, bool truth) { return val_weak(e, ir_bool(e->b, truth)); }

const Val *val_text(Elab *e, const char *text) {
    Val *v = val_new(e, VAL_STRING);
    v->ir = ir_string(e->b, text);
    v->text = text;
    v->is_constant = true;
    return v;
}

const Val *val_string(Elab *e, Value *ir) {
    Val *v = val_new(e, VAL_STRING);
    v->ir = ir;
    return v;
}

const Val *val_dtype(Elab *e, DType dtype) {
    Val *v = val_new(e, VAL_DTYPE);
    v->dtype = dtype;
    return v;
}

const Val *val_sizes(Elab *e, const Index *const *sizes, int count) {
    ValList items = {0};
    for (int i = 0; i < count; i++) VEC_PUSH(e->c, items, val_index(e, sizes[i]));
    return val_tree(e, VAL_LIST, NULL, items);
}

const Val *val_tree(Elab *e, ValKind kind, const StructType *layout, ValList items) {
    Val *v = val_new(e, kind);
    v->layout = layout;
    v->items = items;
    VEC_EACH (item, items) {
        if (item->depth >= v->depth) v->depth = item->depth + 1;
        v->weight += item->weight + 1;
        if (v->weight > MAX_TREE_WEIGHT)
            fail(e, "this tree holds more than %d values\nkeep many numbers in a tensor",
                 MAX_TREE_WEIGHT);
    }
    if (v->depth > MAX_TREE_DEPTH) fail(e, "this tree is nested more than %d deep", MAX_TREE_DEPTH);
    return v;
}

const Val *val_pair(Elab *e, const Val *first, const Val *second) {
    ValList items = {0};
    VEC_PUSH(e->c, items, first);
    VEC_PUSH(e->c, items, second);
    return val_tree(e, VAL_TUPLE, NULL, items);
}

Val *val_holding(Elab *e, const Val *v, Value *ir) {
    Val *copy = val_copy(e, v);
    copy->ir = ir;
    copy->is_constant = false;
    return copy;
}

bool is_callable(const Val *v) {
    return v->kind == VAL_FUNCTION || v->kind == VAL_LAMBDA || v->kind == VAL_BUILTIN ||
           v->kind == VAL_STRUCT_TYPE || v->kind == VAL_DTYPE;
}

Scalar constant_of(const Val *v) {
    Scalar number = {0};
    value_constant(v->ir, &number);
    return number;
}

int field_position(const StructType *layout, const char *name) {
    for (int i = 0; i < layout->fields.count; i++)
        if (same_name(layout->fields.items[i], name)) return i;
    return -1;
}

bool is_buffer(const Val *tree, int position) {
    return tree->kind == VAL_STRUCT && tree->layout->item &&
           tree->layout->item->members.items[position].is_buffer;
}

const char *item_name(Elab *e, const Val *tree, int position) {
    if (tree->kind == VAL_STRUCT) return tree->layout->fields.items[position];
    return string_format(e->c, "%d", position);
}

bool same_branching(const Val *a, const Val *b) {
    if (a->kind != b->kind || a->items.count != b->items.count) return false;
    if (a->kind != VAL_STRUCT || a->layout == b->layout) return true;
    if (a->layout->item || b->layout->item) return false;
    for (int i = 0; i < a->items.count; i++)
        if (field_position(b->layout, a->layout->fields.items[i]) != i) return false;
    return true;
}

const Val *tree_map(Elab *e, const Val *tree, LeafMapper map, void *data) {
    if (!is_tree(tree)) return map(e, tree, data);
    ValList items = {0};
    VEC_EACH (item, tree->items) VEC_PUSH(e->c, items, tree_map(e, item, map, data));
    return val_tree(e, tree->kind, tree->layout, items);
}

static void collect_leaves(Elab *e, const Val *tree, ValList *leaves) {
    if (!is_tree(tree)) {
        VEC_PUSH(e->c, *leaves, tree);
        return;
    }
    VEC_EACH (item, tree->items) collect_leaves(e, item, leaves);
}

ValList tree_leaves(Elab *e, const Val *tree) {
    ValList leaves = {0};
    collect_leaves(e, tree, &leaves);
    return leaves;
}

static const Val *next_leaf(Elab *e, const Val *leaf, void *data) {
    (void)e, (void)leaf;
    ValList *rest = data;
    return *rest->items++;
}

const Val *tree_with_leaves(Elab *e, const Val *tree, ValList leaves) {
    return tree_map(e, tree, next_leaf, &leaves);
}

const Val *tree_with_item(Elab *e, const Val *tree, int position, const Val *item) {
    ValList items = {0};
    for (int i = 0; i < tree->items.count; i++)
        VEC_PUSH(e->c, items, i == position ? item : tree->items.items[i]);
    return val_tree(e, tree->kind, tree->layout, items);
}

static const Val *forget_constant(Elab *e, const Val *leaf, void *data) {
    (void)data;
    return leaf->is_constant ? val_holding(e, leaf, leaf->ir) : leaf;
}

const Val *without_constants(Elab *e, const Val *tree) {
    return tree_map(e, tree, forget_constant, NULL);
}
