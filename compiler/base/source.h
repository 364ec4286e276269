// Making sources. They live in the compiler's memory.
#ifndef TD_BASE_SOURCE_H
#define TD_BASE_SOURCE_H

#include "base/diag.h"

// Copies `name` and `text`, leaving out a byte-order mark.
Source *source_from_text(Compiler *c, const char *name, const char *text, size_t length);

// Reads the file at `path`, which becomes its name. If that fails, raises an error that says why,
// at the place that asked for the file (or at no place).
Source *source_read(Compiler *c, const char *path, Span asked_at);

#endif
