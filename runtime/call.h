// Calling compiled code. Any number of threads may do so at once.
#ifndef TD_RUNTIME_CALL_H
#define TD_RUNTIME_CALL_H

#include "runtime/abi.h"
#include "runtime/include/td/runtime.h"
#include "runtime/tensor.h"

#include <stdatomic.h>
#include <stdio.h>

struct Description;

// The totals for one place where a kernel is launched.
typedef struct {
    int64_t launches;
    double seconds;
} LaunchProfile;

// What a call is given, and what it reports. A zeroed one prints nothing and does not profile.
typedef struct {
    FILE *output;           // Where `print` goes.
    LaunchProfile *profile; // If not NULL, an entry for each launch number, which the call adds to.
    int64_t launches;       // Set by the call.
    int64_t peak_bytes;     // Likewise: the most that it held at once, results included.

    // The runtime's own.
    const struct Description *function;
    td_interrupt *interrupt; // What the calling thread has attached.
    Worker *caller;          // Only this one polls.
    double next_poll;
    atomic_bool was_stopped; // By a poll.
} Call;

// The worker to pass to an EntryFunction on this thread, or NULL after a failure.
Worker *td_call_begin(Call *call);

// Runs the function's entry, unless the call is interrupted already. False after a failure, which
// may have been a GPU's.
bool td_call_run(Worker *worker, const struct Description *function, EntryFunction entry,
                 const Scalar *arguments, Scalar *results);

// Makes `result`, whose data is what the entry returned, outlive the call: it takes over the block
// if that is still the worker's, and is otherwise a copy.
bool td_call_keep(Worker *worker, Tensor *result);

// Whether its interrupt is requested. Unlike td_rt_interrupted, this does not poll.
bool td_call_is_requested_to_stop(const Call *call);

// Frees whatever the call still holds.
void td_call_end(Worker *worker);

enum { TD_MAX_THREADS = 256 };

// A monotonic clock.
double td_seconds(void);

#endif
