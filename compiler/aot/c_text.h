// Users' names and words, made safe for a header that is read as C and as C++.
#ifndef TD_AOT_C_TEXT_H
#define TD_AOT_C_TEXT_H

#include "base/text.h"
#include "base/vec.h"

// The names already given out in one scope. A zeroed one is empty.
typedef VEC(const char *) NameScope;
bool c_scope_has(const NameScope *scope, const char *name);

// An identifier made from any text at all: the start of a library's function names.
const char *c_prefix(Compiler *c, const char *text);

// These give `wanted`, which is an identifier, or something close if C or the scope has a use for
// it already. They add the result to the scope.
const char *c_function_name(Compiler *c, NameScope *scope, const char *wanted);
const char *c_parameter_name(Compiler *c, NameScope *scope, const char *wanted);

// Appends a comment that holds the lines of `words`, and a line end.
void c_comment(Compiler *c, Text *out, const char *words);

#endif
