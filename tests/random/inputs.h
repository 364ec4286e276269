// The arguments that a program's head comments describe (see trial.h).
#ifndef TESTS_RANDOM_INPUTS_H
#define TESTS_RANDOM_INPUTS_H

#include "runtime/datum.h"
#include "schedule/schedule.h"

enum { MAX_INPUTS = 100 };

typedef struct {
    Datum *arguments[MAX_INPUTS];
    int count;
    char cpu[64];    // Empty for this machine.
    Machine machine; // Zeroed for that processor's own.
} Inputs;

// An argument's elements depend only on its name and description. They are read-only and touch an
// unmapped page at one end, so code that writes them or strays there crashes. Nothing is freed.
bool inputs_make(const char *program, Inputs *inputs);

#endif
