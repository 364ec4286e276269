// Loading a module, and the boundary at which raised diagnostics become the last error.
#include "driver/driver.h"

#include "base/source.h"
#include "base/text.h"
#include "driver/stack.h"
#include "elaborate/inspect.h"

#include <stdlib.h>
#include <string.h>

bool module_try(Module *module, void (*work)(void *data), void *data) {
    return stack_try(module->c, work, data);
}

typedef struct {
    Module *module;
    const Source *given;
    bool observes;
} Loading;

static void load(void *data) {
    const Loading *loading = data;
    const Source *given = loading->given;
    Module *m = loading->module;
    Source *source = given->text ? source_from_text(m->c, given->name, given->text, given->length)
                                 : source_read(m->c, given->name, (Span){0});
    source->hidden_lines = given->hidden_lines;
    m->source = source;
    m->program = program_load(&m->algebra, m->source);
    if (loading->observes) program_observe(m->program);
    program_check(m->program, m->default_device);
    for (int i = 0; i < program_function_count(m->program); i++)
        VEC_PUSH(m->c, m->functions, program_function(m->program, i));
}

static Module *module_new(DeviceKind default_device) {
    Module *module = malloc(sizeof *module);
    Compiler *c = module ? compiler_new() : NULL;
    if (!c) {
        free(module);
        report_out_of_memory();
        return NULL;
    }
    *module = (Module){.c = c, .algebra.c = c, .default_device = default_device};
    return module;
}

Module *module_to_inspect(const Source *source, DeviceKind default_device, bool *is_sound) {
    Module *module = module_new(default_device);
    *is_sound = module && module_try(module, load, &(Loading){module, source, true});
    return module;
}

Module *module_from_text(const char *name, const char *text, size_t length,
                         DeviceKind default_device) {
    Module *module = module_new(default_device);
    Source source = {.name = name, .text = text, .length = length};
    if (!module || module_try(module, load, &(Loading){module, &source, false})) return module;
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
