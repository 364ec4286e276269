// The one style of td source.
#ifndef TD_SYNTAX_FORMAT_H
#define TD_SYNTAX_FORMAT_H

#include "syntax/ast.h"

// The file's text in that style, with the same tokens and comments.
const char *format_file(Compiler *c, const SyntaxTree *tree);

#endif
