// Source positions and diagnostics.
#ifndef TD_BASE_DIAG_H
#define TD_BASE_DIAG_H

#include "base/compiler.h"

typedef struct {
    const char *name;
    const char *text; // Ends in NUL, which `length` leaves out.
    size_t length;
    bool is_library;
    int hidden_lines; // How many lines a tool has put before the user's first.
} Source;

// The bytes from `start` up to `end`. A zeroed span is no place at all.
typedef struct {
    const Source *source;
    uint32_t start, end;
} Span;

// Lines and columns start at 1, and columns count characters.
int span_line(Span at);
int span_column(Span at);
const char *span_text(Compiler *c, Span at);
const char *span_place(Compiler *c, Span at);   // "file.td:3:9"
const char *span_excerpt(Compiler *c, Span at); // The source line and its marks; ends in "\n".

// The comment lines that stand directly above its line, without their marks. Each ends in "\n".
const char *span_comment_above(Compiler *c, Span at);

typedef struct Diagnostic Diagnostic;

// An error is built in steps and then raised. A note shows a second place.
Diagnostic *diag_new(Compiler *c, Span at, const char *format, ...) PRINTF_LIKE(3, 4);
void diag_note(Compiler *c, Diagnostic *d, Span at, const char *format, ...) PRINTF_LIKE(4, 5);
void diag_hint(Compiler *c, Diagnostic *d, const char *format, ...) PRINTF_LIKE(3, 4);
_Noreturn void diag_raise(Compiler *c, Diagnostic *d);

// Raises an error that has neither note nor hint.
_Noreturn void diag_fail(Compiler *c, Span at, const char *format, ...) PRINTF_LIKE(3, 4);

// Raises an error that is our fault and not the user's.
_Noreturn void diag_internal(Compiler *c, const char *format, ...) PRINTF_LIKE(2, 3);

// Every raised error, as the user sees them, each once. Safe to call outside compiler_try.
const char *diag_report(const Compiler *c);
bool diag_is_out_of_memory(const Compiler *c);

// Empties the report, once it has been passed on.
void diag_forget(Compiler *c);

#endif
