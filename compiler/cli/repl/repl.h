// The prompt. Each statement is compiled as a function of its own, which takes the values that it
// names as arguments and gives back those that it binds. So one that fails changes nothing.
#ifndef TD_CLI_REPL_REPL_H
#define TD_CLI_REPL_REPL_H

#include "cli/cli.h"

#include "base/text.h"
#include "syntax/ast.h"

// session.c: what has been defined so far.
typedef enum {
    KEPT_ITEM,   // A function, struct, constant or import, as `text`.
    KEPT_VALUE,  // `value`, of a `let` or a `var`.
    KEPT_SOURCE, // A `let` that only the compiler can hold, such as a lambda's, as `text`.
} KeptKind;

typedef struct Kept {
    KeptKind kind;
    const char *name, *text; // The text of several names is kept with the first.
    Datum *value;
    bool is_var;
    struct Kept *older;
} Kept;

typedef struct {
    const Options *options;
    Kept *newest;
    char *structs; // How the items spell each struct, one a line: `Pair`, `nn.Linear`. Or NULL.
} Session;

// Copies the strings and shares the value, and forgets what this hides. False if memory runs out.
bool session_keep(Session *session, Kept kept);
void session_clear(Session *session);

// Notes the structs that `items` can name, in place of the earlier ones. It raises errors in `c`,
// which must be the program's compiler.
void session_note_structs(Compiler *c, Session *session, Program *items);

// How a statement names that struct, or NULL if it cannot.
const char *session_struct_spelling(Compiler *c, const Session *session, const char *name);

// The items, apart from those that define one of `replaced`.
const char *session_items(Compiler *c, const Session *session, NameList replaced);

// prelude.c: what comes before a statement in its function.
typedef struct {
    Text parameters, bindings;
    VEC(Datum *) arguments;
    NameList variables; // Those that the statement may assign to.
} Prelude;
Prelude prelude_for(Compiler *c, const Session *session, const char *statement);

// evaluate.c: takes one item or statement, and reports its result or its error.
void evaluate(Session *session, const char *text);

// input.c
typedef struct Input Input;
Input *input_open(void);
void input_close(Input *input);

// The next line, which lasts until the one after. At the end, or after Ctrl-C, it is NULL.
const char *input_line(Input *input, const char *prompt, bool *was_interrupted);

#endif
