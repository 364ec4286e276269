// What the checker's files offer one another. Each reports a user's mistake by raising an error.
#ifndef TD_ELABORATE_INTERNAL_H
#define TD_ELABORATE_INTERNAL_H

#include <string.h>

#include "elaborate/message.h"

static inline bool same_name(const char *a, const char *b) { return strcmp(a, b) == 0; }

// program.c: files and what they define.
static inline bool is_library(const Module *m) { return m->syntax->source->is_library; }
static inline bool is_hidden(const Global *g) {
    return is_library(g->module) && g->name.text[0] == '_';
}
Module *core_module(Program *p);
Module *imported_module(Program *p, Module *importer, const Item *import);
Global *module_global(const Module *m, const char *name); // NULL if there is none.
Global *exported_global(Program *p, const Module *m, Name name);
Global *global_origin(Program *p, Global *g); // Follows `from ... import`.
bool is_library_module(const char *name);
Module *library_module(Program *p, const char *name);

// names.c: scopes. The `find` functions give NULL for an unknown name.
Binding *bind_name(Elab *e, Name name, const Val *value);
void bind_variable(Elab *e, Name name, const Val *value);
void set_variable(Elab *e, int slot, const Val *value);
Binding *find_binding(const Elab *e, const char *name);
const Val *find_name(Elab *e, const char *name);
const Val *find_function(Elab *e, const char *name);
const Val *global_value(Elab *e, Global *g);
const Val *module_member(Elab *e, const Val *module, Name name);
typedef VEC(const char *) Words;
Words builtin_names(Compiler *c);
Scope capture_scope(Elab *e);
// `hint`, which starts with "\n", serves if no known name is near. NULL lets `nn` be searched too.
_Noreturn void fail_unknown_name(Elab *e, Name name, const char *hint);

// device.c: unification.
DeviceVar *device_open(Elab *e);
DeviceVar *device_known(Elab *e, Placement where);
DeviceVar *device_cpu(Elab *e);
DeviceVar *device_any_gpu(Elab *e); // `on cuda`: the current one, unless it meets another.
// Of a scalar that a loop carries, and that starts on `first`, which may be NULL. One that starts
// on the CPU stays there unless the loop gives it another device's value.
DeviceVar *device_of_carried_scalar(Elab *e, DeviceVar *first);
DeviceVar *device_variable(Elab *e, const char *name); // `on D`: unlike every other device.
const Val *val_device(Elab *e, DeviceVar *device);
const Val *val_current_gpu(Elab *e); // The value `cuda`.
const Val *device_of(Elab *e, const Val *tensor);
Placement device_so_far(const Elab *e, DeviceVar *device);
Placement device_observe(Elab *e, DeviceVar *device);
const char *device_name_text(Elab *e, Placement where); // "cuda" unless its index is a constant.
const char *device_description(Elab *e, DeviceVar *device); // That, or its variable's name.
void device_require(Elab *e, const Val *tensor, DeviceVar *device, const char *what);
void device_require_generator(Elab *e, DeviceVar *generator, DeviceVar *draw);
void device_use_scalar(Elab *e, const Val *scalar, DeviceVar *device);
void device_run_on(Elab *e, DeviceVar *device); // Places the instructions that follow.
// The device of an operation's result, where the instructions that follow are placed.
DeviceVar *device_of_operation(Elab *e, const Val *const *operands, int count);
// Decides every device. False if one was guessed wrongly: `guesses` then serve another attempt.
bool devices_settle(Elab *e);

// gpu_index.c: the indices of GPUs, which mostly only the run can tell.
const Val *gpu_numbered(Elab *e, const Val *number);
// `tensor`, which may be NULL, lies there. NULL if the index is out of scope.
Value *gpu_index_at(Elab *e, Placement gpu, Value *tensor);
Value *gpu_index(Elab *e, const Val *device);
void check_same_gpu(Elab *e, SameGpu same);
void add_entry_checks(Elab *e);
// What is made from nothing lands on the current GPU if the program chooses its own as it runs.
// This moves it on to that.
Value *moved_to_chosen_gpu(Elab *e, Value *tensor, const Val *device);

// size.c: sizes and shapes.
typedef struct {
    int rank;
    const Index *sizes[MAX_RANK];
} Shape;
typedef enum { SIZES_EQUAL, SIZES_DIFFER, SIZES_UNKNOWN } SizeVerdict;
Shape shape_of(const Val *tensor);
void shape_push(Elab *e, Shape *shape, const Index *size);
void check_rank(Elab *e, int rank);
bool is_in_named_sizes(const Elab *e, const Index *x); // A polynomial in them, or a constant.
void name_size(Elab *e, const Index *size, const char *name);
SizeVerdict compare_sizes(Elab *e, const Index *a, const Index *b);
Message size_mismatch(Elab *e, SizeVerdict verdict, const Index *a, const Index *b);
const Index *plainer_size(const Elab *e, const Index *a, const Index *b); // Of two that agree.
// The three-way rule. `format`, as in message.h, follows "sizes differ: A and B".
void agree(Elab *e, const Index *a, const Index *b, const char *format, ...);
Shape broadcast_shapes(Elab *e, const Val *const *tensors, int count);
Shape broadcast_pair(Elab *e, const Shape *a, const Shape *b, const Val *x, const Val *y);
void check_stretches(Elab *e, const Val *tensor, const Shape *shape);
Value *read_stretched(Elab *e, const Val *tensor, const Index *const *axes, int rank);
// Stretches, or renames sizes.
const Val *with_shape(Elab *e, const Val *tensor, const Shape *shape);
const Index *as_index(Elab *e, const Val *v, const char *what);
const Index *checked_size(Elab *e, const Index *size, const char *what);
// What stands for a size in code that a failed check makes unreachable.
const Index *size_after_check(Elab *e, const Index *size);
const Index *element_count(Elab *e, const Shape *shape);
int64_t constant_int(Elab *e, const Val *v, const char *what);
bool constant_bool(Elab *e, const Val *v, const char *what);
const char *constant_text(Elab *e, const Val *v, const char *what);

// disguise.c: sizes that only the optimiser knows. `one` is NULL until some 1 is hidden.
const Index *hidden_size(Elab *e, const Index *size, const char *name);
typedef struct {
    Value *one;
} Disguise;
const Val *hide_ones(Elab *e, Disguise *disguise, const Val *argument);
const Val *reveal_ones(Elab *e, const Disguise *disguise, const Val *result);

// number.c: element types. A weak type gives way to any other of its class.
typedef struct {
    DType dtype;
    bool is_weak;
} Element;
Element element_of(Elab *e, const Val *v); // Of a tensor, a dtype or a list of numbers.
Element promote(Elab *e, Element a, Element b);
DType stored_dtype(Element element);
bool widens_to(Element from, DType to);
bool is_numeric(const Val *v); // A tensor, or a list that may convert to one.
const Val *convert(Elab *e, const Val *v, DType dtype);
const Val *strengthen(Elab *e, const Val *tree); // Weak numbers become i64 or f32.
const Val *as_tensor(Elab *e, const Val *v);     // Weak numbers stay weak.
const Val *as_strong_tensor(Elab *e, const Val *v);
Shape literal_shape(Elab *e, const Val *v);
void check_fits(Elab *e, const Val *v, DType dtype);

// elementwise.c: operations on whole tensors. `name` is the user's word for the operation.
const Val *apply_op(Elab *e, Op op, const Val *const *operands, const char *name);
const Val *apply_select(Elab *e, const Val *condition, const Val *yes, const Val *no);

// operator.c
const Val *apply_unary(Elab *e, Operator op, const Val *x);
const Val *apply_binary(Elab *e, Operator op, const Val *x, const Val *y);
const Val *as_condition(Elab *e, const Val *v);

// expr.c
const Val *eval(Elab *e, const Expr *expr);
const Val *eval_for_effect(Elab *e, const Expr *expr); // Its value is not wanted.
const Val *eval_condition(Elab *e, const Expr *expr);
bool is_property(const char *name);
const Val *get_field(Elab *e, const Val *base, Name name);
const Val *labelled(Elab *e, const Val *v, const Expr *expr);

// stmt.c
const Val *eval_block(Elab *e, const Expr *block, bool is_used);
void bind_pattern(Elab *e, const Expr *pattern, const Val *value, bool is_var);
void check_unpacks(Elab *e, const Expr *tuple, const Val *value);
const Val *with_fixed_sizes(Elab *e, const Val *v, bool in_structs_too);

// sequence.c: what `for` walks.
const Index *sequence_length(Elab *e, const Val *sequence);
// The same, but negative for some empty ones.
const Index *sequence_steps(Elab *e, const Val *sequence);
const Val *sequence_item(Elab *e, const Val *sequence, const Index *position);
ValList sequence_items(Elab *e, const Val *sequence); // Its length must be a constant.
const Val *make_range(Elab *e, const Index *start, const Index *stop, const Index *step);
const Val *make_zip(Elab *e, ValList sequences);

// notation.c and extent.c: index notation.
typedef const Val *(*ElementMaker)(Elab *e, const Index *axis, void *data);
const Val *stack_elements(Elab *e, const Index *extent, const char *name, ElementMaker make,
                          void *data);
const Val *eval_notation(Elab *e, const Expr *expr);
void check_may_have_effects(Elab *e, const char *what);
const Index *infer_extent(Elab *e, const Expr *notation, int position);

// type.c: fitting values to types.
typedef enum {
    FIT_ARGUMENT, // Binds new names, and follows the three-way rule.
    FIT_HOST,     // The same for an entry's own parameters, which take the declared sizes.
    FIT_CAST,     // Binds new names, and checks at run time what it cannot prove.
    FIT_RESULT,   // Binds nothing.
} FitMode;
typedef struct {
    const Expr *type;
    const Val *value;
    const char *name;  // NULL for a result.
    const Item *owner; // The function or struct that asks for the type, if any.
    Span at;
    bool is_inout;
} Fitting;
void bind_type_names(Elab *e, FitMode mode, const Fitting *fittings, int count);
const Val *fit_bound_type(Elab *e, FitMode mode, const Fitting *fitting);
const Val *fit_type(Elab *e, FitMode mode, Fitting fitting);
const Val *fit_variable(Elab *e, const Val *declared, const Val *value, const char *name);
const Val *construct(Elab *e, const Val *fields); // Fits a new struct to its declaration.

// reduce.c. `axes` has a bit for each axis.
const Val *reduce_axes(Elab *e, Combine how, const Val *x, unsigned axes, bool keep);
const Val *wrapping_sum(Elab *e, const Val *x); // Of every element, without widening.
void check_not_empty(Elab *e, Combine how, const Val *x, unsigned axes);
const Val *scan_axis(Elab *e, Combine how, const Val *x, int axis);
const Val *reshape(Elab *e, const Val *x, const Shape *shape);
ValList mask_positions(Elab *e, const Val *mask); // For each axis, where the mask is true.

// generator.c
Val *any_generator(Elab *e, Value *handle); // One whose algorithm only the run can tell.
const Val *generator_placeholder(Elab *e, const Val *generator);
bool is_generator_type(const Val *v); // The library's function `Generator` also names the type.

// io.c
const Val *load_as(Elab *e, const Val *file, const Expr *type);

#endif
