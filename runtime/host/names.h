// Checks of the element types and devices that a host passes in. A failure has a cause.
#ifndef TD_RUNTIME_HOST_NAMES_H
#define TD_RUNTIME_HOST_NAMES_H

#include "runtime/device.h"
#include "runtime/dtype.h"

// Whether these are values of their types at all.
bool td_check_dtype(td_dtype dtype);
bool td_check_device(Device device);

#endif
