// From text to syntax trees. A tree keeps its `source`.
#ifndef TD_SYNTAX_PARSE_H
#define TD_SYNTAX_PARSE_H

#include "syntax/ast.h"

// Reports the first error of each item, and unwinds at the end if there was any.
SyntaxTree *parse_file(Compiler *c, const Source *source);

// The whole of `source` as one expression, such as a value on the command line.
Expr *parse_expression(Compiler *c, const Source *source);

// Whether `source` opens as an item does, and not as a statement. It reads only two tokens.
bool starts_with_item(Compiler *c, const Source *source);

#endif
