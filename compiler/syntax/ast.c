// The table of operators.
#include "syntax/ast.h"

#define OPERATOR_AS_ROW(tag, spelling, precedence) [OPERATOR_##tag] = {spelling, precedence},
static const struct {
    const char *spelling;
    Precedence precedence;
} operators[] = {OPERATORS(OPERATOR_AS_ROW)};

const char *operator_spelling(Operator op) { return operators[op].spelling; }

Precedence operator_precedence(Operator op) { return operators[op].precedence; }
