// Loading a module, and the boundary at which raised diagnostics become the last error.
#include "driver/driver.h"

#include "base/source.h"
#include "base/text.h"
#include "driver/stack.h"

#include <stdlib.h>
#include <string.h>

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

bool module_try(Module *module, void (*work)(void *data), void *data) {
    Attempt a = {module->c, work, data, false};
    bool was_on_stack = module->on_stack;
    module->on_stack = true;
    stack_run(was_on_stack ? NULL : module->stack, attempt, &a);
    module->on_stack = was_on_stack;
    if (a.succeeded) return true;
    td_fail_as(diag_is_out_of_memory(module->c) ? TD_ERROR_MEMORY : TD_OK, "%s",
               diag_report(module->c));
    diag_forget(module->c);
    return false;
}

typedef struct {
    Module *module;
    const char *name, *text; // Without text, the name is a path to read.
    size_t length;
} Loading;

static void load(void *data) {
    const Loading *loading = data;
    Module *m = loading->module;
    m->source = loading->text
                    ? source_from_text(m->c, loading->name, loading->text, loading->length)
                    : source_read(m->c, loading->name, (Span){0});
    m->program = program_load(&m->algebra, m->source);
    program_check(m->program, m->default_device);
    for (int i = 0; i < program_function_count(m->program); i++)
        VEC_PUSH(m->c, m->functions, program_function(m->program, i));
}

Module *module_from_text(const char *name, const char *text, size_t length,
                         DeviceKind default_device) {
    Module *module = malloc(sizeof *module);
    Compiler *c = module ? compiler_new() : NULL;
    if (!c) {
        free(module);
        td_fail_out_of_memory();
        td_error_place("", "");
        return NULL;
    }
    *module =
        (Module){.c = c, .algebra.c = c, .default_device = default_device, .stack = stack_new()};
    if (module_try(module, load, &(Loading){module, name, text, length})) return module;
    if (!text && !module->source) td_fail_as(td_failure(TD_ERROR_FILE), "%s", td_last_error());
    module_free(module);
    return NULL;
}

Module *module_from_file(const char *path, DeviceKind default_device) {
    return module_from_text(path, NULL, 0, default_device);
}

void module_free(Module *module) {
    if (!module) return;
    compiler_free(module->c);
    stack_free(module->stack);
    free(module);
}

typedef struct {
    Module *module;
    const char *name;
} Missing;

static void raise_missing(void *data) {
    const Missing *missing = data;
    Module *m = missing->module;
    const char **names = NEW_ARRAY(m->c, const char *, m->functions.count);
    Text list = {0};
    for (int i = 0; i < m->functions.count; i++) {
        names[i] = m->functions.items[i]->name;
        text_printf(m->c, &list, "%s`%s`", i ? ", " : "", names[i]);
    }
    Diagnostic *d =
        diag_new(m->c, (Span){0}, "`%s` has no function `%s`", m->source->name, missing->name);
    const char *nearest = string_nearest(missing->name, names, m->functions.count);
    if (nearest) {
        diag_hint(m->c, d, "did you mean `%s`?", nearest);
    } else if (m->functions.count) {
        diag_hint(m->c, d, "the entry can be any of %s", text_string(&list));
    }
    diag_raise(m->c, d);
}

const Signature *module_function(Module *module, const char *name) {
    VEC_EACH (function, module->functions) {
        if (strcmp(function->name, name) == 0) return function;
    }
    module_try(module, raise_missing, &(Missing){module, name});
    return NULL;
}
