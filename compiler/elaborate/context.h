// The state of the checker, which runs a program with its run-time values left symbolic.
//
// Every call is inlined, whatever is known at compile time is computed on the spot, and the rest
// becomes IR. Types are never inferred apart from values: a type is a pattern that a value must
// fit.
#ifndef TD_ELABORATE_CONTEXT_H
#define TD_ELABORATE_CONTEXT_H

#include "base/text.h"
#include "elaborate/elaborate.h"
#include "elaborate/value.h"

// Bounds on compile-time work, so that a program that never ends there gets an error.
enum {
    MAX_CALL_DEPTH = 250,
    MAX_EVAL_DEPTH = 2500,
    MAX_BLOCK_DEPTH = 600,
    MAX_TREE_DEPTH = 100,
    MAX_TREE_WEIGHT = 1 << 20,
    MAX_STEPS = 4000000,
    MAX_VALUES = 500000,
};

// A name that a file defines or imports.
typedef struct {
    Name name;
    const Item *item;
    Module *module;
    const Val *value; // Once it is known; never for a `const`, whose value is IR.
} Global;

struct Module {
    const char *name, *real_path;
    const SyntaxTree *syntax;
    VEC(Global *) globals;
    Map by_name;
};

// What an expression or a name of the main file has stood for.
typedef struct {
    Span at;
    const Val *value;
    Elab *e;
} Observation;

struct Program {
    Compiler *c;
    Algebra *algebra;
    VEC(Module *) modules; // The main file is the first.
    Module *core;
    VEC(const Item *) functions;
    VEC(const Item *) tests;
    Map imports;                // The Module of each import's Item.
    Map reported;               // The places of the errors that the check has found.
    Map broadcasts_at_run_time; // The functions that, checked alone, left a broadcast to the run.
    Map signatures;             // By a function's Item.
    bool observes;
    VEC(Observation) observations;
};

struct Binding {
    const char *name;
    Span at;
    const Val *value; // For a variable, what fixed its type; NULL until a type binds it.
    int slot;         // Of a variable, in Elab.variables; otherwise -1.
    bool is_parameter, is_captured;
    Binding *outer;
};

// A call that is being inlined.
typedef struct Frame Frame;
struct Frame {
    const Item *item; // NULL for a lambda.
    Span called_at;
    Scope parameters;
    bool stands_alone; // Its parameters' types are complete, so it is checked where it is defined.
    int depth;
    Frame *caller;
};

typedef VEC(Placement) Placements;

// Two GPUs that must be one, which the entry checks first. `template` shows their indices.
typedef struct {
    Placement gpus[2];
    const char *template;
    Span at;
} SameGpu;

// A scalar that is used on another variable's device, which is allowed if it lies on the CPU.
typedef struct {
    const Val *scalar;
    DeviceVar *used_on;
    Span at;
} ScalarUse;

typedef struct {
    DeviceKind fallback;
    VEC(DeviceVar *) all;
    VEC(ScalarUse) scalar_uses;
    VEC(SameGpu) entry_checks;
    ValueList chosen_gpus; // The index of each GPU_OF_OPERANDS, by its number.
    bool are_settled;
    bool were_compared;       // Some branch may depend on which GPU a tensor lies on.
    VEC(DeviceVar *) guessed; // They were asked for before anything decided them.
    Placements guesses;       // One for each of `guessed`; an earlier attempt may have left more.
} Devices;

// The index notation or library kernel whose elements are being built.
typedef struct {
    DeviceVar *device; // NULL outside any.
    bool is_constant;  // A `const` is being computed instead.
    int outer_variables;
    const Frame *frame;
} Kernel;

// The derivatives that are being taken of the current code.
typedef struct {
    int reverse, forward; // How many may apply a custom rule.
    bool any;             // Whether there is one at all.
} Derivatives;

struct Elab {
    Compiler *c;
    Algebra *algebra;
    Program *program;
    Builder *b; // Its `at` is the user's expression that is being compiled.
    Scope scope;
    ValList variables; // The current value of each `var` of every open call.
    Frame *frame;
    struct Region *region;
    Kernel kernel;
    Devices devices;
    Derivatives derivatives;
    Map constants;
    ValueList named_sizes;
    ValueList carried_generators; // Each is a parameter of some loop's body.
    int generator_origins;        // How many `Generator(...)` there have been.
    bool sizes_were_checked; // An enclosing call has been checked alone, with its own size names.
    bool left_a_broadcast;   // Some broadcast checks its sizes at run time.
    bool is_checking;        // Nothing will run: the devices of the parameters are open.
    int depth, type_depth, steps;
};

// Counts one step of compile-time work and one level of nesting, up to the matching leave().
void enter(Elab *e);
static inline void leave(Elab *e) { e->depth--; }

// Keeps the value for inspect.h, if that was asked for.
void observe(Elab *e, Span at, const Val *value);

// Makes errors point at `at`, unless that is in the library. Returns where they pointed before.
Span point_at(Elab *e, Span at);

#endif
