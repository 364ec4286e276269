// Types as they are written: what each form means, and the outline that it gives a value.
#ifndef TD_ELABORATE_TYPE_H
#define TD_ELABORATE_TYPE_H

#include "elaborate/internal.h"

typedef enum {
    TYPE_OPEN,   // `_`, or a variable that is not bound yet.
    TYPE_BOUND,  // A variable that stands for the type `head`.
    TYPE_PLAIN,  // Any value of the kind `plain`: `str`, `device`, `dtype`, `Generator`, `none`.
    TYPE_TENSOR, // `head` is the element type, or NULL for a variable that is not bound yet.
    TYPE_STRUCT, // `head` is the struct.
    TYPE_LIST,
    TYPE_TUPLE,
    TYPE_ON,
} TypeKind;

typedef struct {
    TypeKind kind;
    const Val *head;
    ValKind plain;
    Name name;
    ExprList arguments;
} TypeForm;

TypeForm type_form(Elab *e, const Expr *type);

// Whether `expr` is a name that a type may bind.
bool is_unbound(Elab *e, const Expr *expr);

// The scope of a struct's fields, whose parameters are not bound yet.
Scope struct_scope(Elab *e, const StructType *layout);
Binding *struct_parameter(Scope scope, const StructType *layout, int position);

// What an argument in a struct type's brackets stands for, if it is a name or a type; else NULL.
const Val *type_argument(Elab *e, const Expr *argument);

// Each Tree that these two make is the first member of an Outline.
typedef struct {
    Tree tree;
    const StructType *layout;
} Outline;
Tree *outline_of_type(Elab *e, const Expr *type);                  // NULL is any type.
Tree *outline_of_value(Elab *e, const Val *v, ValueList *results); // Adds its contents to those.
bool outline_is_complete(const Tree *outline);

// A value with the outline `given`, whose structs are those of `declared`. `make` gives each leaf.
typedef const Val *(*LeafMaker)(Elab *e, Tree *leaf, const char *path, void *data);
const Val *value_of_outline(Elab *e, Tree *given, const Tree *declared, const char *path,
                            LeafMaker make, void *data);

const Signature *signature_of(Elab *e, const Val *function);

#endif
