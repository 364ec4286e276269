// The outlines that an entry is elaborated for. Failures are raised as diagnostics.
#ifndef TD_DRIVER_OUTLINE_H
#define TD_DRIVER_OUTLINE_H

#include "driver/driver.h"

// The outline of `argument`, or if that is NULL, of the parameter's type. NULL stands for its
// default.
Tree *outline_argument(Compiler *c, const Parameter *parameter, const Datum *argument);

// Whether `datum` has the outline. Sizes are no part of one.
bool outline_matches(const Tree *outline, const Datum *datum);

DatumKind outline_datum_kind(const Tree *outline);

#endif
