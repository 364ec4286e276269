// Finds declarations from the syntax alone, so that it serves code that the checker never reaches.
#ifndef TD_SYNTAX_SCOPE_H
#define TD_SYNTAX_SCOPE_H

#include "syntax/ast.h"

// The parameters, variables and indices that are visible at `position` in an item, the innermost
// last. One that is declared at that very place is among them.
NameList names_in_scope(Compiler *c, const SyntaxTree *tree, uint32_t position);

// The names that a pattern declares.
void add_pattern_names(Compiler *c, const Expr *pattern, NameList *names);

#endif
