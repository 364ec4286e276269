// A function's versions. A call walks their list without a lock, and takes the first that suits.
// When none does, it compiles one, which keeps fixed only the sizes that have never changed.
#include "jit/jit.h"

#include "base/text.h"
#include "driver/describe.h"
#include "driver/outline.h"

#include <string.h>

typedef struct {
    const Version *version; // One that can answer the call, if only by refusing it.
    bool is_exact;
    const Version *nearest; // Else the newest that differs only in sizes.
} Found;

static Found find(JitFunction *function, Arguments arguments) {
    Found found = {0};
    for (const Version *v = function->versions; v; v = v->next) {
        MatchKind kind = td_match(v->description, arguments).kind;
        if (kind >= MATCH_REFUSED) return (Found){v, kind == MATCH_EXACT, NULL};
        if (kind == MATCH_OUTLINES) found.nearest = v;
    }
    return found;
}

typedef struct {
    JitFunction *function;
    Datum *const *arguments;
    Version *version;
} Compiling;

static void make_version(void *data) {
    Compiling *job = data;
    job->version = NEW(job->function->owner->module->c, Version);
}

// An error is kept like code, so that a host that repeats a faulty call does not grow the arena.
static void keep_error(void *data) {
    Compiling *job = data;
    Compiler *c = job->function->owner->module->c;
    const Signature *signature = job->function->signature;
    Tree **outlines = outline_arguments(c, signature, job->arguments);
    job->version->description = describe_signature(c, signature, outlines);
    job->version->error = string_format(c, "%s", td_last_error());
}

static const Version *compile(JitFunction *function, Arguments arguments, const Version *nearest) {
    Module *module = function->owner->module;
    Compiling job = {function, arguments.items, NULL};
    if (!module_try(module, make_version, &job)) return NULL;
    Version *version = job.version;
    Request request = function->owner->request;
    request.function = function->signature;
    request.arguments = arguments.items;
    request.earlier = nearest ? nearest->executable : NULL;
    version->executable = module_compile(module, &request);
    if (version->executable) {
        version->description = version->executable->description;
        version->entry = cpu_entry(version->executable->code);
    } else if (td_failure(TD_OK) == TD_ERROR_MEMORY || !module_try(module, keep_error, &job)) {
        return NULL;
    }
    _Atomic(Version *) *end = &function->versions;
    while (*end) end = &(*end)->next;
    *end = version;
    return version;
}

static td_status cause_of_report(const char *report) {
    static const char label[] = "error: ";
    const char *heading = strstr(report, label);
    return heading ? td_cause_of(heading + strlen(label)) : TD_OK;
}

// The version for arguments that have been conformed, or NULL after a failure.
static const Version *provide(JitFunction *function, Arguments arguments) {
    const Version *version = find(function, arguments).version;
    if (!version) {
        jit_enter(function->owner);
        Found found = find(function, arguments); // Another thread may have compiled it meanwhile.
        version = found.version ? found.version : compile(function, arguments, found.nearest);
        jit_leave(function->owner);
    }
    if (!version || !version->error) return version;
    td_fail_as(cause_of_report(version->error), "%s", version->error);
    return NULL;
}

static td_status prepare(JitFunction *function, Arguments arguments, Datum **conformed,
                         const Version **version) {
    const Description *declared = function->base.description;
    *conformed = td_conform(declared, arguments);
    *version = *conformed
                   ? provide(function, (Arguments){(*conformed)->children, (*conformed)->count})
                   : NULL;
    if (*version) return TD_OK;
    return td_with_devices(declared, arguments,
                           *conformed ? td_blamed_status(declared, TD_ERROR_COMPILE)
                                      : td_failure(TD_ERROR_ARGUMENT));
}

static td_status call(td_function *base, td_value *const *items, int count, td_value *destination,
                      td_value **out) {
    JitFunction *function = (JitFunction *)base;
    Arguments arguments = {items, count};
    Call state = {.output = stdout};
    Found found = find(function, arguments);
    const Version *v = found.version;
    if (found.is_exact && v->entry)
        return td_compiled_run(v->description, v->entry, arguments, destination, out, &state);
    Datum *conformed;
    td_status status = prepare(function, arguments, &conformed, &v);
    if (status == TD_OK) {
        arguments = (Arguments){conformed->children, conformed->count};
        status = td_compiled_conform_and_run(v->description, v->entry, arguments, destination, out,
                                             &state);
    }
    td_datum_free(conformed);
    return status;
}

JitFunction *jit_function_new(JitModule *owner, const Signature *signature) {
    Compiler *c = owner->module->c;
    JitFunction *function = NEW(c, JitFunction);
    function->base = (td_function){describe_signature(c, signature, NULL), call};
    function->owner = owner;
    function->signature = signature;
    return function;
}

void jit_function_unload(JitFunction *function) {
    for (const Version *v = function->versions; v; v = v->next) executable_free(v->executable);
}

td_status td_function_prepare(td_function *function, td_value *const *arguments, int count) {
    TD_REQUIRE(function);
    td_status status = td_check_argument_list(arguments, count);
    if (status != TD_OK || function->call != call) return status; // A library's is ready.
    Datum *conformed;
    const Version *version;
    status = prepare((JitFunction *)function, (Arguments){arguments, count}, &conformed, &version);
    td_datum_free(conformed);
    return status;
}

int td_function_compile_count(const td_function *function) {
    if (!function || function->call != call) return 0;
    int count = 0;
    for (const Version *v = ((JitFunction *)function)->versions; v; v = v->next) count += !v->error;
    return count;
}
