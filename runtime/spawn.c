#include "runtime/spawn.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

// `processors` may be NULL.
static bool create(pthread_t *thread, void *(*work)(void *), void *data, size_t stack_bytes,
                   const cpu_set_t *processors) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) return false;
    if (stack_bytes) pthread_attr_setstacksize(&attributes, stack_bytes);
    if (processors) pthread_attr_setaffinity_np(&attributes, sizeof *processors, processors);
    bool has_started = pthread_create(thread, &attributes, work, data) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
}

// Linux may leave a new thread on its creator's processor for milliseconds, while others are idle.
// So it starts elsewhere, and is then set free. A filter of system calls might kill the process for
// that.
static bool create_elsewhere(pthread_t *thread, void *(*work)(void *), void *data,
                             size_t stack_bytes) {
    cpu_set_t allowed;
    int own = sched_getcpu();
    if (own < 0 || prctl(PR_GET_SECCOMP) != 0 ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return false;
    cpu_set_t others = allowed;
    CPU_CLR(own, &others);
    if (!CPU_COUNT(&others) || !create(thread, work, data, stack_bytes, &others)) return false;
    pthread_setaffinity_np(*thread, sizeof allowed, &allowed);
    return true;
}

bool td_spawn(pthread_t *thread, void *(*work)(void *data), void *data, size_t stack_bytes) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool has_started = create_elsewhere(thread, work, data, stack_bytes) ||
                       create(thread, work, data, stack_bytes, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}
