// A function of a file with its arguments: what `run`, `bench` and `compile` start from.
#ifndef TD_CLI_INVOCATION_H
#define TD_CLI_INVOCATION_H

#include "cli/cli.h"

// Start with only `options` set. The steps report their own failures.
typedef struct {
    const Options *options;
    Module *module;
    Request request;
    Datum **arguments;
    Executable *executable;
    double compile_seconds; // From reading the source to machine code, without reading arguments.
    double call_seconds;
} Invocation;

Status invocation_load(Invocation *invocation);

// Reads the NAME=VALUE operands for `function`, and sets the request.
Status invocation_bind(Invocation *invocation, const Signature *function);

// Fails if a --size has matched no function that was compiled.
Status invocation_check_sizes(const Invocation *invocation);

// All the steps from nothing to an executable. Before any long work, checks that -o can succeed.
Status invocation_prepare(Invocation *invocation);

// Calls the executable, and writes its result if -o is given. The caller frees `*result`.
Status invocation_call(Invocation *invocation, Call *call, Datum **result);

void invocation_free(Invocation *invocation);

#endif
