// Making and freeing the JIT's modules.
#include "jit/jit.h"

#include "driver/outline.h"
#include "runtime/unload.h"

#include <stdlib.h>

static pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void close_gate(void) { pthread_rwlock_wrlock(&fork_gate); }
static void open_gate(void) { pthread_rwlock_unlock(&fork_gate); }

// The child's thread is not the one that locked it, and those that waited are gone.
static void renew_gate(void) {
    fork_gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

static void watch_forks(void) {
    td_stay_loaded();
    pthread_atfork(close_gate, open_gate, renew_gate);
}

void jit_enter(JitModule *module) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_rwlock_rdlock(&fork_gate);
    pthread_mutex_lock(&module->lock);
}

void jit_leave(JitModule *module) {
    pthread_mutex_unlock(&module->lock);
    open_gate();
}

static void destroy(td_module *base) {
    JitModule *m = (JitModule *)base;
    jit_enter(m);
    for (int i = 0; i < base->count; i++) jit_function_unload((JitFunction *)base->functions[i]);
    module_free(m->module);
    jit_leave(m);
    pthread_mutex_destroy(&m->lock);
    free(m);
}

typedef struct {
    JitModule *module;
    const td_options *options;
} Opening;

static void open_module(void *data) {
    const Opening *opening = data;
    JitModule *m = opening->module;
    Compiler *c = m->module->c;
    m->request = options_request(c, opening->options);
    if (m->request.cpu) cpu_check_runnable(c, cpu_target(c, m->request.cpu));
    m->base.name = m->module->source->name;
    m->base.functions = NEW_ARRAY(c, td_function *, m->module->functions.count);
    VEC_EACH (signature, m->module->functions) {
        JitFunction *function = jit_function_new(m, signature);
        m->base.functions[m->base.count++] = &function->base;
    }
}

// Without `source`, the name is a path to read.
static td_status load(const char *name, const char *source, size_t length,
                      const td_options *options, td_module **out) {
    static const td_options defaults;
    if (!options) options = &defaults;
    if (td_device_check(options->device) != TD_OK) return td_failure(TD_ERROR_DEVICE);
    JitModule *m = malloc(sizeof *m);
    if (!m) return TD_REFUSE(TD_ERROR_MEMORY, "out of memory");
    *m = (JitModule){.base.destroy = destroy, .lock = PTHREAD_MUTEX_INITIALIZER};
    jit_enter(m);
    m->module = module_from_text(name, source, length, outline_device_kind(options->device));
    bool ok = m->module && module_try(m->module, open_module, &(Opening){m, options});
    jit_leave(m);
    if (!ok) {
        destroy(&m->base);
        return td_failure(TD_ERROR_COMPILE);
    }
    *out = &m->base;
    return TD_OK;
}

td_status td_compile_string(const char *name, const char *source, size_t length,
                            const td_options *options, td_module **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(source);
    return load(name ? name : "<string>", source, length, options, out);
}

td_status td_compile_file(const char *path, const td_options *options, td_module **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(path);
    return load(path, NULL, 0, options, out);
}
