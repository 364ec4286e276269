// The files that a command's operands stand for.
#ifndef TD_CLI_TD_FILES_H
#define TD_CLI_TD_FILES_H

#include "cli/cli.h"

// Visits each operand that is no folder, and the .td files at any depth in those that are, in order
// of name and leaving out hidden ones. It goes on after a failure, and then gives STATUS_ERROR.
Status visit_td_files(const Options *options, Status (*visit)(const char *path, void *data),
                      void *data);

#endif
