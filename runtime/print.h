// Values as text. A float is the shortest text that reads back as the same value of its type.
#ifndef TD_RUNTIME_PRINT_H
#define TD_RUNTIME_PRINT_H

#include "runtime/datum.h"

#include <stdio.h>

typedef struct {
    char text[40];
} NumberText;
NumberText td_number_text(DType dtype, Scalar value);

// One line if that is short, and otherwise a line a row. A large tensor shows only its edges.
void td_print_tensor(FILE *out, const Tensor *t);

// A string is quoted only inside a tree.
void td_print_datum(FILE *out, const Datum *datum);

// As a JSON string, which is also a td literal unless it holds a rare control character.
void td_print_quoted(FILE *out, const char *text);

#endif
