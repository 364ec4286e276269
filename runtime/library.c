// Calls a library's functions on handles, and opens a library as a module.
#include "runtime/library.h"

#include "runtime/error.h"
#include "runtime/module.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

EntryFunction td_choose_version(const Versions *versions) {
    Isa native = td_native_isa(), plainest = ISA_PORTABLE;
    if (versions->amd_entry && native == ISA_AVX2 && td_native_is_amd()) return versions->amd_entry;
    for (int isa = (int)native; isa >= 0; isa--) {
        if (versions->entries[isa]) return versions->entries[isa];
    }
    while (!versions->entries[plainest]) plainest++;
    td_fail_as(TD_ERROR_DEVICE,
               "`%s` needs a processor of the level %s, but this one is %s\n"
               "compile it without `--cpu`, and it will run on any",
               (const char *)td_follow(&versions->description->name), td_isa_name(plainest),
               td_isa_name(native));
    td_error_place("", "");
    return NULL;
}

bool td_export_blame(const Export *function, int parameter) {
    if (parameter < 0) return td_error_place(function->place, function->excerpt);
    return td_parameter_blame(td_parameter(function->code.description, parameter));
}

static td_status compute_default(const Versions *maker, td_value *const *arguments,
                                 td_value **out) {
    int count = maker->description->parameter_count;
    td_value *wanted[count];
    for (int i = 0; i < count; i++)
        wanted[i] = td_parameter(maker->description, i)->given ? arguments[i] : NULL;
    return td_compiled_call(maker->description, td_choose_version(maker), wanted, count, NULL, out);
}

static td_status call_with_defaults(const Export *function, EntryFunction entry, Arguments given,
                                    td_value *destination, td_value **out) {
    const Description *description = function->code.description;
    int count = description->parameter_count;
    td_value *arguments[count + 1];
    for (int i = 0; i < count; i++) arguments[i] = td_argument(given, i);
    td_status status = TD_OK;
    for (int i = 0; i < count && status == TD_OK; i++) {
        if (arguments[i] || !function->defaults[i].description) continue;
        td_value *value;
        status = compute_default(&function->defaults[i], arguments, &value);
        arguments[i] = value;
    }
    if (status == TD_OK)
        status = td_compiled_call(description, entry, arguments, count, destination, out);
    for (int i = 0; i < count; i++) {
        if (!td_argument(given, i)) td_datum_free(arguments[i]);
    }
    return status;
}

td_status td_export_call(const Export *function, td_value *const *arguments, int count,
                         td_value *destination, td_value **out) {
    const Description *description = function->code.description;
    if (out) *out = NULL;
    EntryFunction entry = td_choose_version(&function->code);
    if (!entry) return TD_ERROR_DEVICE;
    if (count > description->parameter_count) // Refused there.
        return td_compiled_call(description, entry, arguments, count, destination, out);
    return call_with_defaults(function, entry, (Arguments){arguments, count}, destination, out);
}

td_status td_handle_call_1(const Export *function, const Scalar *arguments) {
    int count = function->code.description->parameter_count;
    td_value *handles[count + 1];
    for (int i = 0; i < count; i++) handles[i] = arguments[i].p;
    return td_export_call(function, handles, count, NULL, arguments[count].p);
}

typedef struct {
    td_function base;
    const Export *export;
} LoadedFunction;

typedef struct {
    td_module base;
    void *handle;
    LoadedFunction functions[];
} LoadedModule;

static td_status call_loaded(td_function *function, td_value *const *arguments, int count,
                             td_value *destination, td_value **out) {
    return td_export_call(((LoadedFunction *)function)->export, arguments, count, destination, out);
}

static void close_module(td_module *module) {
    void *handle = ((LoadedModule *)module)->handle;
    free((void *)module->name);
    free(module->functions);
    free(module);
    dlclose(handle);
}

static void *cannot_open(const char *path, const char *reason) {
    td_fail("cannot open `%s` as a library: %s", path, reason);
    return NULL;
}

// Given a name that it has loaded before, dlopen returns that library, even if the file has since
// been compiled again. So the name spells out the file's inode, in steps that lead nowhere.
static void *open_file(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) return cannot_open(path, strerror(errno));
    if (!S_ISREG(status.st_mode)) return cannot_open(path, "it is not a file");
    char name[2 * sizeof(ino_t) * CHAR_BIT + sizeof "./" + PATH_MAX];
    char *end = stpcpy(name, *path == '/' ? "/" : "./");
    for (ino_t rest = status.st_ino; rest; rest /= 2) end = stpcpy(end, rest % 2 ? "./" : "/");
    size_t length = (size_t)(stpcpy(end, path) - name); // stat refuses one beyond PATH_MAX.
    void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (handle) return handle;
    const char *reason = dlerror();
    return cannot_open(path, strncmp(reason, name, length) == 0 ? reason + length + 2 : reason);
}

// This takes `handle` over, and closes it after a failure.
static td_module *new_module(const char *path, void *handle, const Library *library) {
    size_t count = (size_t)library->count;
    LoadedModule *module = malloc(sizeof *module + count * sizeof *module->functions);
    if (!module) {
        dlclose(handle);
        return NULL;
    }
    td_module *base = &module->base;
    *base = (td_module){strdup(path), library->count, calloc(count, sizeof(td_function *)),
                        close_module};
    module->handle = handle;
    if (!base->name || !base->functions) {
        close_module(base);
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        const Export *export = library->exports[i];
        module->functions[i] = (LoadedFunction){{export->code.description, call_loaded}, export};
        base->functions[i] = &module->functions[i].base;
    }
    return base;
}

td_status td_module_open(const char *path, td_module **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(path);
    void *handle = open_file(path);
    if (!handle) return td_failure(TD_ERROR_FILE);
    const Library *const *library = dlsym(handle, TD_LIBRARY_SYMBOL);
    if (!library)
        cannot_open(path, "it was not made by `tdc compile`, or by a release that differs");
    if (!library || !td_choose_version(&(*library)->exports[0]->code)) {
        dlclose(handle);
        return td_failure(TD_ERROR_FILE);
    }
    *out = new_module(path, handle, *library);
    if (!*out) td_fail_out_of_memory();
    return *out ? TD_OK : TD_ERROR_MEMORY;
}
