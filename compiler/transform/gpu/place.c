// The last pass decides what the host does and what GPUs do, and makes every transfer explicit.
// ir/verify_placement.c has the rules that hold afterwards.
#include "transform/gpu/placer.h"
#include "transform/passes.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"

enum { MOST_RECOMPUTED = 32 };

static void note_index(Placer *p, const Index *x) {
    for (int i = 0; i < x->value_count; i++) held_of(p, x->values[i])->is_index = true;
}

static void note_sizes(Placer *p, ValueList values) {
    VEC_EACH (value, values)
        for (int axis = 0; axis < value->type.rank; axis++) note_index(p, value->type.sizes[axis]);
}

static void note_indices(Placer *p, const Block *block) {
    note_sizes(p, block->params);
    VEC_EACH (instr, block->instrs) {
        VEC_EACH (index, instr->indices) note_index(p, index);
        note_sizes(p, instr->results);
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            note_indices(p, instr->blocks[side]);
    }
}

// What an instruction takes from outside itself.
typedef struct {
    const Placement *gpu; // Of the first value that lies on one.
    bool has_cpu_tensor;  // One that is not a constant.
    bool is_overwritten;  // One of the tensors is, later.
    int cost;
} Inputs;

static Inputs inputs_of(const Placer *p, const Instr *instr) {
    Inputs in = {.cost = instr_size(instr)};
    ValueList used = instr_free_values(p->r.b.c, instr);
    VEC_EACH (old, used) {
        const Held *held = held_of(p, old);
        if (!in.gpu) in.gpu = held_gpu(p, old);
        in.has_cpu_tensor |=
            old->type.rank && !value_on_gpu(held->value) && !value_def(old, IR_TABLE);
        in.is_overwritten |= uses_of(&p->uses, old)->consumer != NULL;
        if (held->gpu && !held->box) in.cost += held->cost;
    }
    return in;
}

static bool gives_index(const Placer *p, const Instr *instr) {
    VEC_EACH (result, instr->results)
        if (held_of(p, result)->is_index) return true;
    return false;
}

// A message's values are fetched only if the check fails.
static void check_on_host(Placer *p, const Instr *check) {
    Builder *b = &p->r.b;
    Value *condition = bring(p, check->operands.items[0], NULL);
    Instr *branch = ir_begin_if(b, ir_unary(b, OP_NOT, condition));
    run_on_host(p, check);
    ir_end_if(b, branch, (ValueList){0}, (ValueList){0});
}

static bool gives_text(const Instr *instr) {
    VEC_EACH (result, instr->results)
        if (result->type.dtype == DT_STR) return true;
    return false;
}

// Returns false if the host must do it.
static bool place_scalars(Placer *p, const Instr *instr) {
    Inputs in = inputs_of(p, instr);
    if (!in.gpu || in.has_cpu_tensor || gives_text(instr) || !gpu_can_run(p->r.b.algebra, instr))
        return false;
    if (instr->kind == IR_CHECK && !held_gpu(p, instr->operands.items[0])) return false;
    if (instr->traits & ~MAY_MISBEHAVE || in.is_overwritten || in.cost > MOST_RECOMPUTED ||
        gives_index(p, instr)) {
        run_on_gpu(p, instr, in.gpu);
        return true;
    }
    VEC_EACH (result, instr->results) *held_of(p, result) = (Held){.gpu = in.gpu, .cost = in.cost};
    return true;
}

// A scalar that passes through a branch or a loop stays on a GPU only if all agree on which.
static bool may_stay(const Placer *p, const Value *old, const Placement *gpu) {
    return gpu && gpu->gpu != GPU_OF_OPERANDS && !held_of(p, old)->is_index;
}

static const Placement *branch_result_gpu(const Placer *p, const Instr *branch, int position) {
    const Value *result = branch->results.items[position];
    if (result->type.rank) return result->placement;
    const Placement *x = held_gpu(p, branch->blocks[0]->yields.items[position]);
    const Placement *y = held_gpu(p, branch->blocks[1]->yields.items[position]);
    return may_stay(p, result, x ? x : y) && (!x || !y || placements_equal(x, y)) ? (x ? x : y)
                                                                                  : NULL;
}

static void hold_either(Placer *p, const Value *old, Value *value) {
    (value->type.rank > old->type.rank ? hold_box : hold)(p, old, value);
}

static void place_branch(Placer *p, const Instr *old) {
    Builder *b = &p->r.b;
    Instr *branch = ir_begin_if(b, bring(p, old->operands.items[0], NULL));
    ValueList yields[2] = {{0}};
    for (int side = 0; side < 2; side++) {
        b->block = branch->blocks[side];
        rewrite_block(&p->r, old->blocks[side]);
    }
    for (int side = 0; side < 2; side++) {
        b->block = branch->blocks[side];
        VEC_EACH (yield, old->blocks[side]->yields)
            VEC_PUSH(b->c, yields[side], bring(p, yield, branch_result_gpu(p, old, yield_at)));
    }
    ValueList results = ir_end_if(b, branch, yields[0], yields[1]);
    VEC_EACH (result, old->results) hold_either(p, result, results.items[result_at]);
}

// The GPU that a scalar of the loop is likely to come from, or NULL. A wrong guess costs only time.
static const Placement *likely_gpu(const Placer *p, const Instr *loop, const Value *old,
                                   Map *seen) {
    if (!instr_contains(loop, old->block)) return held_gpu(p, old);
    if (old->type.rank)
        return value_on_gpu(old) && !value_def(old, IR_TABLE) ? old->placement : NULL;
    const Instr *def = old->def;
    if (!def || def->kind == IR_TRANSFER || held_of(p, old)->is_index || map_get(seen, old))
        return NULL;
    map_put(p->r.b.c, seen, old, seen);
    if (def->kind == IR_NEST) return instr_on_gpu(def) ? def->placement : NULL;
    const Placement *gpu = NULL;
    for (int side = 0; side < COUNT_OF(def->blocks) && def->blocks[side] && !gpu; side++) {
        int position = result_position(old) + (def->kind == IR_LOOP);
        gpu = likely_gpu(p, loop, def->blocks[side]->yields.items[position], seen);
    }
    VEC_EACH (operand, def->operands)
        if (!gpu && def->kind != IR_IF) gpu = likely_gpu(p, loop, operand, seen);
    return gpu;
}

static const Placement *carried_gpu(const Placer *p, const Instr *loop, int position) {
    const Value *param = loop->blocks[0]->params.items[position + 1];
    if (param->type.rank) return param->placement;
    const Placement *gpu = held_gpu(p, loop->operands.items[position]);
    if (!gpu) gpu = likely_gpu(p, loop, loop->blocks[0]->yields.items[position + 1], &(Map){0});
    return may_stay(p, param, gpu) && may_stay(p, loop->results.items[position], gpu) ? gpu : NULL;
}

static void run_loop_on_host(Placer *p, const Instr *old) {
    Rewriter *r = &p->r;
    Builder *b = &r->b;
    const Block *body = old->blocks[0];
    const Placement **gpus = NEW_ARRAY(b->c, const Placement *, old->operands.count + 1);
    ValueList firsts = {0}, nexts = {0};
    VEC_EACH (first, old->operands) {
        gpus[first_at] = carried_gpu(p, old, first_at);
        VEC_PUSH(b->c, firsts, bring(p, first, gpus[first_at]));
    }
    Instr *loop = ir_begin_loop(b, old->indices.count ? rewrite_index(r, nest_extent(old)) : NULL);
    hold(p, nest_axis(old), nest_axis(loop));
    VEC_EACH (first, firsts) {
        const Value *param = body->params.items[first_at + 1];
        Type type = param->type.rank ? rewrite_type(r, param->type) : first->type;
        hold_either(p, param, ir_carry(b, loop, first, type));
        held_of(p, param)->is_floating = held_of(p, old->operands.items[first_at])->is_floating;
    }
    rewrite_block(r, body);
    for (int i = 0; i < firsts.count; i++)
        VEC_PUSH(b->c, nexts, bring(p, body->yields.items[i + 1], gpus[i]));
    ValueList results = ir_end_loop(b, loop, bring(p, body->yields.items[0], NULL), nexts);
    VEC_EACH (result, old->results) {
        hold_either(p, result, results.items[result_at]);
        held_of(p, result)->is_floating = held_of(p, old->operands.items[result_at])->is_floating;
    }
}

static bool resists_one_block(const void *data, const Instr *instr) {
    const Placement *gpu = data;
    if (instr->kind == IR_ARGSORT || instr->kind == IR_GPU_INDEX || gives_text(instr)) return true;
    return instr->kind == IR_NEST && outermost_nest(instr) == instr &&
           !placements_equal(instr->placement, gpu);
}

// `branch on small loops` has chosen among those that make tensors.
static bool suits_one_kernel(const Placer *p, const Instr *loop, Inputs in) {
    if (!in.gpu || in.has_cpu_tensor || loop->traits & HAS_WRITES || !loop->indices.count)
        return false;
    VEC_EACH (result, loop->results)
        if (result->type.rank && (result->type.rank == MAX_RANK || gives_index(p, loop)))
            return false;
    return (loop->flag || !(instr_holds(loop, IR_NEST) || instr_holds(loop, IR_UPDATE))) &&
           gpu_can_run(p->r.b.algebra, loop) && !instr_any(loop, resists_one_block, in.gpu);
}

static void place_loop(Placer *p, const Instr *loop) {
    Inputs in = inputs_of(p, loop);
    if (suits_one_kernel(p, loop, in))
        run_on_gpu(p, loop, in.gpu);
    else
        run_loop_on_host(p, loop);
}

// A tensor that the update uses, and that shows which GPU the program has chosen for it. Or NULL.
static Value *anchor_of(const Placer *p, const Instr *update) {
    if (!placement_is_gpu(update->placement) || update->placement->gpu != GPU_OF_OPERANDS)
        return NULL;
    ValueList used = instr_free_values(p->r.b.c, update);
    VEC_EACH (old, used) {
        const Held *held = held_of(p, old);
        if (old->type.rank && !held->is_floating &&
            placements_equal(held_gpu(p, old), update->placement))
            return held->value;
    }
    return NULL;
}

static void place_update(Placer *p, const Instr *old) {
    Builder *b = &p->r.b;
    const Value *base = old->operands.items[0], *target = old->blocks[0]->params.items[0];
    Value *start = bring(p, base, old->placement);
    Value *anchor = held_of(p, base)->is_floating ? anchor_of(p, old) : NULL;
    Instr *update =
        ir_begin_update(b, anchor ? move_tensor(b, start, old->placement, anchor) : start);
    hold(p, target, update->blocks[0]->params.items[0]);
    rewrite_block(&p->r, old->blocks[0]);
    hold(p, old->results.items[0], ir_end_update(b, update));
    held_of(p, old->results.items[0])->is_floating = held_of(p, base)->is_floating && !anchor;
}

static void run_at(Placer *p, const Instr *instr, const Placement *where) {
    if (placement_is_gpu(where))
        run_on_gpu(p, instr, where);
    else
        run_on_host(p, instr);
}

// A nest that writes runs where its target lies.
static void place_nest(Placer *p, const Instr *nest) {
    const Placement *gpu = nest->placement;
    ValueList used = instr_free_values(p->r.b.c, nest);
    VEC_EACH (old, used)
        if (!old->def && old->block->owner && old->block->owner->kind == IR_UPDATE)
            gpu = held_gpu(p, old);
    run_at(p, nest, gpu);
}

// Tables and files are on the CPU first.
static void place_data(Placer *p, const Instr *instr) {
    const Value *old = VEC_LAST(instr->results);
    run_on_host(p, instr);
    if (!value_on_gpu(old)) return;
    Held *held = held_of(p, old);
    Value *data = held->value;
    data->placement = data->def->placement = NULL;
    hold(p, old, bring(p, old, old->placement));
    held->is_floating = true;
    if (instr->kind == IR_TABLE) held->twin = data;
}

// These take tensors where they lie. The host's scalars mix with any device, so moving one fetches
// it.
static void place_as_written(Placer *p, const Instr *instr) {
    VEC_EACH (old, instr->operands) {
        const Placement *where = instr->kind == IR_ARGSORT ? instr->placement
                                 : held_of(p, old)->value && old->type.rank
                                     ? held_of(p, old)->value->placement
                                     : NULL;
        rewrite_bind(&p->r, old, bring(p, old, where));
    }
    if (instr->kind == IR_TRANSFER && !instr->results.items[0]->type.rank) {
        hold(p, instr->results.items[0], rewrite_value(&p->r, instr->operands.items[0]));
        return;
    }
    rewrite_copy(&p->r, instr);
    VEC_EACH (result, instr->results) {
        hold(p, result, rewrite_value(&p->r, result));
        held_of(p, result)->is_floating =
            instr->kind == IR_ARGSORT && held_of(p, instr->operands.items[0])->is_floating;
    }
}

static void place_other(Placer *p, const Instr *instr) {
    if (instr_is_light(instr) && place_scalars(p, instr)) return;
    if (instr->kind == IR_IF)
        place_branch(p, instr);
    else if (instr->kind == IR_CHECK && inputs_of(p, instr).gpu)
        check_on_host(p, instr);
    else
        run_on_host(p, instr);
}

static bool place(Rewriter *r, const Instr *instr) {
    Placer *p = (Placer *)r;
    if (p->only_copies) return false;
    switch (instr->kind) {
    case IR_NEST: place_nest(p, instr); break;
    case IR_LOOP: place_loop(p, instr); break;
    case IR_UPDATE: place_update(p, instr); break;
    case IR_BLANK:
        run_on_host(p, instr);
        held_of(p, instr->results.items[0])->is_floating = true;
        break;
    case IR_TABLE:
    case IR_LOAD: place_data(p, instr); break;
    case IR_ARGSORT:
    case IR_TRANSFER:
    case IR_GPU_INDEX:
    case IR_CALL: place_as_written(p, instr); break;
    case IR_WRITE: run_at(p, instr, held_gpu(p, instr->operands.items[0])); break;
    default: place_other(p, instr);
    }
    return true;
}

static void spread_placement(const Block *block, const Instr *root) {
    VEC_EACH (instr, block->instrs) {
        const Instr *nest = root ? root : instr->kind == IR_NEST ? instr : NULL;
        if (root) instr->placement = root->placement;
        VEC_EACH (result, instr->results)
            if (root && result->type.rank) result->placement = root->placement;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++) {
            VEC_EACH (param, instr->blocks[side]->params)
                if (root && param->type.rank) param->placement = root->placement;
            spread_placement(instr->blocks[side], nest);
        }
    }
}

Function *place_on_devices(const Function *f) {
    if (!function_uses_gpus(f)) return (Function *)f;
    Placer p = {
        .r = rewrite_begin(f, place, NULL), .uses = uses_find(f), .held = VALUE_TABLE(f, Held)};
    p.r.b.keeps_kernels = true;
    note_indices(&p, f->body);
    VEC_EACH (param, f->body->params) hold(&p, param, rewrite_value(&p.r, param));
    rewrite_body(&p.r);
    ValueList results = {0};
    VEC_EACH (old, f->body->yields)
        VEC_PUSH(p.r.b.c, results, bring(&p, old, old->type.rank ? old->placement : NULL));
    Function *placed = rewrite_finish(&p.r, results);
    spread_placement(placed->body, NULL);
    placed->is_placed = true;
    return placed;
}
