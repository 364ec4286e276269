// tdc run: calls a function once, and prints or writes its result.
#include "cli/invocation.h"

#include "runtime/print.h"

Status command_run(const Options *options) {
    Invocation invocation = {.options = options};
    Datum *result = NULL;
    Status status = invocation_prepare(&invocation);
    if (status == STATUS_OK)
        status = invocation_call(&invocation, &(Call){.output = stdout}, &result);
    if (status == STATUS_OK && !options->output && result->kind != DATUM_NONE) {
        td_print_datum(stdout, result);
        putchar('\n');
    }
    td_datum_free(result);
    invocation_free(&invocation);
    return status;
}
