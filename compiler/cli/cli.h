// The command line: its options, and a function for each command.
#ifndef TD_CLI_CLI_H
#define TD_CLI_CLI_H

#include "driver/driver.h"

typedef enum { STATUS_OK, STATUS_ERROR, STATUS_USAGE } Status;

typedef enum {
    FOR_RUN = 1,
    FOR_CHECK = 2,
    FOR_TEST = 4,
    FOR_BENCH = 8,
    FOR_COMPILE = 16,
    FOR_DEVICES = 32,
    // An executable that tdc has made, whose name stands for both command and file.
    FOR_PROGRAM = 64,
    FOR_FMT = 128,
    FOR_REPL = 256,
    FOR_LSP = 512,
} CommandSet;

typedef struct Options Options;

typedef struct {
    const char *name, *operands, *summary;
    CommandSet member;
    Status (*run)(const Options *options);
} Command;

static inline const char *command_prefix(const Command *command) {
    return command->member == FOR_PROGRAM ? "" : "tdc ";
}

struct Options {
    const Command *command;
    // At least one, if the command takes any. After a FILE, each is NAME=VALUE.
    const char **operands;
    int operand_count;
    bool use_cache;
    const char *entry, *output, *cpu, *cuda_archs, *emit, *after;
    Device device;
    bool has_device; // Whether --device names one.
    FixedSize *sizes;
    int size_count;
    double seconds;
    bool dynamic, json, profile, help, check_only, checks_nans;
};

// Reads what follows the command's name. Free the options whatever this returns.
Status options_parse(Options *options, const Command *command, int count, char **words);
void options_free(Options *options);
void options_print_help(const Command *command);

// These print on standard error, and return the exit status. The first accepts NULL.
Status usage_error(const Command *command, const char *format, ...) PRINTF_LIKE(2, 3);
Status report_last_error(void); // One that has been placed, as the driver's are.
Status report_bare_error(void); // One from the runtime, which belongs to no line of the program.

// Reports an error unless all that was printed on standard output has been written.
Status flush_output(void);

void catch_signals(void);

// Fails, and says what is missing, unless the default device can compute.
Status require_device(const Options *options);

// The part of a request that the options decide.
static inline Request options_request(const Options *options) {
    return (Request){.cpu = options->cpu,
                     .cuda_archs = options->cuda_archs,
                     .use_cache = options->use_cache,
                     .checks_nans = options->checks_nans};
}

// What -o asks of a result. The checks come before any long work.
Status result_check_path(const Options *options);
Status result_check_type(const Options *options, const Description *function);
Status result_write(const Options *options, Datum **result);    // Brings it to the CPU first.
void result_print(const Options *options, const Datum *result); // Only without -o.

Status command_run(const Options *options);
Status command_check(const Options *options);
Status command_test(const Options *options);
Status command_bench(const Options *options);
Status command_compile(const Options *options);
Status command_devices(const Options *options);
Status command_fmt(const Options *options);
Status command_repl(const Options *options);
Status command_lsp(const Options *options);
Status compile_to_file(const Options *options);

#endif
