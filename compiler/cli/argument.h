// From the text of a VALUE to a datum of its parameter's type.
#ifndef TD_CLI_ARGUMENT_H
#define TD_CLI_ARGUMENT_H

#include "driver/driver.h"

// Each returns NULL after a failure, with a bare message in td_last_error(). `name` is the
// parameter's, for messages.
Datum *argument_from_file(const char *name, const Tree *declared, const char *path);
Datum *argument_from_text(const char *name, const Tree *declared, const char *text);

// What child `position` of a declared tree looks like. A tree without a type has such children too.
const Tree *declared_child(const Tree *declared, int position);

#endif
