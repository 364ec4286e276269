// Opens a library that `tdc compile` made, as a module.
#include "runtime/error.h"
#include "runtime/library.h"
#include "runtime/module.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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
