// Reports failures, and sees to it that the process ends with a status and never with a signal.
#include "cli/cli.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

Status usage_error(const Command *command, const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, values);
    va_end(values);
    fprintf(stderr, "\nhint: `%s%s --help` shows the usage\n",
            command ? command_prefix(command) : "tdc", command ? command->name : "");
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

Status require_device(const Options *options) {
    return td_device_check(options->device) == TD_OK ? STATUS_OK : report_bare_error();
}

Status flush_output(void) {
    if (fflush(stdout) == 0 && !ferror(stdout)) return STATUS_OK;
    td_fail("cannot write the output: %s", strerror(errno));
    return report_bare_error();
}

#ifndef __SANITIZE_ADDRESS__
static void report_crash(int number) {
    const char *const pieces[] = {
        "error: internal error: stopped by SIG", sigabbrev_np(number),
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

void catch_signals(void) {
    // A closed pipe or a file size limit then makes the write fail, and that is reported.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    catch_crashes();
}
