// A reduction's term that counts only where some condition holds.
#ifndef TD_TRANSFORM_SUMS_CHOICES_H
#define TD_TRANSFORM_SUMS_CHOICES_H

#include "ir/ir.h"

typedef struct {
    const Value *condition, *chosen;
    const Block *branch; // Where `chosen` is computed, or NULL if it is a selection's.
} Choice;

// Whether `term` is a branch or a selection that otherwise gives the identity of `how`.
bool choice_find(const Value *term, Combine how, Choice *found);

// Whether what it chooses could also be computed where the condition does not hold.
bool choice_is_safe(const Choice *choice);

#endif
