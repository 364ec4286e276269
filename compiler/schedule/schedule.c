// Lowers a function to a host routine and its kernels.
#include "schedule/lower.h"

#include "base/text.h"
#include "schedule/gpu/gpu.h"

#include <string.h>

typedef struct {
    const char *text;
    Routine *routine;
} Listed;

static bool has_text(const void *item, const void *text) {
    return !strcmp(((const Listed *)item)->text, text);
}

Routine *module_add(Lowering *l, Routine *routine, const char *name) {
    const char *text = routine_text(l->c, routine);
    uint64_t hash = hash_bytes(text, strlen(text));
    Listed *listed = map_find(&l->routines, hash, has_text, text);
    if (listed) return listed->routine;
    RoutineList *list =
        routine->kind == ROUTINE_GPU_KERNEL ? &l->module->gpu_kernels : &l->module->routines;
    routine->name = string_format(l->c, "%s%d", name, list->count);
    VEC_PUSH(l->c, *list, routine);
    map_add(l->c, &l->routines, hash,
            compiler_copy(l->c, &(Listed){text, routine}, sizeof(Listed)));
    return routine;
}

static void take_arguments(Lowering *l, Step *arguments) {
    ValueList params = l->function->body->params;
    for (int i = 0; i < params.count; i++) {
        const Value *param = params.items[i];
        if (param->type.rank)
            place_of(l, param)->address = emit_load_slot(l->e, arguments, i, DT_PTR);
        else
            *scalar_of(l, param) = emit_load_slot(l->e, arguments, i, param->type.dtype);
    }
}

static void note_offered_memory(Lowering *l, Step *results) {
    int slot = 0;
    VEC_EACH (result, l->function->body->yields) {
        if (result->type.rank && !map_get(&l->offered, result))
            offer_memory(l, result, emit_load_slot(l->e, results, slot, DT_PTR));
        slot += 1 + result->type.rank;
    }
}

static void give_results(Lowering *l, Step *results, StepList values) {
    int slot = 0;
    for (int i = 0; i < values.count; i++) {
        Type type = l->function->body->yields.items[i]->type;
        emit_store_slot(l->e, results, slot++, values.items[i]);
        for (int axis = 0; axis < type.rank; axis++)
            emit_store_slot(l->e, results, slot++, lower_index(l, type.sizes[axis]));
    }
}

static void lower_function(Lowering *l, const Function *f, Step *arguments, Step *results) {
    l->function = f;
    l->uses = uses_find(f);
    l->gpu_may_fail = gpu_kernels_may_fail(f);
    l->scalars = VALUE_TABLE(f, Step *);
    l->places = VALUE_TABLE(f, Place);
    take_arguments(l, arguments);
    note_offered_memory(l, results);
    ValueList writable = {0};
    VEC_EACH (param, f->writable)
        if (param->type.rank) VEC_PUSH(l->c, writable, param);
    Scope scope = lower_block(l, f->body, writable);
    give_results(l, results, lower_yields(l, &scope));
}

static Step *suits_batch(Emitter *e, const Function *version, Step *arguments) {
    Step *all = NULL;
    for (int i = 0; i < version->body->params.count; i++) {
        if (!version->is_batch[i]) continue;
        Step *size = emit_load_slot(e, arguments, i, DT_I64);
        all = emit_both(e, all, emit_with(e, OP_NE, size, 0));
        all = emit_both(e, all, emit_with(e, OP_LE, size, version->most_rows));
    }
    return all;
}

static void lower_versions(Lowering *l, const Function *f, Step *arguments, Step *results) {
    Region branch = {NULL, l->e->body};
    if (f->for_fewer) {
        branch = emit_if(l->e, suits_batch(l->e, f->for_fewer, arguments));
        lower_versions(l, f->for_fewer, arguments, results);
        emit_else(l->e, branch);
    }
    lower_function(l, f, arguments, results);
    emit_end(l->e, branch);
}

KernelModule *schedule(const Function *f, const Machine *machine) {
    Compiler *c = f->algebra->c;
    Emitter host = emit_begin(c, ROUTINE_HOST);
    Lowering l = {.c = c,
                  .algebra = f->algebra,
                  .planner = {.algebra = f->algebra, .machine = machine},
                  .module = NEW(c, KernelModule),
                  .host = &host,
                  .e = &host,
                  .worker = emit_param(&host, DT_PTR)};
    Step *arguments = emit_param(&host, DT_PTR), *results = emit_param(&host, DT_PTR);
    lower_versions(&l, f, arguments, results);
    host.routine->name = "host";
    l.module->host = host.routine;
    return l.module;
}
