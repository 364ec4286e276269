// The memory plan. Which block owns a tensor is known at compile time, so nothing counts
// references: a tensor is freed right after its last use, or handed to the update, loop, branch or
// caller that needs memory of its own. Small tensors that are only read, or updated and then read,
// live on the stack, unless their final place is known.
#include "schedule/lower.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"
#include "schedule/gpu/gpu.h"

enum { LARGEST_ON_STACK = 16 << 10, STACK_BUDGET = 64 << 10 };

int64_t stack_room(const Lowering *l) { return STACK_BUDGET - l->e->stack_bytes; }

typedef struct {
    Compiler *c;
    Scope *scope;
    int *position;
} Visit;

static void note_use(void *data, Value *used) {
    Visit *visit = data;
    if (used->type.rank) map_put(visit->c, &visit->scope->last_uses, used, visit->position);
}

Scope scope_begin(Lowering *l, const Block *block, ValueList owned) {
    Scope scope = {.block = block, .position = -1};
    VEC_EACH (tensor, owned) VEC_PUSH(l->c, scope.owned, tensor);
    bool has_tensors = owned.count;
    VEC_EACH (instr, block->instrs)
        VEC_EACH (result, instr->results) has_tensors |= result->type.rank > 0;
    if (!has_tensors) return scope;
    int *positions = NEW_ARRAY(l->c, int, block->instrs.count + 1);
    for (int i = 0; i <= block->instrs.count; i++) {
        Visit visit = {l->c, &scope, &positions[i]};
        positions[i] = i;
        if (i < block->instrs.count)
            instr_visit_uses(block->instrs.items[i], note_use, &visit);
        else
            VEC_EACH (yield, block->yields) note_use(&visit, yield);
    }
    return scope;
}

static bool dies_here(const Scope *scope, const Value *tensor) {
    const int *last = map_get(&scope->last_uses, tensor);
    return !last || *last <= scope->position;
}

ValueList scope_hand_over(Lowering *l, Scope *scope) {
    ValueList dying = {0};
    int kept = 0;
    VEC_EACH (tensor, scope->owned) {
        if (dies_here(scope, tensor))
            VEC_PUSH(l->c, dying, tensor);
        else
            scope->owned.items[kept++] = tensor;
    }
    scope->owned.count = kept;
    return dying;
}

void lower_free(Lowering *l, Step *address) {
    emit_runtime(l->e, "td_rt_free", DT_I64, STEPS(l->worker, address));
}

static bool is_on_stack(Lowering *l, const Value *tensor) {
    return place_of(l, tensor)->address->kind == STEP_STACK;
}

void scope_free_dead(Lowering *l, Scope *scope) {
    VEC_EACH (address, scope->spare) lower_free(l, address);
    scope->spare.count = 0;
    ValueList dead = scope_hand_over(l, scope);
    VEC_EACH (tensor, dead) {
        if (l->gpu)
            gpu_scratch_free(l, tensor);
        else if (!is_on_stack(l, tensor))
            lower_free(l, place_of(l, tensor)->address);
    }
}

// -1 if it is too many to count.
Step *lower_bytes(Lowering *l, Type type) {
    Emitter *e = l->e;
    Step *bytes = emit_int(e, dtype_bytes(type.dtype)), *roughly = emit_cast(e, bytes, DT_F64);
    for (int axis = 0; axis < type.rank; axis++) {
        Step *size = lower_index(l, type.sizes[axis]);
        bytes = emit_binary(e, OP_MUL, bytes, size);
        roughly = emit_binary(e, OP_MUL, roughly, emit_cast(e, size, DT_F64));
    }
    return emit_select(e, emit_with(e, OP_LT, roughly, INT64_C(1) << 62), bytes, emit_int(e, -1));
}

Step *lower_allocation(Lowering *l, const Instr *at, Step *bytes) {
    Step *site = lower_site(l, at, "");
    return lower_runtime(l, "td_rt_alloc", DT_PTR, STEPS(l->worker, bytes, site));
}

// `gpu` is NULL for the CPU.
static Step *allocate_on(Lowering *l, const Instr *at, Step *bytes, Step *gpu) {
    return gpu ? lower_gpu_allocation(l, at, bytes, gpu) : lower_allocation(l, at, bytes);
}

static Step *allocate_for(Lowering *l, const Value *tensor, const Instr *at, Step *bytes,
                          Step *gpu) {
    Emitter *e = l->e;
    Step *offered = tensor ? map_get(&l->offered, tensor) : NULL;
    if (!offered) return allocate_on(l, at, bytes, gpu);
    Step *address = emit_var_from(e, offered, 1);
    Region is_missing = emit_if(e, emit_with(e, OP_EQ, emit_cast(e, offered, DT_I64), 0));
    emit_set(e, address, allocate_on(l, at, bytes, gpu));
    emit_end(e, is_missing);
    return emit_get(e, address);
}

void scope_adopt(Lowering *l, Scope *scope, const Value *tensor, Step *address) {
    *place_of(l, tensor) = place_of_new(l, address);
    VEC_PUSH(l->c, scope->owned, (Value *)tensor);
}

// Whether an update, a loop or a branch will want memory that it can own.
static bool is_passed_on(const Lowering *l, const Value *tensor) {
    const Use *use = uses_of(&l->uses, tensor);
    const Instr *owner = tensor->block->owner;
    if (use->consumer) return true;
    VEC_EACH (yield, tensor->block->yields)
        if (yield == tensor && owner->kind != IR_NEST) return true;
    return false;
}

static void allocate_in_gpu_kernel(Lowering *l, Scope *scope, const Value *tensor) {
    if (is_passed_on(l, tensor))
        scope_adopt(l, scope, tensor, gpu_scratch_take(l, tensor->type));
    else if (!gpu_keep_in_registers(l, tensor))
        *place_of(l, tensor) = (Place){.address = gpu_scratch(l, tensor->type)};
}

// The most bytes that it can take if that is little, as for a tile that an edge may cut; or else
// -1.
static int64_t small_room(Lowering *l, const Value *tensor) {
    const Instr *kernel = tensor->def ? outermost_nest(tensor->def) : NULL;
    int64_t bytes = dtype_bytes(tensor->type.dtype);
    for (int axis = 0; axis < tensor->type.rank; axis++) {
        const Index *most = tensor->type.sizes[axis];
        if (kernel) most = index_upper_bound(l->algebra, most, kernel);
        if (most) most = index_ceiling(l->algebra, most);
        if (!most || most->constant < 0 || most->constant > LARGEST_ON_STACK) return -1;
        bytes *= most->constant;
        if (bytes > LARGEST_ON_STACK) return -1;
    }
    return bytes;
}

static Step *allocate_for_lanes(Lowering *l, const Value *tensor, const Instr *at) {
    return lower_allocation(l, at,
                            emit_with(l->e, OP_MUL, lower_bytes(l, tensor->type), l->lanes.count));
}

static bool is_only_read(const Lowering *l, const Value *tensor) {
    const Use *use = uses_of(&l->uses, tensor);
    return use->count == use->reads.count;
}

// Whether its memory is sure to die in its block: only updates there take it over, and the last
// one's result is only read.
static bool is_updated_and_read(const Lowering *l, const Value *tensor) {
    const Use *use = uses_of(&l->uses, tensor);
    const Instr *update = use->consumer;
    if (!update || update->kind != IR_UPDATE || update->parent != tensor->block ||
        use->count != use->reads.count + 1)
        return false;
    const Value *updated = update->results.items[0];
    return is_only_read(l, updated) || is_updated_and_read(l, updated);
}

void scope_allocate(Lowering *l, Scope *scope, const Value *tensor) {
    if (l->gpu) {
        allocate_in_gpu_kernel(l, scope, tensor);
        return;
    }
    Step *gpu = value_on_gpu(tensor) ? lower_gpu_of(l, tensor->def) : NULL;
    Step *bytes = lower_bytes(l, tensor->type);
    int64_t room = small_room(l, tensor);
    bool suits_stack = !gpu && room >= 0 && stack_room(l) >= room && !map_get(&l->offered, tensor);
    if (l->lanes.plan && l->lanes.plan->updates_scratch &&
        (is_passed_on(l, tensor) || lane_scratch_elements(l->algebra, tensor->type) < 0)) {
        scope_adopt(l, scope, tensor, allocate_for_lanes(l, tensor, tensor->def));
    } else if (l->lanes.plan) {
        int lanes = l->lanes.count;
        room = lane_scratch_elements(l->algebra, tensor->type) * dtype_bytes(tensor->type.dtype);
        *place_of(l, tensor) = (Place){.address = emit_stack(l->e, room * lanes), .lanes = lanes};
    } else if (suits_stack && is_only_read(l, tensor)) {
        *place_of(l, tensor) = (Place){.address = emit_stack(l->e, room)};
    } else if (suits_stack && !in_host(l) && is_updated_and_read(l, tensor)) {
        scope_adopt(l, scope, tensor, emit_stack(l->e, room));
    } else {
        scope_adopt(l, scope, tensor, allocate_for(l, tensor, tensor->def, bytes, gpu));
    }
}

static bool disown(Scope *scope, const Value *tensor) {
    for (int i = 0; i < scope->owned.count; i++) {
        if (scope->owned.items[i] != tensor || !dies_here(scope, tensor)) continue;
        scope->owned.items[i] = scope->owned.items[--scope->owned.count];
        return true;
    }
    return false;
}

bool scope_may_give_up(const Scope *scope, const Value *tensor) {
    VEC_EACH (owned, scope->owned)
        if (owned == tensor) return dies_here(scope, tensor);
    return false;
}

bool scope_give_up(Lowering *l, Scope *scope, const Value *tensor) {
    return !is_on_stack(l, tensor) && disown(scope, tensor);
}

// What lies on the stack must not outlive its block, as a result that is passed on might.
void scope_reshape(Lowering *l, Scope *scope, const Value *source, const Value *result) {
    if (is_on_stack(l, source) && is_only_read(l, source) && is_only_read(l, result))
        *place_of(l, result) = (Place){.address = place_of(l, source)->address};
    else
        scope_adopt(l, scope, result, scope_take(l, scope, source, !is_on_stack(l, source)));
}

// Of the tensors on the stack, only those that an update will take are owned.
Step *scope_take(Lowering *l, Scope *scope, const Value *tensor, bool may_reuse) {
    if (may_reuse && disown(scope, tensor)) return place_of(l, tensor)->address;
    bool at_yields = scope->position == scope->block->instrs.count;
    const Instr *at = at_yields ? tensor->def : scope->block->instrs.items[scope->position];
    if (scratch_lanes(l) > 1) {
        Place copy = place_of_new(l, allocate_for_lanes(l, tensor, at));
        place_copy_in_lanes(l, tensor, &copy);
        return copy.address;
    }
    bool has_successor = !at_yields && at->results.count == 1 && at->kind != IR_LOOP;
    Step *gpu = !l->gpu && value_on_gpu(tensor) ? lower_gpu_holding(l, tensor) : NULL;
    Step *copy = l->gpu ? gpu_scratch_take(l, tensor->type)
                        : allocate_for(l, has_successor ? at->results.items[0] : NULL, at,
                                       lower_bytes(l, tensor->type), gpu);
    lower_copy(l, tensor, copy);
    return copy;
}
