// Sees to it that the process ends with a status, and never with a signal of its own making.
#include "cli/cli.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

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
