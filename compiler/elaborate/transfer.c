// Device values, and the functions that move or convert a tensor or a whole tree.
#include "elaborate/call.h"
#include "runtime/device.h"

const Val *as_device(Elab *e, const Val *v) {
    if (v->kind == VAL_DEVICE) return v;
    if (v->kind != VAL_STRING)
        fail(e, "expected a device such as `cpu` or `cuda:0`, but this is %v", v);
    Device parsed;
    const char *refusal = td_device_parse(constant_text(e, v, "a device's name"), &parsed);
    if (refusal) fail(e, "`%s` is not a device: %s", v->text, refusal);
    if (parsed.type == TD_DEVICE_CPU) return val_device(e, device_cpu(e));
    if (parsed.index != TD_CURRENT_GPU) return gpu_numbered(e, val_int(e, parsed.index));
    return val_current_gpu(e);
}

const Val *place_on(Elab *e, const Val *x, const Val *device) {
    if (!is_given(device)) return x;
    Val *placed = val_copy(e, as_strong_tensor(e, x));
    device = as_device(e, device);
    device_require(e, placed, device->device, "the new tensor");
    placed->device = device->device;
    if (rank_of(placed) && !e->kernel.device)
        placed->ir = moved_to_chosen_gpu(e, placed->ir, device);
    return placed;
}

static const Val *move_leaf(Elab *e, const Val *leaf, void *data) {
    const Val *device = data;
    if (leaf->kind != VAL_TENSOR || leaf->is_weak) return leaf;
    Placement to = device_observe(e, device->device), from = {0};
    if (leaf->device) from = device_observe(e, leaf->device);
    Val *moved = val_holding(e, leaf, leaf->ir);
    moved->device = device->device;
    // A loop may choose another GPU at each step.
    bool may_differ = to.gpu == GPU_OF_OPERANDS && !e->kernel.device;
    if (placements_equal(&from, &to) && !may_differ) return moved;
    if (e->kernel.device) fail(e, "index notation cannot move a tensor\nmove it beforehand");
    Value *index = to.kind == DEVICE_CUDA ? gpu_index(e, device) : NULL;
    device_run_on(e, device->device);
    moved->ir = ir_transfer(e->b, leaf->ir, index);
    return moved;
}

// Numbers by themselves stand for a tensor, and so does a list of them.
static const Val *as_movable(Elab *e, const Val *x) {
    if (!is_numeric(x) || !element_of(e, x).is_weak) return x;
    return as_strong_tensor(e, x);
}

const Val *move_tree(Elab *e, const Val *tree, const Val *device) {
    return tree_map(e, as_movable(e, tree), move_leaf, val_copy(e, as_device(e, device)));
}

static const Val *convert_float_leaf(Elab *e, const Val *leaf, void *data) {
    bool converts = leaf->kind == VAL_TENSOR && !leaf->is_weak && dtype_is_float(dtype_of(leaf));
    return converts ? convert(e, leaf, *(const DType *)data) : leaf;
}

static const Val *convert_tree(Elab *e, const Val *tree, DType dtype) {
    bool is_one_tensor =
        tree->kind == VAL_TENSOR || (is_numeric(tree) && element_of(e, tree).is_weak);
    return is_one_tensor ? convert_explicitly(e, tree, dtype)
                         : tree_map(e, tree, convert_float_leaf, &dtype);
}

static const Val *builtin_to(Elab *e, ValList arguments) {
    const Val *x = arguments.items[0], *device = arguments.items[1], *dtype = arguments.items[2];
    if (!device && !dtype) fail(e, "`to` needs a device or an element type");
    if (device && device->kind == VAL_DTYPE && !dtype) return convert_tree(e, x, device->dtype);
    if (is_given(dtype)) x = convert_tree(e, x, as_dtype(e, dtype));
    return is_given(device) ? move_tree(e, x, device) : x;
}

static const Val *builtin_cpu(Elab *e, ValList arguments) {
    return move_tree(e, arguments.items[0], val_device(e, device_cpu(e)));
}

static const Val *builtin_cuda(Elab *e, ValList arguments) {
    const Val *index = arguments.items[1];
    const Val *gpu = is_given(index) ? gpu_numbered(e, index) : val_current_gpu(e);
    return move_tree(e, arguments.items[0], gpu);
}

static const Val *builtin_device(Elab *e, ValList arguments) {
    const Val *device = as_device(e, arguments.items[0]), *index = arguments.items[1];
    if (!is_given(index)) return device;
    Placement where = device_observe(e, device->device);
    if (where.gpu != GPU_CURRENT) fail(e, "%n has an index already", device);
    return where.kind == DEVICE_CUDA ? gpu_numbered(e, index) : device;
}

// Scalars and the scratch of index notation have no memory of their own to lock.
static const Val *pin_leaf(Elab *e, const Val *leaf, void *data) {
    if (leaf->kind != VAL_TENSOR) return leaf;
    device_require(e, leaf, data, "page-locked memory");
    if (!rank_of(leaf) || e->kernel.device) return leaf;
    device_run_on(e, data);
    return val_holding(e, leaf, ir_pin(e->b, leaf->ir));
}

const Val *pin_memory(Elab *e, const Val *tree) {
    return tree_map(e, as_movable(e, tree), pin_leaf, device_cpu(e));
}

static const Val *builtin_pin_memory(Elab *e, ValList arguments) {
    return pin_memory(e, arguments.items[0]);
}

const Builtin device_builtins[] = {
    {"to", builtin_to, 1, {"x", "device", "dtype"}, false},
    {"cpu", builtin_cpu, 1, {"x"}, false},
    {"cuda", builtin_cuda, 1, {"x", "index"}, false},
    {"device", builtin_device, 1, {"name", "index"}, false},
    {"pin_memory", builtin_pin_memory, 1, {"x"}, false},
    {0},
};
