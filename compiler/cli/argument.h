// From NAME=VALUE operands to data of the parameters' types. tdc and its executables share this.
#ifndef TD_CLI_ARGUMENT_H
#define TD_CLI_ARGUMENT_H

#include "cli/cli.h"

#include "runtime/file.h"

bool operand_names(const char *operand, const char *name);

// These leave a placed message in td_last_error(). The first refuses an operand that names no
// parameter, at the function's place, and the second a parameter that needs an operand.
bool arguments_check_names(const Options *options, const Description *function, const char *place,
                           const char *excerpt);
bool arguments_check_complete(const Options *options, const Description *function);

// Likewise. Sets the arguments that are given, which the caller frees even after a failure.
bool arguments_read(const Options *options, const Description *function, Datum **arguments);

// Each returns NULL after a failure, with a bare message in td_last_error(). `name` is the
// parameter's, for messages.
Datum *argument_from_file(const char *name, const Form *declared, const char *path);
Datum *argument_from_text(const char *name, const Form *declared, const char *text);

// PNG files. tdc has picture.c, and the executables that it makes only refuse them.
static inline bool is_picture(const char *path) { return td_file_has_extension(path, ".png"); }
Datum *picture_read(const char *name, const Form *declared, const char *path);
bool picture_write(const char *path, const Tensor *tensor);
extern const bool has_pictures;

// What child `position` of a declared tree looks like. A tree without a type has such children too.
const Form *declared_child(const Form *declared, int position);

#endif
