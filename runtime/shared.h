// What every copy of the runtime in a process has in common.
//
// Each compiled `.so` carries a copy, and the dynamic linker binds the host's td_last_error to just
// one of them. So the state behind such calls is an exported symbol too, and is bound likewise.
#ifndef TD_RUNTIME_SHARED_H
#define TD_RUNTIME_SHARED_H

#include "runtime/include/td/runtime.h"

#include <pthread.h>
#include <stdatomic.h>

// The first three hold memory from malloc, which goes with the thread.
typedef enum {
    LOCAL_MESSAGE,
    LOCAL_DIAGNOSTICS,
    LOCAL_STREAMS,
    LOCAL_CAUSE,
    LOCAL_INTERRUPT,
    LOCAL_COUNT
} Local;

typedef struct {
    pthread_once_t once;
    atomic_bool has_keys;
    pthread_key_t keys[LOCAL_COUNT];
    atomic_int threads;    // 0 until it is first needed.
    atomic_int chosen_gpu; // One more than its index, or 0 if none has been chosen.
} Shared;

// The number changes whenever this layout does.
TD_API extern Shared td_shared_1;

// This thread's value, which starts as NULL.
static inline void *td_local(Local local) {
    bool has_keys = atomic_load_explicit(&td_shared_1.has_keys, memory_order_acquire);
    return has_keys ? pthread_getspecific(td_shared_1.keys[local]) : NULL;
}

// Fails only for want of memory.
bool td_set_local(Local local, void *value);

#endif
