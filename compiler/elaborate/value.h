// What an expression stands for while it is compiled.
//
// A Val is the compile-time part of a value (a tree's outline, a function, a dtype) around the IR
// values that hold its run-time part. Once made it never changes, so Vals are shared freely.
#ifndef TD_ELABORATE_VALUE_H
#define TD_ELABORATE_VALUE_H

#include "ir/build.h"
#include "syntax/ast.h"

typedef struct Elab Elab;
typedef struct Val Val;
typedef struct Module Module;
typedef struct Binding Binding;
typedef struct Builtin Builtin;
typedef struct DeviceVar DeviceVar;
typedef VEC(const Val *) ValList;

typedef enum {
    VAL_NONE,
    VAL_TENSOR, // Numbers too.
    VAL_STRING,
    VAL_DTYPE,
    VAL_DEVICE,
    VAL_GENERATOR,
    VAL_TUPLE,
    VAL_LIST,
    VAL_STRUCT,
    VAL_RANGE,
    VAL_ZIP, // Ranges and tensors that are walked together.
    VAL_FUNCTION,
    VAL_LAMBDA,
    VAL_BUILTIN,
    VAL_STRUCT_TYPE,
    VAL_TYPE, // What a struct's parameter or a type variable stands for.
    VAL_MODULE,
    VAL_FILE, // The result of `load`, until it meets the type that says what to read.
} ValKind;

typedef enum { ALGORITHM_UNKNOWN, ALGORITHM_TORCH, ALGORITHM_PHILOX } Algorithm;

// The names in scope inside one function, innermost first, and the file around them.
typedef struct {
    Module *module;
    Binding *bindings;
    bool is_struct; // That of a struct's fields, whose only variables are its parameters.
} Scope;

// A struct that came from the host without a declaration has no `item`.
typedef struct {
    const char *name;
    const Item *item;
    Module *module;
    VEC(const char *) fields;
} StructType;

struct Val {
    ValKind kind;
    bool is_weak, is_constant;
    uint16_t loose_axes; // A bit for each size written `_`, which an assignment may change.
    int depth, weight;   // Of a tree: its height, and how many values it holds.
    Value *ir;           // Of what has_contents, a file's path, or a tensor on a device.
    DeviceVar *device;   // NULL for a scalar that may lie anywhere.
    const Expr *written; // The user's expression for a tensor, for messages.
    ValList items;
    union {
        const char *text; // Of a constant string.
        DType dtype;
        Algorithm algorithm;
        const StructType *layout;
        const Builtin *builtin;
        Module *module;
        struct {
            const Index *start, *step, *length;
        };
        struct {
            Scope scope;
            const Item *item;
            const Expr *expr;   // A lambda, or a type as written.
            const Val *example; // Otherwise a type is that of this value.
        };
    };
};

extern const Val none_val;

Val *val_new(Elab *e, ValKind kind);
Val *val_copy(Elab *e, const Val *v);
const Val *val_tensor(Elab *e, Value *ir, DeviceVar *device);
const Val *val_weak(Elab *e, Value *ir);
const Val *val_index(Elab *e, const Index *x);
const Val *val_int(Elab *e, int64_t n);
const Val *val_bool(Elab *e, bool truth);
const Val *val_text(Elab *e, const char *text);
const Val *val_string(Elab *e, Value *ir);
const Val *val_dtype(Elab *e, DType dtype);
const Val *val_sizes(Elab *e, const Index *const *sizes, int count); // A list of weak integers.

// A tuple, list or struct; `layout` is NULL for the first two.
const Val *val_tree(Elab *e, ValKind kind, const StructType *layout, ValList items);
const Val *val_pair(Elab *e, const Val *first, const Val *second);

// Whether it is a leaf with a run-time value.
static inline bool has_contents(const Val *v) {
    return v->kind == VAL_TENSOR || v->kind == VAL_STRING || v->kind == VAL_GENERATOR;
}

// Such a leaf with other contents, which are not constant.
Val *val_holding(Elab *e, const Val *v, Value *ir);

static inline bool is_tree(const Val *v) { return v->kind >= VAL_TUPLE && v->kind <= VAL_STRUCT; }
static inline bool is_sequence(const Val *v) { return v->kind == VAL_TUPLE || v->kind == VAL_LIST; }
static inline int rank_of(const Val *v) { return v->ir->type.rank; }
static inline DType dtype_of(const Val *v) { return v->ir->type.dtype; }
static inline const Index *size_of(const Val *v, int axis) { return v->ir->type.sizes[axis]; }
static inline bool is_scalar(const Val *v) { return v->kind == VAL_TENSOR && rank_of(v) == 0; }
static inline bool is_integer(const Val *v) {
    return is_scalar(v) && dtype_is_integer(dtype_of(v));
}
bool is_callable(const Val *v);

// What `grad(f)` gives is a builtin that wraps `f`, its first item, and has the same parameters.
static inline bool is_wrapper(const Val *v) { return v->kind == VAL_BUILTIN && v->items.count; }
static inline const Val *unwrapped(const Val *v) {
    while (is_wrapper(v)) v = v->items.items[0];
    return v;
}

// The number in a constant.
Scalar constant_of(const Val *v);

// The position of a struct's field, or -1.
int field_position(const StructType *layout, const char *name);

bool is_buffer(const Val *tree, int position);

// How a message or a file's key names a tree's item: its field or its position.
const char *item_name(Elab *e, const Val *tree, int position);

// Whether two trees have the same kind, struct and length. Their items are not compared.
bool same_branching(const Val *a, const Val *b);

// A leaf is whatever is not a tuple, list or struct.
typedef const Val *(*LeafMapper)(Elab *e, const Val *leaf, void *data);
const Val *tree_map(Elab *e, const Val *tree, LeafMapper map, void *data);
ValList tree_leaves(Elab *e, const Val *tree);
const Val *tree_with_leaves(Elab *e, const Val *tree, ValList leaves);
const Val *tree_with_item(Elab *e, const Val *tree, int position, const Val *item);

// What a `var` or a typed parameter holds is a run-time value, whatever was known of it.
const Val *without_constants(Elab *e, const Val *tree);

#endif
