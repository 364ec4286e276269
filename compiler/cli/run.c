// tdc run: calls a function once, and prints or writes its result.
#include "cli/invocation.h"

Status command_run(const Options *options) {
    Invocation invocation = {.options = options};
    Datum *result = NULL;
    Status status = invocation_prepare(&invocation);
    if (status == STATUS_OK)
        status = invocation_call(&invocation, &(Call){.output = stdout}, &result);
    if (status == STATUS_OK) result_print(options, result);
    td_datum_free(result);
    invocation_free(&invocation);
    return status;
}
