// Calling compiled code. Any number of threads may do so at once.
#ifndef TD_RUNTIME_CALL_H
#define TD_RUNTIME_CALL_H

#include "runtime/abi.h"
#include "runtime/tensor.h"

#include <stdatomic.h>
#include <stdio.h>

// The totals for one place where a kernel is launched.
typedef struct {
    int64_t launches;
    double seconds;
} LaunchProfile;

// What a call is given, and what it reports. A zeroed one prints nothing and does not profile.
typedef struct {
    FILE *output;           // Where `print` goes.
    LaunchProfile *profile; // If not NULL, an entry for each launch number, which the call adds to.
    const atomic_bool *interrupt; // If not NULL, the call fails soon after this is set.
    int64_t launches;       // Set by the call.
    int64_t peak_bytes;     // Likewise: the most that it held at once, results included.
} Call;

// The worker to pass to an EntryFunction on this thread, or NULL after a failure.
Worker *td_call_begin(Call *call);

// Makes `result`, whose data is what the entry returned, outlive the call: it takes over the block
// if that is still the worker's, and is otherwise a copy.
bool td_call_keep(Worker *worker, Tensor *result);

// Frees whatever the call still holds.
void td_call_end(Worker *worker);

// How many threads later calls may use. 0 restores the default: TD_THREADS, or else the processors
// that this process may run on. With 1, no thread is started.
enum { TD_MAX_THREADS = 256 };
void td_set_threads(int count);
int td_threads(void);

// A monotonic clock.
double td_seconds(void);

#endif
