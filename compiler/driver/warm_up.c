#include "driver/warm_up.h"

#include "cpu/cpu.h"
#include "runtime/include/td/runtime.h"
#include "runtime/spawn.h"
#include "schedule/emit.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { HUGE_PAGE = 2 << 20, HEAP_STEP = 32 << 20 };

// Blocks are kept until the end of this thread's heap lies just short of a huge page, which is then
// still untouched.
static void skip_to_huge_pages(char *volatile kept[2]) {
    enum { PROBE = 1 << 16, HEADERS = 256 };
    kept[0] = malloc(PROBE);
    if (!kept[0]) return;
    char *end = kept[0] + PROBE + HEADERS;
    size_t gap = HUGE_PAGE - (uintptr_t)end % HUGE_PAGE;
    kept[1] = malloc(gap);
    if (kept[1] > kept[0] && kept[1] < end)
        madvise(end + gap, HEAP_STEP - 2 * HUGE_PAGE, MADV_HUGEPAGE);
}

void heap_prepare(void) {
    static char *volatile kept[2];
    mallopt(M_TOP_PAD, HEAP_STEP);
    mallopt(M_MMAP_THRESHOLD, 2 * HUGE_PAGE);
    skip_to_huge_pages(kept);
}

static Routine *sample_loop(Compiler *c, int lanes) {
    Emitter helper = emit_begin(c, ROUTINE_HELPER), *e = &helper;
    Step *x = emit_param(e, DT_PTR), *count = emit_param(e, DT_I64);
    Region loop = emit_for(e, emit_int(e, 0), count, lanes);
    Step *at = emit_offset(e, x, emit_binary(e, OP_MIN, loop.step, count), DT_F32);
    Step *vector = emit_load(e, DT_F32, lanes, at, NULL);
    emit_store(
        e, at, NULL,
        emit_binary(e, OP_ADD, emit_with(e, OP_MUL, vector, 3), emit_load(e, DT_F32, 1, x, NULL)));
    emit_end(e, loop);
    e->routine->name = "sample";
    return e->routine;
}

static void compile_sample(void *compiler) {
    Compiler *c = compiler;
    const CpuTarget *target = cpu_target(c, NULL);
    Emitter host = emit_begin(c, ROUTINE_HOST);
    for (int i = 0; i < 3; i++) emit_param(&host, DT_PTR);
    KernelModule module = {.host = host.routine};
    VEC_PUSH(c, module.routines,
             sample_loop(c, target->machine.vector_bytes / dtype_bytes(DT_F32)));
    cpu_unload(cpu_load(c, cpu_compile(c, &module, target, "td_entry", 1)));
}

// The next thread to compile inherits this one's part of the heap.
static void *warm_up(void *unused) {
    static char *volatile kept[2];
    skip_to_huge_pages(kept);
    Compiler *c = compiler_new();
    if (!c) return unused;
    compiler_try(c, compile_sample, c);
    compiler_free(c);
    return unused;
}

static bool is_limited(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

// Where memory is rationed, the thread's stack and heap may be needed for the real work.
void warm_up_begin(void) {
    pthread_t thread;
    if (td_threads() < 2 || is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA)) return;
    if (td_spawn(&thread, warm_up, NULL, 0)) pthread_detach(thread);
}
