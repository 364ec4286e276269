// The primitives that stdlib/core/random.td is written on. stdlib/dist.td has `call` too.
//
// A generator is a run-time handle. The checker also remembers its algorithm, and the device of one
// of PyTorch's, for as long as it can tell them, so that most draws compile for one algorithm only.
#include "runtime/random/generator.h"
#include "elaborate/call.h"

static Val *val_generator(Elab *e, Value *handle, Algorithm algorithm) {
    Val *v = val_new(e, VAL_GENERATOR);
    v->ir = handle;
    v->algorithm = algorithm;
    return v;
}

Val *any_generator(Elab *e, Value *handle) { return val_generator(e, handle, ALGORITHM_UNKNOWN); }

const Val *generator_placeholder(Elab *e, const Val *generator) {
    return val_holding(e, generator, ir_int(e->b, DT_U64, CPU_GENERATOR));
}

bool is_generator_type(const Val *v) {
    return v->kind == VAL_FUNCTION && is_library(v->scope.module) &&
           same_name(v->item->name.text, "Generator");
}

static const Val *prim_device(Elab *e, ValList arguments) {
    const Val *device = arguments.items[0], *generator = arguments.items[1];
    DeviceVar *own = generator->kind == VAL_GENERATOR ? generator->device : NULL;
    if (!is_given(device)) return val_device(e, own ? own : device_open(e));
    device = as_device(e, device);
    if (own) device_require_generator(e, own, device->device);
    return device;
}

static const Val *prim_default_generator(Elab *e, ValList arguments) {
    const Val *device = as_device(e, arguments.items[0]);
    Value *handle = ir_int(e->b, DT_U64, CPU_GENERATOR);
    if (device_observe(e, device->device).kind == DEVICE_CUDA) {
        Value *index = ir_cast(e->b, gpu_index(e, device), DT_U64);
        handle = ir_binary(e->b, OP_ADD, index, ir_int(e->b, DT_U64, FIRST_GPU_GENERATOR));
    }
    Val *generator = val_generator(e, handle, ALGORITHM_TORCH);
    generator->device = device->device;
    return generator;
}

static void begin_effect(Elab *e, const char *name, DeviceVar *device) {
    bool is_dist = same_name(name, "td_rt_world") || same_name(name, "td_rt_collective");
    check_may_have_effects(e, is_dist ? "use `dist`" : "use random generators");
    device_run_on(e, device);
}

// The runtime frees the last generator that was made here, unless an enclosing loop carries it.
static const Val *prim_new_generator(Elab *e, ValList arguments) {
    const Val *seed = arguments.items[0], *model = arguments.items[1];
    bool is_philox = constant_bool(e, arguments.items[2], "the algorithm");
    begin_effect(e, "td_rt_new_generator", NULL);
    ValueList carried = {0};
    VEC_EACH (handle, e->carried_generators)
        if (block_contains(handle->block, e->b->block)) VEC_PUSH(e->c, carried, handle);
    Value *origin = ir_int(e->b, DT_I64, e->generator_origins++);
    ValueList operands = VALUES(e->c, origin, seed->ir, model->ir, ir_bool(e->b, is_philox),
                                ir_int(e->b, DT_I64, carried.count));
    VEC_EACH (handle, carried) VEC_PUSH(e->c, operands, handle);
    Type type = ir_scalar_type(DT_U64);
    Value *handle = ir_call(e->b, "td_rt_new_generator", operands, &type, 1).items[0];
    Val *generator = val_generator(e, handle, is_philox ? ALGORITHM_PHILOX : ALGORITHM_TORCH);
    if (!is_philox) generator->device = model->device;
    return generator;
}

static const Val *prim_known_philox(Elab *e, ValList arguments) {
    Algorithm algorithm = arguments.items[0]->algorithm;
    return algorithm == ALGORITHM_UNKNOWN ? &none_val : val_bool(e, algorithm == ALGORITHM_PHILOX);
}

// A last operand that only tells a call which GPU it runs on.
static Value *empty_tensor_on(Elab *e, const Val *device) {
    Grid grid = ir_begin_grid(e->b, 1, (const Index *[]){index_const(e->algebra, 0)});
    Value *empty = ir_end_grid(e->b, &grid, ir_bool(e->b, false), COMBINE_STACK);
    return ir_transfer(e->b, empty, gpu_index(e, device));
}

static Value *as_operand(Elab *e, const Val *v, const Val *device) {
    if (v->kind == VAL_DTYPE) return ir_int(e->b, DT_I64, v->dtype);
    if (v->kind == VAL_GENERATOR || v->kind == VAL_STRING) return v->ir;
    v = as_tensor(e, v);
    if (rank_of(v)) device_require(e, v, device->device, "the operation");
    return v->ir;
}

static const Val *prim_call(Elab *e, ValList arguments) {
    enum { NAME, DEVICE, RESULTS, OPERANDS };
    const char *name = words(e, "td_rt_%s", constant_text(e, arguments.items[NAME], "a call"));
    const Val *named = as_device(e, arguments.items[DEVICE]);
    DeviceVar *device = named->device;
    ValueList operands = {0};
    for (int i = OPERANDS; i < arguments.count; i++) {
        ValList leaves = tree_leaves(e, arguments.items[i]);
        VEC_EACH (leaf, leaves) VEC_PUSH(e->c, operands, as_operand(e, leaf, named));
    }
    VEC(Type) types = {0};
    VEC_EACH (wanted, arguments.items[RESULTS]->items) {
        Shape shape = as_shape(e, wanted->items.items[1]);
        VEC_PUSH(e->c, types,
                 ir_type(e->c, as_dtype(e, wanted->items.items[0]), shape.rank, shape.sizes));
    }
    begin_effect(e, name, device);
    Placement where = device_observe(e, device);
    if (where.kind == DEVICE_CUDA && where.gpu == GPU_OF_OPERANDS)
        VEC_PUSH(e->c, operands, empty_tensor_on(e, named));
    ValueList results = ir_call(e->b, name, operands, types.items, types.count);
    ValList values = {0};
    VEC_EACH (result, results)
        VEC_PUSH(e->c, values, val_tensor(e, result, result->type.rank ? device : NULL));
    return val_tree(e, VAL_TUPLE, NULL, values);
}

static const Val *prim_philox(Elab *e, ValList arguments) {
    const Index *position = as_index(e, arguments.items[2], "a position");
    device_run_on(e, NULL);
    return val_tensor(e, ir_philox(e->b, arguments.items[0]->ir, arguments.items[1]->ir, position),
                      NULL);
}

static const Val *prim_rounded(Elab *e, ValList arguments) {
    (void)e;
    Instr *product = value_op(arguments.items[0]->ir, OP_MUL);
    if (product) product->flag = true;
    return arguments.items[0];
}

const Builtin random_primitives[] = {
    PRIMITIVE(device, 2, false),        PRIMITIVE(default_generator, 1, false),
    PRIMITIVE(new_generator, 3, false), PRIMITIVE(known_philox, 1, false),
    PRIMITIVE(call, 3, true),           PRIMITIVE(philox, 3, false),
    PRIMITIVE(rounded, 1, false),       {0},
};
