// Where the checker starts: an entry, a test, or the check of a whole program. Each makes one IR
// function. A function is checked alone by compiling it as an entry for its own declared outline.
#include "elaborate/call.h"
#include "elaborate/type.h"

enum { MAX_ATTEMPTS = 8 };

static Elab *begin(Program *p, Module *module, Name name, DeviceKind default_device) {
    Elab *e = NEW(p->c, Elab);
    *e = (Elab){.c = p->c, .algebra = p->algebra, .program = p, .b = NEW(p->c, Builder)};
    *e->b = ir_new_function(p->algebra, name.text);
    e->b->at = name.at;
    e->scope.module = module;
    e->devices.fallback = default_device;
    return e;
}

static const Val *function_val(Elab *e, const Item *item) {
    Val *function = val_new(e, VAL_FUNCTION);
    function->item = item;
    function->scope = e->scope;
    return function;
}

// A GPU's index is a parameter, so that the same code serves every GPU.
static DeviceVar *host_device(Elab *e, const Tree *leaf, const char *path) {
    if (e->is_checking) return device_open(e);
    if (leaf->device == DEVICE_CPU) return device_cpu(e);
    int position = e->b->function->body->params.count;
    Value *index = ir_param(e->b, ir_scalar_type(DT_I64), words(e, "%s.gpu", path));
    if (leaf->kind == TREE_TENSOR) index->low = index_const(e->algebra, 0);
    return device_known(e, (Placement){DEVICE_CUDA, GPU_OF_PARAMETER, position});
}

static const Val *host_tensor(Elab *e, Tree *leaf, const char *path, const Parameter *parameter) {
    if (leaf->any_device && leaf->rank && !e->is_checking) leaf->device = e->devices.fallback;
    bool on_gpu = leaf->device == DEVICE_CUDA && !e->is_checking;
    Shape shape = {0};
    for (int axis = 0; axis < leaf->rank || (on_gpu && !axis); axis++) {
        Value *size = ir_size_param(e->b, words(e, "%s.shape[%d]", path, axis));
        shape_push(e, &shape,
                   leaf->rank ? index_var(e->algebra, size) : index_const(e->algebra, 1));
    }
    Value *value = ir_param(e->b, ir_type(e->c, leaf->dtype, shape.rank, shape.sizes), path);
    if (leaf->is_number) return val_weak(e, value);
    if (parameter && parameter->is_inout && leaf->rank)
        VEC_PUSH(e->c, e->b->function->writable, value);
    DeviceVar *device = host_device(e, leaf, path);
    device_run_on(e, device);
    value->placement = shape.rank ? e->b->placement : NULL;
    if (!leaf->rank) value = ir_read(e->b, value, (const Index *[]){index_const(e->algebra, 0)});
    return val_tensor(e, value, device);
}

static const Val *host_leaf(Elab *e, Tree *leaf, const char *path, void *parameter) {
    if (leaf->kind == TREE_DTYPE) return val_dtype(e, leaf->dtype);
    leaf->position = e->b->function->body->params.count;
    if (leaf->kind == TREE_DEVICE) return val_device(e, host_device(e, leaf, path));
    if (leaf->kind == TREE_STRING)
        return val_string(e, ir_param(e->b, ir_scalar_type(DT_STR), path));
    if (leaf->kind == TREE_GENERATOR)
        return any_generator(e, ir_param(e->b, ir_scalar_type(DT_U64), path));
    if (leaf->kind != TREE_TENSOR || leaf->rank < 0) fail(e, "`%s` has no value", path);
    return host_tensor(e, leaf, path, parameter);
}

// A variable that holds a scalar may come to hold one of another device, but the host's stays put.
static const Val *on_same_devices(Elab *e, const Val *last, const Val *first) {
    ValList leaves = tree_leaves(e, last), firsts = tree_leaves(e, first);
    for (int i = 0; i < leaves.count && i < firsts.count; i++) {
        const Val *leaf = leaves.items[i];
        if (!is_scalar(leaf)) continue;
        Val *kept = val_copy(e, leaf);
        kept->device = firsts.items[i]->device;
        leaves.items[i] = kept;
    }
    return tree_with_leaves(e, last, leaves);
}

// `given` is NULL to check the function alone. On return `arguments` holds the last values.
static const Val *call_as_entry(Elab *e, const Item *item, Tree *const *given,
                                const Val **arguments) {
    const Val *function = function_val(e, item);
    const Signature *signature = signature_of(e, function);
    Span *written_at = NEW_ARRAY(e->c, Span, item->members.count + 1);
    for (int i = 0; i < item->members.count; i++) {
        Parameter parameter = signature->parameters.items[i];
        Tree *tree = e->is_checking ? parameter.declared : given[i];
        const char *name = parameter.declared->field;
        e->b->at = written_at[i] = parameter.at;
        if (!tree && !parameter.has_default)
            fail(e, "`%s` needs a value for `%s`", signature->name, name);
        arguments[i] =
            tree ? value_of_outline(e, tree, parameter.declared, name, host_leaf, &parameter)
                 : NULL;
    }
    e->b->at = item->name.at;
    size_t bytes = sizeof(const Val *) * (size_t)(item->members.count + 1);
    const Val **firsts = compiler_copy(e->c, arguments, bytes);
    const Val *result = strengthen(e, call_function(e, function, arguments, written_at, FIT_HOST));
    for (int i = 0; i < item->members.count; i++)
        if (item->members.items[i].is_inout && firsts[i])
            arguments[i] = on_same_devices(e, arguments[i], firsts[i]);
    return result;
}

static Value *as_gpu_result(Elab *e, const Val *tensor) {
    Value *value = tensor->ir;
    device_run_on(e, tensor->device);
    if (!rank_of(tensor)) {
        Grid grid = ir_begin_grid(e->b, 1, (const Index *[]){index_const(e->algebra, 1)});
        value = ir_end_grid(e->b, &grid, value, COMBINE_STACK);
    }
    return moved_to_chosen_gpu(e, value, val_device(e, tensor->device));
}

static void hand_over_gpu_leaves(Elab *e, Tree *tree, const Val *v, ValueList *results) {
    for (int i = 0; i < tree->children.count; i++)
        hand_over_gpu_leaves(e, tree->children.items[i], v->items.items[i], results);
    if (tree->device != DEVICE_CUDA) return;
    if (v->kind == VAL_TENSOR) results->items[tree->position] = as_gpu_result(e, v);
    if (v->kind != VAL_DEVICE) return;
    tree->position = results->count;
    VEC_PUSH(e->c, *results, gpu_index(e, v));
}

static Tree *result_outline(Elab *e, const Val *v, ValueList *results) {
    Tree *tree = outline_of_value(e, v, results);
    hand_over_gpu_leaves(e, tree, v, results);
    return tree;
}

// In the order in which host_tensor listed them as writable.
static void note_last_values(Elab *e, const Tree *given, const Tree *last) {
    for (int i = 0; i < given->children.count; i++)
        note_last_values(e, given->children.items[i], last->children.items[i]);
    if (given->kind == TREE_TENSOR && given->rank)
        VEC_PUSH(e->c, e->b->function->last_values, last->position);
}

static Entry finish_entry(Elab *e, const Item *item, Tree *const *given, const Val *result,
                          const Val **last_values) {
    ValueList results = {0};
    e->b->at = item->name.at;
    Entry entry = {e->b->function, result_outline(e, result, &results),
                   NEW_ARRAY(e->c, Tree *, item->members.count + 1)};
    for (int i = 0; i < item->members.count; i++) {
        if (!item->members.items[i].is_inout) continue;
        entry.final_values[i] = result_outline(e, last_values[i], &results);
        if (given[i]) note_last_values(e, given[i], entry.final_values[i]);
    }
    ir_return(e->b, results);
    add_entry_checks(e);
    return entry;
}

typedef struct {
    Program *program;
    Module *module;
    const Item *item;
    DeviceKind default_device;
    bool is_checking;
} Job;

static Elab *begin_job(const Job *job) {
    Elab *e = begin(job->program, job->module, job->item->name, job->default_device);
    e->is_checking = job->is_checking;
    return e;
}

// Starts again whenever the program looked at a device that a later statement decided otherwise.
static Entry compile_function(const Job *job, Tree *const *given) {
    Placements guesses = {0};
    for (int attempt = 1, observed = job->program->observations.count;; attempt++) {
        job->program->observations.count = observed;
        Elab *e = begin_job(job);
        e->devices.guesses = guesses;
        const Val **arguments = NEW_ARRAY(e->c, const Val *, job->item->members.count + 1);
        const Val *result = call_as_entry(e, job->item, given, arguments);
        if (e->is_checking && e->left_a_broadcast)
            map_put(e->c, &e->program->broadcasts_at_run_time, job->item, job->item);
        if (devices_settle(e))
            return e->is_checking ? (Entry){0}
                                  : finish_entry(e, job->item, given, result, arguments);
        e->b->at = job->item->name.at;
        if (attempt == MAX_ATTEMPTS)
            fail(e, "the devices here depend on a test of themselves\ngive the tested tensor a "
                    "`device=`");
        guesses = e->devices.guesses;
    }
}

Entry elaborate_entry(Program *program, const Signature *function, Tree *const *arguments,
                      DeviceKind default_device) {
    Job job = {program, program->modules.items[0], function->item, default_device, false};
    return compile_function(&job, arguments);
}

Entry elaborate_test(Program *program, int position, DeviceKind default_device) {
    Job job = {program, program->modules.items[0], program->tests.items[position], default_device,
               false};
    return compile_function(&job, NULL);
}

static const Signature *item_signature(Program *program, const Item *item) {
    const Signature *known = map_get(&program->signatures, item);
    if (known) return known;
    Elab *e = begin(program, program->modules.items[0], item->name, DEVICE_CPU);
    return signature_of(e, function_val(e, item));
}

const Signature *program_function(Program *program, int position) {
    return item_signature(program, program->functions.items[position]);
}

const Signature *program_default(Program *program, const Signature *function, int position) {
    Compiler *c = program->c;
    Item *item = compiler_copy(c, function->item, sizeof *item);
    item->members.items =
        compiler_copy(c, item->members.items, item->members.count * sizeof(Member));
    for (int i = 0; i < item->members.count; i++) {
        Member *member = &item->members.items[i];
        member->is_inout = false;
        if (i <= position || !member->default_value) continue;
        member->type = NULL;
        member->default_value = NEW(c, Expr);
        *member->default_value = (Expr){.kind = EXPR_NONE, .at = member->at};
    }
    item->result = NULL;
    item->body = NEW(c, Expr);
    *item->body = (Expr){.kind = EXPR_NAME, .at = item->members.items[position].at};
    item->body->name = item->members.items[position].name;
    return item_signature(program, item);
}

static void check_struct(Elab *e, const Item *item) {
    Expr name = {.kind = EXPR_NAME, .at = item->name.at};
    name.name = item->name;
    Tree *outline = outline_of_type(e, &name);
    if (outline_is_complete(outline))
        construct(e, value_of_outline(e, outline, outline, item->name.text, host_leaf, NULL));
}

static void check_function(Elab *e, const Job *job) {
    const Val *function = function_val(e, job->item);
    signature_of(e, function); // This checks the written types, even of a generic function.
    if (stands_alone(e, function)) compile_function(job, NULL);
}

static void check_item(void *data) {
    const Job *job = data;
    const Item *item = job->item;
    Elab *e = begin_job(job);
    if (item->kind == ITEM_CONST)
        global_value(e, module_global(job->module, item->name.text));
    else if (item->kind == ITEM_STRUCT)
        check_struct(e, item);
    else
        check_function(e, job);
}

void program_check(Program *program, DeviceKind default_device) {
    bool is_sound = true;
    program->reported = (Map){0};
    VEC_EACH (module, program->modules) {
        if (is_library(module)) continue;
        VEC_EACH (item, module->syntax->items) {
            Job job = {program, module, item, default_device, true};
            if (item->kind != ITEM_IMPORT && item->kind != ITEM_FROM)
                is_sound &= compiler_try(program->c, check_item, &job);
        }
    }
    if (!is_sound) compiler_unwind(program->c);
}
