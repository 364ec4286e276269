// The stack is address space that is only backed where it is touched, above an unreadable guard.
#include "driver/stack.h"

#include "base/diag.h"
#include "runtime/error.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 256 << 20, GUARD_BYTES = 1 << 20 };

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
// They cannot follow a change of stack; raise `ulimit -s` instead.
static const bool may_switch = false;
#else
static const bool may_switch = true;
#endif

// makecontext cannot pass pointers. `work` is set for as long as the thread is on the deep stack.
static _Thread_local struct {
    void (*work)(void *data);
    void *data;
} pending;

static void run_pending(void) { pending.work(pending.data); }

static bool run_on(void *stack) {
    ucontext_t caller, callee;
    if (mprotect(stack, GUARD_BYTES, PROT_NONE) != 0 || getcontext(&callee) != 0) return false;
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    callee.uc_link = &caller;
    makecontext(&callee, run_pending, 0);
    return swapcontext(&caller, &callee) == 0;
}

static bool run_deep(void (*work)(void *data), void *data) {
    if (pending.work || !may_switch) {
        work(data);
        return true;
    }
    void *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) return false;
    pending.work = work;
    pending.data = data;
    bool has_run = run_on(stack);
    pending.work = NULL;
    munmap(stack, STACK_BYTES);
    return has_run;
}

typedef struct {
    Compiler *c;
    void (*work)(void *data);
    void *data;
    bool succeeded;
} Attempt;

static void attempt(void *data) {
    Attempt *a = data;
    a->succeeded = compiler_try(a->c, a->work, a->data);
}

bool report_out_of_memory(void) {
    td_fail_out_of_memory();
    return td_error_place("", "");
}

bool stack_try(Compiler *c, void (*work)(void *data), void *data) {
    Attempt a = {c, work, data, false};
    if (!c || !run_deep(attempt, &a)) return report_out_of_memory();
    if (a.succeeded) return true;
    td_fail_as(diag_is_out_of_memory(c) ? TD_ERROR_MEMORY : TD_OK, "%s", diag_report(c));
    diag_forget(c);
    return false;
}
