// The outlines that an entry is elaborated for. Failures are raised as diagnostics.
#ifndef TD_DRIVER_OUTLINE_H
#define TD_DRIVER_OUTLINE_H

#include "driver/driver.h"

// For each parameter the outline of its argument, or if that is NULL, of its type; or NULL, which
// stands for its default. `arguments` may be NULL too.
Tree **outline_arguments(Compiler *c, const Signature *function, Datum *const *arguments);
Tree *outline_argument(Compiler *c, const Parameter *parameter, const Datum *argument);

// Whether a declared type leaves something for the argument to decide.
bool outline_is_open(const Tree *declared);

// The type that `declared` gives its child at `position`. NULL if it gives none, or is NULL itself.
const Tree *outline_declared_child(const Tree *declared, int position);

DatumKind outline_datum_kind(const Tree *outline);
DeviceKind outline_device_kind(Device device);

#endif
