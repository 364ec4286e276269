// The values of literals. Each takes the span of a token of its kind, and raises an error if that
// has no valid value.
#ifndef TD_SYNTAX_LITERAL_H
#define TD_SYNTAX_LITERAL_H

#include "base/diag.h"

uint64_t literal_integer(Compiler *c, Span at);
double literal_float(Compiler *c, Span at);
const char *literal_string(Compiler *c, Span at);

#endif
