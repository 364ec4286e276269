// tdc check: loading a module checks it, so this only loads each file.
#include "cli/cli.h"

#include "driver/outline.h"

Status command_check(const Options *options) {
    Status status = STATUS_OK;
    for (int i = 0; i < options->operand_count; i++) {
        Module *module =
            module_from_file(options->operands[i], outline_device_kind(options->device));
        if (!module) status = report_last_error();
        module_free(module);
    }
    return status;
}
