// Interrupts. A request is one atomic flag, which every thread of a call reads now and then.
#include "runtime/error.h"
#include "runtime/shared.h"
#include "runtime/worker.h"

#include <stdlib.h>
#include <time.h>

static const double poll_seconds = 0.02;

struct td_interrupt {
    atomic_bool is_requested;
    bool (*poll)(void *context);
    void *context;
};

td_status td_interrupt_new(bool (*poll)(void *context), void *context, td_interrupt **out) {
    TD_REQUIRE_OUT(out);
    *out = malloc(sizeof **out);
    if (!*out) return TD_REFUSE(TD_ERROR_MEMORY, "out of memory");
    **out = (td_interrupt){.poll = poll, .context = context};
    return TD_OK;
}

void td_interrupt_free(td_interrupt *interrupt) {
    if (interrupt && td_local(LOCAL_INTERRUPT) == interrupt) td_interrupt_attach(NULL);
    free(interrupt);
}

td_interrupt *td_interrupt_attach(td_interrupt *interrupt) {
    td_interrupt *before = td_local(LOCAL_INTERRUPT);
    td_set_local(LOCAL_INTERRUPT, interrupt);
    return before;
}

void td_interrupt_request(td_interrupt *interrupt) {
    if (interrupt) interrupt->is_requested = true;
}

void td_interrupt_clear(td_interrupt *interrupt) {
    if (interrupt) interrupt->is_requested = false;
}

// A few milliseconds out at worst, but so quick to read that a loop may do so at every step.
static double rough_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// The first look only starts the clock, so a short call never polls.
static bool poll_host(Call *call) {
    double now = rough_seconds();
    if (now < call->next_poll) return false;
    bool stops = call->next_poll != 0 && call->interrupt->poll(call->interrupt->context);
    call->next_poll = now + poll_seconds;
    if (stops) call->was_stopped = true;
    return stops;
}

bool td_worker_should_stop(Worker *worker) {
    Call *call = worker->call;
    if (!call->interrupt) return false;
    if (call->interrupt->is_requested || call->was_stopped) return true;
    return worker == call->caller && call->interrupt->poll && poll_host(call);
}

int64_t td_rt_interrupted(Worker *worker, const char *site) {
    if (!td_worker_should_stop(worker)) return 0;
    td_fail_as(TD_INTERRUPTED, "the call was interrupted");
    return td_site_blame(site);
}

bool td_call_is_requested_to_stop(const Call *call) {
    return call->interrupt && call->interrupt->is_requested;
}
