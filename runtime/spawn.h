// Starts the threads that work beside their creator.
#ifndef TD_RUNTIME_SPAWN_H
#define TD_RUNTIME_SPAWN_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

// The thread blocks all signals but faults, so that the host's handlers run on the host's threads.
// With `stack_bytes` of 0 it gets the usual stack.
bool td_spawn(pthread_t *thread, void *(*work)(void *data), void *data, size_t stack_bytes);

#endif
