// Picks the command, and sees to it that the process ends with a status and never with a signal.
#include "cli/cli.h"

#include "base/text.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <llvm/Config/llvm-config.h>

static const char version[] = "0.1.0";

static const Command commands[] = {
    {"run", "FILE [NAME=VALUE...]", "Compile and run a function, and print or write its result.",
     FOR_RUN, command_run},
    {"check", "FILE...", "Check types, shapes and devices.", FOR_CHECK, command_check},
    {"test", "PATH...", "Run the `test` blocks in files and folders.", FOR_TEST, command_test},
    {"bench", "FILE [NAME=VALUE...]", "Time a function after warming up.", FOR_BENCH,
     command_bench},
    {"compile", "FILE --emit STAGE [NAME=VALUE...]", "Print what a stage of the compiler makes.",
     FOR_COMPILE, command_compile},
};

Status usage_error(const Command *command, const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, values);
    va_end(values);
    fprintf(stderr, "\nhint: `tdc %s%s--help` shows the usage\n", command ? command->name : "",
            command ? " " : "");
    return STATUS_USAGE;
}

Status report_last_error(void) {
    fflush(stdout); // What the program printed comes first.
    fputs(td_last_error(), stderr);
    return STATUS_ERROR;
}

Status report_bare_error(void) {
    td_error_place("", "");
    return report_last_error();
}

Status flush_output(void) {
    if (fflush(stdout) == 0 && !ferror(stdout)) return STATUS_OK;
    td_fail("cannot write the output: %s", strerror(errno));
    return report_bare_error();
}

static void print_overview(FILE *out) {
    fputs("tdc compiles and runs programs in the td tensor language.\n\n"
          "Usage: tdc COMMAND [OPTIONS]\n\nCommands:\n",
          out);
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s%s\n", commands[i].name, commands[i].summary);
    fputs(
        "\nExample: tdc run model.td x=input.npy -o output.npy\n\n"
        "`tdc COMMAND --help` lists a command's options, and `tdc --version` gives the version.\n",
        out);
}

static Status run_command(const Command *command, int count, char **words) {
    Options options;
    Status status = options_parse(&options, command, count, words);
    if (status == STATUS_OK && options.help) {
        options_print_help(command);
    } else if (status == STATUS_OK) {
        status = command->run(&options);
    }
    options_free(&options);
    return status;
}

static Status dispatch(int count, char **words) {
    if (count == 0) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
    const char *name = words[0];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        if (count > 1) return dispatch(2, (char *[]){words[1], "--help"});
        print_overview(stdout);
        return STATUS_OK;
    }
    if (strcmp(name, "--version") == 0) {
        printf("tdc %s (LLVM %s)\n", version, LLVM_VERSION_STRING);
        return STATUS_OK;
    }
    const char *names[COUNT_OF(commands)];
    for (int i = 0; i < COUNT_OF(commands); i++) {
        names[i] = commands[i].name;
        if (strcmp(name, names[i]) == 0) return run_command(&commands[i], count - 1, words + 1);
    }
    const char *nearest = string_nearest(name, names, COUNT_OF(names));
    if (nearest)
        return usage_error(NULL, "unknown command `%s`; did you mean `%s`?", name, nearest);
    return usage_error(NULL, "unknown command `%s`", name);
}

#ifndef __SANITIZE_ADDRESS__
static void report_crash(int number) {
    const char *const pieces[] = {
        "error: internal error: tdc was stopped by SIG", sigabbrev_np(number),
        "\nhint: this is a fault in tdc; please report it, with the program that caused it\n"};
    for (int i = 0; i < COUNT_OF(pieces); i++) {
        if (write(STDERR_FILENO, pieces[i], strlen(pieces[i])) < 0) break;
    }
    _exit(STATUS_ERROR);
}

// The handler has a stack of its own, since the fault may be that the main one is full.
static void catch_crashes(void) {
    static char handler_stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);
    struct sigaction action = {.sa_handler = report_crash, .sa_flags = SA_ONSTACK};
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
    for (int i = 0; i < COUNT_OF(faults); i++) sigaction(faults[i], &action, NULL);
}
#else
static void catch_crashes(void) {} // The sanitizer's own report says more.
#endif

int main(int count, char **words) {
    // A closed pipe or a file size limit then makes the write fail, and that is reported.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    catch_crashes();
    // The compiler's heap then grows in a few system calls and not in hundreds.
    mallopt(M_TOP_PAD, 16 << 20);
    mallopt(M_MMAP_THRESHOLD, 4 << 20);

    Status status = dispatch(count - 1, words + 1);
    return (int)(status == STATUS_OK ? flush_output() : status);
}
