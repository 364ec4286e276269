// The stack is address space that is only backed where it is touched, above an unreadable guard.
#include "driver/stack.h"

#include <stddef.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 256 << 20, GUARD_BYTES = 1 << 20 };

void *stack_new(void) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    return NULL; // They cannot follow a change of stack; raise `ulimit -s` instead.
#else
    void *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) return NULL;
    mprotect(stack, GUARD_BYTES, PROT_NONE);
    return stack;
#endif
}

void stack_free(void *stack) {
    if (stack) munmap(stack, STACK_BYTES);
}

// makecontext cannot pass pointers.
static _Thread_local struct {
    void (*work)(void *data);
    void *data;
} pending;

static void run_pending(void) { pending.work(pending.data); }

void stack_run(void *stack, void (*work)(void *data), void *data) {
    ucontext_t caller, callee;
    if (!stack || getcontext(&callee) != 0) {
        work(data);
        return;
    }
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    callee.uc_link = &caller;
    pending.work = work;
    pending.data = data;
    makecontext(&callee, run_pending, 0);
    swapcontext(&caller, &callee);
}
