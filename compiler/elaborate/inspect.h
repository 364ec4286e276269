// What the checker knows of a program, for the prompt and the language server. All but the first of
// these need a compiler_try.
#ifndef TD_ELABORATE_INSPECT_H
#define TD_ELABORATE_INSPECT_H

#include "elaborate/elaborate.h"
#include "syntax/ast.h"

// Has program_check keep what each expression and name of the main file stands for.
void program_observe(Program *program);

typedef struct {
    Span at;
    VEC(const char *) types; // With sizes and devices. Generic or unrolled code may have several.
    bool is_data;     // A host can hold it: no part of it is a function, a range or the like.
    bool is_literal;  // It holds only weak numbers and constants.
    bool has_effects; // The function that it was checked in prints, draws or uses files.
} Insight;

// About the smallest such part that holds all the bytes from `start` up to `end`. It has no types
// if there is none.
Insight program_insight(Program *program, uint32_t start, uint32_t end);

typedef struct {
    Name name;
    const Item *item; // NULL for what is built in.
} Definition;
typedef VEC(Definition) DefinitionList;

// With a NULL `qualifier`, all the names outside functions, those that hide others first. Otherwise
// those that can follow `qualifier.`, if it is a module.
DefinitionList program_definitions(Program *program, const char *qualifier);

const SyntaxTree *program_syntax(const Program *program); // The main file's.

#endif
