// From source to tensor IR: names, types, sizes, devices and compile-time evaluation.
#ifndef TD_ELABORATE_ELABORATE_H
#define TD_ELABORATE_ELABORATE_H

#include "ir/ir.h"

// A source file with everything that it imports.
typedef struct Program Program;

typedef enum {
    TREE_ANY, // A parameter without a type.
    TREE_TENSOR,
    TREE_STRING,
    TREE_DEVICE,
    TREE_DTYPE,
    TREE_NONE,
    TREE_GENERATOR,
    TREE_TUPLE,
    TREE_STRUCT,
    TREE_LIST,
} TreeKind;

// The outline of an argument or result, as a host sees it.
typedef struct Tree Tree;
struct Tree {
    TreeKind kind;
    const char *field;     // Its name as a parameter or in a struct; otherwise NULL.
    const char *type_text; // The declared type as written, or a struct's name in a result.
    VEC(Tree *) children;
    Tree *element;           // For a declared list, what each child looks like.
    bool open_length;        // A declared list whose length comes from the argument.
    const char *length_name; // That length's name, if it has one.
    bool any_dtype;
    bool is_number;    // An argument that is weak, as a literal is. It is a bool, an i64 or an f64.
    DType dtype;       // Of a tensor, or the value of a TREE_DTYPE.
    int rank;          // -1 where the declaration leaves it open.
    DeviceKind device; // Of a tensor, or the value of a TREE_DEVICE.
    bool any_device;   // A declared tensor that is neither `on cpu` nor `on cuda`.
    bool has_gpu;      // It is declared `on cuda:N`, and N is `gpu`.
    int gpu;

    // Set by elaborate_entry on tensors, strings and generators. In an argument, this is the
    // position among the function's parameters of the first of `rank` actual sizes, which the value
    // itself follows. In a result, it is the position among the function's results.
    // On a GPU a scalar is a tensor of shape [1], and an argument's GPU follows it as an i64. A
    // device that is a GPU has a position too, for its index.
    int position;
};

typedef struct {
    Tree *declared;
    Span at;
    bool is_inout, has_default;
} Parameter;

typedef struct {
    const char *name;
    const char *text, *result_text; // From `fn` up to the body, and the result's type or "".
    Span at;
    bool is_exported;
    VEC(Parameter) parameters;
    const struct Item *item;
} Signature;

// An entry checks its arguments' sizes itself, so the host only has to match outlines.
typedef struct {
    Function *function;
    Tree *result;
    Tree **final_values; // For each parameter: a result for its last value if `inout`, else NULL.
} Entry;

// Parses `source` and its imports, which are found beside `source->name`.
Program *program_load(Algebra *algebra, const Source *source);

// Checks every constant, struct and test, and every function that can be checked by itself. Reports
// the first error in each, and unwinds at the end if there was any.
void program_check(Program *program, DeviceKind default_device);

// Has the program work in the arena of another algebra, which goes on from its own. When that arena
// is freed, the program is again as it was.
void program_lend(Program *program, Algebra *algebra);

// Whether any of the program's files imports that module of the library.
bool program_imports(const Program *program, const char *name);

// The functions and tests of the main file, in order.
int program_function_count(const Program *program);
const Signature *program_function(Program *program, int position);
int program_test_count(const Program *program);
const char *program_test_name(const Program *program, int position);

// A function with the same parameters that returns the one at `position`, and so can compute its
// default. Later defaults are `none`, since they may be wrong for the call that is being made.
const Signature *program_default(Program *program, const Signature *function, int position);

// `arguments` has a complete outline for each parameter, or NULL to use its default.
Entry elaborate_entry(Program *program, const Signature *function, Tree *const *arguments,
                      DeviceKind default_device);
Entry elaborate_test(Program *program, int position, DeviceKind default_device);

#endif
