// Errors and run-time checks, worded once for both.
//
// Formats here know `%s` (a string), `%d` (an int), `%i` (an Index), `%t` (the type of a Val), `%v`
// (a Val in the user's words, as in "`x` (f32[N])") and `%n` (a scalar Val's number, or a string
// Val's text). What follows "\n" is the hint. At compile time a size shows as its name, and at run
// time as its number.
#ifndef TD_ELABORATE_MESSAGE_H
#define TD_ELABORATE_MESSAGE_H

#include "elaborate/context.h"

// A zeroed message is an empty one for compile time. For run time, `text` is a template.
typedef struct {
    bool is_for_run_time;
    Text text;
    ValueList values;
} Message;

void message_add(Elab *e, Message *m, const char *format, ...);
void message_add_list(Elab *e, Message *m, const char *format, va_list values);
void message_add_value(Elab *e, Message *m, const Val *v); // As `print` shows it.
const char *words(Elab *e, const char *format, ...);

// The user's own words for a value, or NULL if there are none short enough to quote.
const char *user_words(Elab *e, const Val *v);

// Adds `format` with the values that follow it in the calling function.
#define MESSAGE_ADD_REST(e, m, format)                                                             \
    do {                                                                                           \
        va_list rest;                                                                              \
        va_start(rest, format);                                                                    \
        message_add_list(e, m, format, rest);                                                      \
        va_end(rest);                                                                              \
    } while (0)

// Raises a compile-time message, or has a run-time one reported unless `condition` holds.
void message_check(Elab *e, const Message *m, Value *condition);

// An error at the current place. Raising it adds the user's calls that led there.
Diagnostic *error_new(Elab *e, const char *text);
_Noreturn void error_raise(Elab *e, Diagnostic *d);
_Noreturn void fail(Elab *e, const char *format, ...);

// Fails unless `condition` holds: at compile time if the failure is certain and nothing guards it,
// otherwise at run time.
void require(Elab *e, Value *condition, const char *format, ...);

// A hint that suggests the nearest of `candidates`, with its "\n"; or "".
const char *suggestion(Elab *e, const char *name, const char *const *candidates, int count);

static inline const char *plural(int count) { return count == 1 ? "" : "s"; }

#endif
