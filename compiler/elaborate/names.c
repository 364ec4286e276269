// Name lookup, from the inside out: the function's own names, its file's, the library's `core`, and
// last what the checker supplies.
#include "elaborate/call.h"

Binding *bind_name(Elab *e, Name name, const Val *value) {
    Binding *binding = NEW(e->c, Binding);
    *binding = (Binding){
        .name = name.text, .at = name.at, .value = value, .slot = -1, .outer = e->scope.bindings};
    e->scope.bindings = binding;
    observe(e, name.at, value);
    return binding;
}

void set_variable(Elab *e, int slot, const Val *value) {
    e->variables.items[slot] = without_constants(e, value);
}

void bind_variable(Elab *e, Name name, const Val *value) {
    int slot = e->variables.count;
    value = strengthen(e, value);
    bind_name(e, name, value)->slot = slot;
    VEC_PUSH(e->c, e->variables, value);
    set_variable(e, slot, value);
}

Binding *find_binding(const Elab *e, const char *name) {
    Binding *binding = e->scope.bindings;
    while (binding && !same_name(binding->name, name)) binding = binding->outer;
    return binding;
}

static const Val *binding_value(const Elab *e, const Binding *binding) {
    return binding->slot < 0 ? binding->value : e->variables.items[binding->slot];
}

Scope capture_scope(Elab *e) {
    // Only the bindings up to the outermost variable need copies.
    const Binding *last = NULL;
    for (const Binding *b = e->scope.bindings; b; b = b->outer)
        if (b->slot >= 0) last = b;
    Scope scope = e->scope;
    for (Binding **link = &scope.bindings; last; link = &(*link)->outer) {
        const Binding *original = *link;
        *link = compiler_copy(e->c, original, sizeof *original);
        (*link)->value = binding_value(e, original);
        (*link)->is_captured |= original->slot >= 0;
        (*link)->slot = -1;
        if (original == last) break;
    }
    return scope;
}

// A constant is computed once for each function that is compiled, outside all of its blocks.
static const Val *constant_value(Elab *e, Global *g) {
    const Val *value = map_get(&e->constants, g);
    static const Val being_computed;
    if (value == &being_computed) fail(e, "the constant `%s` depends on itself", g->name.text);
    if (value) return value;
    map_put(e->c, &e->constants, g, &being_computed);
    Builder builder = *e->b;
    Scope scope = e->scope;
    Kernel kernel = e->kernel;
    Frame *frame = e->frame;
    e->b->block = e->b->function->body;
    e->scope = (Scope){.module = g->module};
    e->kernel = (Kernel){.is_constant = true};
    e->frame = NULL;
    value = eval(e, g->item->body);
    map_put(e->c, &e->constants, g, value);
    *e->b = builder;
    e->scope = scope;
    e->kernel = kernel;
    e->frame = frame;
    return value;
}

static const Val *module_val(Elab *e, Module *module) {
    Val *v = val_new(e, VAL_MODULE);
    v->module = module;
    return v;
}

static const Val *struct_val(Elab *e, const Global *g) {
    StructType *layout = NEW(e->c, StructType);
    *layout = (StructType){.name = g->name.text, .item = g->item, .module = g->module};
    VEC_EACH (member, g->item->members) VEC_PUSH(e->c, layout->fields, member.name.text);
    Val *v = val_new(e, VAL_STRUCT_TYPE);
    v->layout = layout;
    return v;
}

const Val *global_value(Elab *e, Global *g) {
    if (g->value) return g->value;
    if (g->item->kind == ITEM_CONST) return constant_value(e, g);
    if (g->item->kind == ITEM_FROM) return global_value(e, global_origin(e->program, g));
    if (g->item->kind == ITEM_IMPORT) {
        g->value = module_val(e, imported_module(e->program, g->module, g->item));
    } else if (g->item->kind == ITEM_STRUCT) {
        g->value = struct_val(e, g);
    } else {
        Val *function = val_new(e, VAL_FUNCTION);
        function->item = g->item;
        function->scope.module = g->module;
        g->value = function;
    }
    return g->value;
}

static const Builtin *const builtin_tables[] = {core_builtins, device_builtins, gradient_builtins,
                                                io_builtins};

Words builtin_names(Compiler *c) {
    Words names = {0};
    for (int i = 0; i < COUNT_OF(builtin_tables); i++)
        for (const Builtin *b = builtin_tables[i]; b->name; b++) VEC_PUSH(c, names, b->name);
    for (int t = 0; t < ELEMENT_DTYPE_COUNT; t++) VEC_PUSH(c, names, dtype_name((DType)t));
    return names;
}

static const Val *find_in_table(Elab *e, const Builtin *table, const char *name) {
    while (table->name && !same_name(table->name, name)) table++;
    if (!table->name) return NULL;
    Val *v = val_new(e, VAL_BUILTIN);
    v->builtin = table;
    return v;
}

static const Val *find_builtin(Elab *e, const char *name) {
    for (int t = 0; t < ELEMENT_DTYPE_COUNT; t++)
        if (same_name(dtype_name((DType)t), name)) return val_dtype(e, (DType)t);
    const Val *found = NULL;
    for (int i = 0; !found && i < COUNT_OF(builtin_tables); i++)
        found = find_in_table(e, builtin_tables[i], name);
    return found;
}

static const Val *find_in_core(Elab *e, const char *name) {
    const Val *builtin = find_builtin(e, name);
    if (builtin) return builtin;
    Global *g = module_global(core_module(e->program), name);
    return g && (is_library(e->scope.module) || !is_hidden(g)) ? global_value(e, g) : NULL;
}

// `cpu` and `cuda` are devices, except where they are called. `prim` is the module without a file.
static const Val *find_special(Elab *e, const char *name) {
    if (same_name(name, "cpu")) return val_device(e, device_cpu(e));
    if (same_name(name, "cuda")) return val_current_gpu(e);
    if (same_name(name, "core")) return module_val(e, core_module(e->program));
    if (same_name(name, "prim") && is_library(e->scope.module)) return module_val(e, NULL);
    return NULL;
}

const Val *find_name(Elab *e, const char *name) {
    const Binding *binding = find_binding(e, name);
    if (binding) return binding_value(e, binding);
    Global *g = module_global(e->scope.module, name);
    if (g) return global_value(e, g);
    const Val *special = find_special(e, name);
    return special ? special : find_in_core(e, name);
}

const Val *find_function(Elab *e, const char *name) {
    for (const Binding *b = e->scope.bindings; b; b = b->outer)
        if (same_name(b->name, name) && b->value && is_callable(binding_value(e, b)))
            return binding_value(e, b);
    Global *g = module_global(e->scope.module, name);
    if (g && is_callable(global_value(e, g))) return global_value(e, g);
    const Val *found = find_in_core(e, name);
    return found && is_callable(found) ? found : NULL;
}

const Val *module_member(Elab *e, const Val *module, Name name) {
    if (!module->module) {
        const Val *primitive = find_in_table(e, primitives, name.text);
        if (!primitive) primitive = find_in_table(e, random_primitives, name.text);
        if (!primitive) primitive = find_in_table(e, gradient_primitives, name.text);
        if (!primitive) fail(e, "there is no primitive `%s`", name.text);
        return primitive;
    }
    if (module->module == e->program->core) {
        const Val *builtin = find_builtin(e, name.text);
        if (builtin) return builtin;
    }
    return global_value(e, exported_global(e->program, module->module, name));
}
