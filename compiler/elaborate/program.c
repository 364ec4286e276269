// A program is its main file and whatever that imports. The user's files are all read at once, so
// that a missing one is always reported; a library file is parsed when it is first needed.
#include <limits.h>
#include <stdlib.h>

#include "base/source.h"
#include "elaborate/internal.h"
#include "elaborate/stdlib.h"
#include "syntax/parse.h"

static bool is_named(const void *global, const void *name) {
    return same_name(((const Global *)global)->name.text, name);
}

Global *module_global(const Module *m, const char *name) {
    return map_find(&m->by_name, hash_bytes(name, strlen(name)), is_named, name);
}

static void define(Program *p, Module *m, Name name, const Item *item) {
    const Global *earlier = module_global(m, name.text);
    if (earlier) {
        Diagnostic *d = diag_new(p->c, name.at, "`%s` is defined twice", name.text);
        diag_note(p->c, d, earlier->name.at, "the first definition is here");
        diag_raise(p->c, d);
    }
    Global *g = NEW(p->c, Global);
    *g = (Global){.name = name, .item = item, .module = m};
    VEC_PUSH(p->c, m->globals, g);
    map_add(p->c, &m->by_name, hash_bytes(name.text, strlen(name.text)), g);
}

static Module *add_module(Program *p, const Source *source, const char *name) {
    Module *m = NEW(p->c, Module);
    m->name = name;
    m->syntax = parse_file(p->c, source);
    VEC_EACH (item, m->syntax->items) {
        if (item->kind == ITEM_FROM) {
            VEC_EACH (imported, item->names) define(p, m, imported, item);
        } else if (item->kind != ITEM_TEST) {
            define(p, m, item->name, item);
        }
    }
    VEC_PUSH(p->c, p->modules, m);
    return m;
}

static const LibraryFile *library_file(const char *name) {
    for (int i = 0; i < library_file_count; i++)
        if (same_name(library_files[i].name, name)) return &library_files[i];
    return NULL;
}

bool is_library_module(const char *name) { return library_file(name) != NULL; }

static Module *parsed_library_module(const Program *p, const char *name) {
    VEC_EACH (m, p->modules)
        if (is_library(m) && same_name(m->name, name)) return m;
    return NULL;
}

bool program_imports(const Program *p, const char *name) { return parsed_library_module(p, name); }

Module *library_module(Program *p, const char *name) {
    Module *parsed = parsed_library_module(p, name);
    if (parsed) return parsed;
    const LibraryFile *file = library_file(name);
    if (!file) diag_internal(p->c, "the library has no module '%s'", name);
    Source *source = NEW(p->c, Source);
    *source = (Source){.name = string_format(p->c, "stdlib/%s.td", name),
                       .text = file->text,
                       .length = strlen(file->text),
                       .is_library = true};
    return add_module(p, source, file->name);
}

Module *core_module(Program *p) {
    if (!p->core) p->core = library_module(p, "core");
    return p->core;
}

// The one name of a file however it is reached, or NULL if there is no such file.
static const char *real_path(Compiler *c, const char *path) {
    char buffer[PATH_MAX];
    return realpath(path, buffer) ? string_copy(c, buffer, strlen(buffer)) : NULL;
}

static const char *import_path(Compiler *c, const Module *importer, const Item *import) {
    const char *from = importer->syntax->source->name, *slash = strrchr(from, '/');
    int folder = slash && import->module.text[0] != '/' ? (int)(slash + 1 - from) : 0;
    return string_format(c, "%.*s%s%s", folder, from, import->module.text,
                         import->is_path ? "" : ".td");
}

static _Noreturn void fail_unknown_module(Compiler *c, Name name, const char *path) {
    Diagnostic *d = diag_new(c, name.at, "unknown module `%s`", name.text);
    if (same_name(name.text, "numpy") || same_name(name.text, "torch") ||
        same_name(name.text, "math")) {
        diag_hint(c, d, "functions such as `exp` and `sum` need no import, and layers are in `nn`");
    } else {
        diag_hint(c, d, "it is not in the library, and there is no file %s", path);
    }
    diag_raise(c, d);
}

static Module *find_imported(Program *p, const Module *importer, const Item *import) {
    Name name = import->module;
    if (!import->is_path && is_library_module(name.text)) return library_module(p, name.text);
    const char *path = import_path(p->c, importer, import), *real = real_path(p->c, path);
    if (!real && !import->is_path) fail_unknown_module(p->c, name, path);
    VEC_EACH (m, p->modules)
        if (real && m->real_path && same_name(m->real_path, real)) return m;
    Module *m = add_module(p, source_read(p->c, path, name.at), name.text);
    m->real_path = real;
    return m;
}

// Files are looked for once, when the program is loaded: the host may later move or change folder.
Module *imported_module(Program *p, Module *importer, const Item *import) {
    if (!map_get(&p->imports, import))
        map_put(p->c, &p->imports, import, find_imported(p, importer, import));
    return map_get(&p->imports, import);
}

Global *exported_global(Program *p, const Module *m, Name name) {
    Global *g = module_global(m, name.text);
    if (g && (name.at.source->is_library || !is_hidden(g))) return g;
    VEC(const char *) names = {0};
    VEC_EACH (other, m->globals)
        if (!is_hidden(other)) VEC_PUSH(p->c, names, other->name.text);
    Diagnostic *d = diag_new(p->c, name.at, "the module `%s` has no `%s`", m->name, name.text);
    const char *nearest = string_nearest(name.text, names.items, names.count);
    if (nearest) diag_hint(p->c, d, "did you mean `%s`?", nearest);
    diag_raise(p->c, d);
}

Global *global_origin(Program *p, Global *g) {
    Name name = g->name;
    for (int hops = 0; g->item->kind == ITEM_FROM; hops++) {
        if (hops > p->modules.count)
            diag_fail(p->c, name.at, "`%s` is imported in a circle, and defined nowhere",
                      name.text);
        g = exported_global(p, imported_module(p, g->module, g->item), g->name);
    }
    return g;
}

static void resolve_imports(Program *p, Module *m) {
    VEC_EACH (g, m->globals) {
        if (g->item->kind == ITEM_IMPORT) imported_module(p, m, g->item);
        if (g->item->kind == ITEM_FROM) global_origin(p, g);
    }
}

Program *program_load(Algebra *algebra, const Source *source) {
    Program *p = NEW(algebra->c, Program);
    p->c = algebra->c;
    p->algebra = algebra;
    Module *main_file = add_module(p, source, source->name);
    main_file->real_path = real_path(p->c, source->name);
    // The list grows as it is walked.
    VEC_EACH (m, p->modules)
        if (!is_library(m)) resolve_imports(p, m);
    VEC_EACH (item, main_file->syntax->items) {
        if (item->kind == ITEM_FN) VEC_PUSH(p->c, p->functions, item);
        if (item->kind == ITEM_TEST) VEC_PUSH(p->c, p->tests, item);
    }
    return p;
}

typedef struct {
    Program *program, before;
    VEC(Global *) unknown; // Those that had no value.
} Loan;

static void end_loan(void *data) {
    Loan *loan = data;
    *loan->program = loan->before;
    VEC_EACH (g, loan->unknown) g->value = NULL;
}

void program_lend(Program *p, Algebra *algebra) {
    Compiler *c = algebra->c;
    Loan *loan = NEW(c, Loan);
    *loan = (Loan){.program = p, .before = *p};
    VEC_EACH (m, p->modules)
        VEC_EACH (g, m->globals)
            if (!g->value) VEC_PUSH(c, loan->unknown, g);
    compiler_defer(c, end_loan, loan);
    p->c = c;
    p->algebra = algebra;
    p->observes = false;
    p->modules.capacity = p->modules.count; // So that it moves before it grows.
    Map *maps[] = {&p->imports, &p->reported, &p->broadcasts_at_run_time, &p->signatures};
    for (int i = 0; i < COUNT_OF(maps); i++) *maps[i] = map_copy(c, maps[i]);
}

int program_function_count(const Program *program) { return program->functions.count; }
int program_test_count(const Program *program) { return program->tests.count; }

const char *program_test_name(const Program *program, int position) {
    return program->tests.items[position]->name.text;
}
