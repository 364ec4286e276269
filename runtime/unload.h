// Undoing this copy of the runtime when dlclose removes it: its threads, caches and keys.
#ifndef TD_RUNTIME_UNLOAD_H
#define TD_RUNTIME_UNLOAD_H

#include "runtime/abi.h"

// Has `undo` run at unloading, before those that were given earlier. It does not run at exit, when
// other threads may still be in calls. Each part of the runtime asks once.
void td_on_unload(void (*undo)(void));

// A list of the workers of all threads. Each is in a cell, which its thread empties as it ends.
typedef _Atomic(Worker *) WorkerCell;
WorkerCell *td_workers_add(Worker *worker); // NULL if there is not enough memory.
void td_workers_free(void (*free_worker)(void *worker));

// Makes dlclose leave this copy in place, as it must once a value depends on its code.
void td_stay_loaded(void);

#endif
