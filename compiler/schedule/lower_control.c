// Lowers blocks, branches, loops and updates. Where lanes disagree, a branch runs both sides under
// masks, and a loop runs until no lane is left.
#include "schedule/lower.h"

#include "ir/nest.h"
#include "schedule/gpu/gpu.h"
#include "schedule/masked_updates.h"

static Step *new_variable(Lowering *l, const Value *value) {
    return value->type.rank ? emit_var(l->e, DT_PTR, 1)
                            : emit_var(l->e, value->type.dtype, lanes_for(l, value));
}

static StepList new_variables(Lowering *l, ValueList values) {
    StepList variables = {0};
    VEC_EACH (value, values) VEC_PUSH(l->c, variables, new_variable(l, value));
    return variables;
}

static void bind_results(Lowering *l, Scope *scope, const Instr *instr, StepList variables) {
    for (int i = 0; i < variables.count; i++) {
        const Value *result = instr->results.items[i];
        Step *value = emit_get(l->e, variables.items[i]);
        if (result->type.rank)
            scope_adopt(l, scope, result, value);
        else
            *scalar_of(l, result) = value;
    }
}

StepList lower_yields(Lowering *l, Scope *scope) {
    StepList steps = {0};
    VEC_EACH (yield, scope->block->yields)
        VEC_PUSH(l->c, steps,
                 yield->type.rank ? scope_take(l, scope, yield, true) : lower_value(l, yield));
    scope_free_dead(l, scope);
    return steps;
}

// Sets the variables to the values, in the lanes of `mask` (NULL is all).
static void assign(Lowering *l, StepList variables, Step *const *values, Step *mask) {
    for (int i = 0; i < variables.count; i++) {
        Step *var = variables.items[i];
        bool is_masked = mask && var->dtype != DT_PTR; // All lanes' scratch lies together.
        emit_set(l->e, var,
                 is_masked ? emit_select(l->e, mask, values[i], emit_get(l->e, var)) : values[i]);
    }
}

static StepList run_block(Lowering *l, const Block *block, ValueList owned) {
    Scope scope = lower_block(l, block, owned);
    return lower_yields(l, &scope);
}

// Whether its idle lanes point at most just past the tensor. Where they may reach pages that are
// not mapped, as the parts of a `concat` do, a masked load takes hundreds of cycles.
static bool stays_near(Algebra *a, const Instr *read) {
    enum { NEAR = 16 };
    VEC_EACH (subscript, read->indices) {
        if (index_uses_results(subscript, outermost_nest(read))) continue;
        const Index *room =
            index_sub(a, read->operands.items[0]->type.sizes[subscript_at], subscript);
        if (!index_nonnegative(a, index_offset(a, subscript, NEAR)) ||
            !index_nonnegative(a, index_offset(a, room, NEAR)))
            return false;
    }
    return true;
}

// Whether it is harmless, and cheaper than asking, to run the block when no lane wants it.
static bool may_run_idle(const Lowering *l, const Block *block) {
    enum { CHEAP_CYCLES = 12 };
    VEC_EACH (instr, block->instrs) {
        if (instr->traits & MAY_FAIL) return false;
        if (instr->blocks[0] && !(branch_bound(instr) && may_run_idle(l, instr->blocks[0]) &&
                                  may_run_idle(l, instr->blocks[1])))
            return false;
        if (instr->kind != IR_READ || !(instr->traits & MAY_MISBEHAVE)) continue;
        if (!index_varies(l, access_position(l->algebra, instr)) ||
            (!l->gpu && !stays_near(l->algebra, instr)))
            return false;
    }
    return block_cycles(block) <= CHEAP_CYCLES;
}

static void lower_masked_if(Lowering *l, const Instr *branch, Step *condition, StepList variables) {
    Emitter *e = l->e;
    Step *outer_mask = l->lanes.mask;
    VEC_EACH (var, variables) emit_set(e, var, emit_number(e, var->dtype, 0));
    for (int side = 1; side >= 0; side--) {
        const Block *block = branch->blocks[side];
        l->lanes.mask = emit_both(e, outer_mask, side ? emit_not(e, condition) : condition);
        Region any = may_run_idle(l, block) ? (Region){NULL, e->body}
                                            : emit_if(e, emit_any(e, l->lanes.mask));
        assign(l, variables, run_block(l, block, (ValueList){0}).items,
               side ? NULL : l->lanes.mask);
        emit_end(e, any);
    }
    l->lanes.mask = outer_mask;
}

// Each side in turn owns the tensors, and sets its own lanes of them.
static void lower_updating_if(Lowering *l, Scope *scope, const Instr *branch, Step *condition) {
    Emitter *e = l->e;
    ValueList tensors = {0};
    Place *before = NEW_ARRAY(l->c, Place, branch->results.count);
    StepList variables = new_variables(l, branch->results);
    VEC_EACH (result, branch->results) {
        if (!result->type.rank) {
            emit_set(e, variables.items[result_at], emit_number(e, result->type.dtype, 0));
            continue;
        }
        Value *first = (Value *)version_origin(branch, result);
        before[tensors.count] = *place_of(l, first);
        *place_of(l, first) = place_of_new(l, scope_take(l, scope, first, true));
        emit_set(e, variables.items[result_at], place_of(l, first)->address);
        VEC_PUSH(l->c, tensors, first);
    }
    Step *outer_mask = l->lanes.mask;
    for (int side = 0; side < 2; side++) {
        l->lanes.mask = emit_both(e, outer_mask, side ? emit_not(e, condition) : condition);
        const Block *block = branch->blocks[side];
        Region any = may_run_idle(l, block) ? (Region){NULL, e->body}
                                            : emit_if(e, emit_any(e, l->lanes.mask));
        assign(l, variables, run_block(l, block, tensors).items, l->lanes.mask);
        emit_end(e, any);
    }
    l->lanes.mask = outer_mask;
    VEC_EACH (first, tensors) *place_of(l, first) = before[first_at];
    bind_results(l, scope, branch, variables);
}

// Of a test such as `i > 0 and j > 0`, the part that all lanes share is a plain branch. The mask is
// then the same in every row, and is made only once.
static void lower_varying_if(Lowering *l, const Instr *branch, Step *condition,
                             StepList variables) {
    const Instr *both = value_op(branch->operands.items[0], OP_AND);
    const Block *otherwise = branch->blocks[1];
    for (int i = 0; both && !l->gpu && !otherwise->instrs.count && i < 2; i++) {
        const Value *shared = both->operands.items[i], *own = both->operands.items[!i];
        if (!value_def(shared, IR_NONNEG) || lanes_for(l, shared) > 1) continue;
        Region region = emit_if(l->e, lower_value(l, shared));
        lower_masked_if(l, branch, lower_value(l, own), variables);
        emit_else(l->e, region);
        assign(l, variables, run_block(l, otherwise, (ValueList){0}).items, NULL);
        emit_end(l->e, region);
        return;
    }
    lower_masked_if(l, branch, condition, variables);
}

static void lower_if(Lowering *l, Scope *scope, const Instr *branch) {
    if (lower_branchless(l, scope, branch)) return;
    Step *condition = lower_value(l, branch->operands.items[0]);
    if (condition->lanes > 1 && !block_yields_scalars(branch->blocks[0])) {
        lower_updating_if(l, scope, branch, condition);
        return;
    }
    StepList variables = new_variables(l, branch->results);
    if (l->taken && l->taken->owner == branch)
        condition = emit_number(l->e, DT_BOOL, l->taken == branch->blocks[0]);
    if (condition->lanes > 1) {
        lower_varying_if(l, branch, condition, variables);
    } else if (condition->kind == STEP_CONST) {
        const Block *taken = branch->blocks[!condition->constant.i];
        assign(l, variables, run_block(l, taken, scope_hand_over(l, scope)).items, NULL);
    } else {
        ValueList dying = scope_hand_over(l, scope);
        Region region = emit_if(l->e, condition);
        assign(l, variables, run_block(l, branch->blocks[0], dying).items, NULL);
        emit_else(l->e, region);
        assign(l, variables, run_block(l, branch->blocks[1], dying).items, NULL);
        emit_end(l->e, region);
    }
    bind_results(l, scope, branch, variables);
}

typedef struct {
    const Value *value;
    int count;
} Search;

static void count_use(void *data, Value *used) {
    Search *search = data;
    search->count += used == search->value;
}

static bool is_used_once(const Instr *instr, const Value *value) {
    Search search = {value, 0};
    instr_visit_uses(instr, count_use, &search);
    return search.count == 1;
}

static StepList start_carried(Lowering *l, Scope *scope, const Instr *loop) {
    StepList variables = new_variables(l, loop->results);
    for (int i = 0; i < variables.count; i++) {
        const Value *first = loop->operands.items[i];
        if (l->gpu && first->type.rank) gpu_scratch_carry(l, first->type);
        emit_set(l->e, variables.items[i],
                 first->type.rank ? scope_take(l, scope, first, is_used_once(loop, first))
                                  : lower_value(l, first));
    }
    return variables;
}

// Returns the step's yields: whether to go on, and the next values.
static StepList run_step(Lowering *l, const Instr *loop, Step *step, StepList variables) {
    const Block *body = loop->blocks[0];
    ValueList owned = {0};
    *scalar_of(l, nest_axis(loop)) = step;
    for (int i = 0; i < variables.count; i++) {
        Value *param = body->params.items[i + 1];
        Step *value = emit_get(l->e, variables.items[i]);
        if (param->type.rank) VEC_PUSH(l->c, owned, param);
        if (param->type.rank)
            *place_of(l, param) = place_of_new(l, value);
        else
            *scalar_of(l, param) = value;
    }
    return run_block(l, body, owned);
}

// A loop's steps. A long loop runs in batches, between which the host may interrupt it.
typedef struct {
    Region batches, steps;
    Step *is_cut_short; // NULL if there are no batches.
    Step *is_last;      // Whether the batch ends the loop.
} Steps;

// Whether its steps are short, though their sizes are open.
static bool has_small_steps(const Instr *loop) {
    VEC_EACH (instr, loop->blocks[0]->instrs)
        if (instr_holds(instr, IR_LOOP)) return false;
    for (const Instr *outer = loop; outer; outer = outer->parent->owner)
        if (outer->kind == IR_LOOP && outer->flag) return true;
    return false;
}

// Steps that take about 30 microseconds, or 0 if the whole loop takes less.
static int64_t steps_in_batch(const Instr *loop) {
    enum { BATCH_CYCLES = 1 << 17, SMALL_STEPS = 64 };
    if (!instr_work_is_known(loop)) return has_small_steps(loop) ? SMALL_STEPS : 1;
    if (loop->indices.count && index_is_known(nest_extent(loop)) &&
        instr_cycles(loop) < BATCH_CYCLES)
        return 0;
    return 1 + (int64_t)(BATCH_CYCLES / (block_cycles(loop->blocks[0]) + 1));
}

static Steps begin_steps(Lowering *l, const Instr *loop, Step *limit) {
    Emitter *e = l->e;
    int64_t batch = l->gpu ? 0 : steps_in_batch(loop);
    if (!batch) return (Steps){.steps = emit_count(e, limit)};
    Steps s = {.is_cut_short = emit_var(e, DT_BOOL, 1)};
    s.batches = emit_for(e, emit_int(e, 0), limit, batch);
    emit_set(e, s.is_cut_short, emit_number(e, DT_BOOL, 0));
    Step *end = emit_binary(e, OP_MIN, emit_with(e, OP_ADD, s.batches.step, batch), limit);
    s.is_last = emit_binary(e, OP_EQ, end, limit);
    s.steps = emit_for(e, s.batches.step, end, 1);
    return s;
}

static void stop_unless(Lowering *l, const Steps *s, Step *again) {
    Step *stops = emit_not(l->e, again);
    if (s->is_cut_short) emit_set(l->e, s->is_cut_short, stops);
    emit_break_if(l->e, stops);
}

static void end_steps(Lowering *l, const Instr *loop, const Steps *s) {
    emit_end(l->e, s->steps);
    if (!s->is_cut_short) return;
    emit_break_if(l->e, emit_binary(l->e, OP_OR, emit_get(l->e, s->is_cut_short), s->is_last));
    lower_poll(l, loop);
    emit_end(l->e, s->batches);
}

// Whether a masked branch has already kept the carried value in the lanes that are not live, as the
// branch of a `while` does.
static bool keeps_idle_lanes(const Lowering *l, const Value *next, const Value *param) {
    const Instr *branch = value_def(next, IR_IF);
    if (!branch || branch->parent != param->block || lanes_for(l, branch->operands.items[0]) == 1)
        return false;
    const Block *otherwise = branch->blocks[1];
    return !otherwise->instrs.count && otherwise->yields.items[result_position(next)] == param;
}

static void lower_masked_loop(Lowering *l, const Instr *loop, Step *limit, StepList variables) {
    Emitter *e = l->e;
    const Block *body = loop->blocks[0];
    Step *outer_mask = l->lanes.mask;
    Step *live =
        emit_var_from(e, outer_mask ? outer_mask : emit_number(e, DT_BOOL, 1), l->lanes.count);
    Steps s = begin_steps(l, loop, limit->lanes == 1 ? limit : emit_int(e, INT64_MAX));
    Step *mask = emit_get(e, live);
    if (limit->lanes > 1) mask = emit_both(e, mask, emit_binary(e, OP_LT, s.steps.step, limit));
    stop_unless(l, &s, emit_any(e, mask));
    l->lanes.mask = mask;
    StepList yields = run_step(l, loop, s.steps.step, variables);
    for (int i = 1; i < yields.count; i++) {
        // A tensor has only been updated, under the mask.
        bool is_kept = body->params.items[i]->type.rank ||
                       keeps_idle_lanes(l, body->yields.items[i], body->params.items[i]);
        assign(l, (StepList){variables.items + i - 1, 1, 1}, yields.items + i,
               is_kept ? NULL : mask);
    }
    emit_set(e, live, emit_both(e, mask, yields.items[0]));
    end_steps(l, loop, &s);
    l->lanes.mask = outer_mask;
}

static void lower_loop(Lowering *l, Scope *scope, const Instr *loop) {
    StepList variables = start_carried(l, scope, loop);
    Step *limit =
        loop->indices.count ? lower_index(l, loop->indices.items[0]) : emit_int(l->e, INT64_MAX);
    if (l->lanes.plan && l->lanes.count > 1 && plan_varies(l->lanes.plan, loop)) {
        lower_masked_loop(l, loop, limit, variables);
    } else {
        l->e->routine->has_scalar_while |= !loop_runs_to_limit(loop);
        Steps s = begin_steps(l, loop, limit);
        if (l->gpu) gpu_unroll_steps(s.steps, loop);
        StepList yields = run_step(l, loop, s.steps.step, variables);
        assign(l, variables, yields.items + 1, NULL);
        stop_unless(l, &s, yields.items[0]);
        end_steps(l, loop, &s);
    }
    bind_results(l, scope, loop, variables);
}

static void lower_update(Lowering *l, Scope *scope, const Instr *update) {
    const Block *body = update->blocks[0];
    bool is_done = map_get(&l->unstaged, update);
    if (is_done) map_put(l->c, &l->unstaged, update, NULL); // The block may be lowered again.
    Step *address = scope_take(l, scope, update->operands.items[0],
                               is_done || !update_has_hazard(l->algebra, update));
    *place_of(l, body->params.items[0]) = place_of_new(l, address);
    if (!is_done) run_block(l, body, (ValueList){0});
    scope_adopt(l, scope, update->results.items[0], address);
}

static void lower_table(Lowering *l, const Instr *table) {
    const Value *tensor = table->results.items[0];
    Step *address = emit_data(l->host, table->data, lower_bytes(l, tensor->type)->constant.i);
    *place_of(l, tensor) = (Place){.address = address};
}

static void place_results(Lowering *l, Scope *scope, const Instr *nest) {
    VEC_EACH (result, nest->results)
        if (result->type.rank && !tensor_destination(result) && !place_in_reshaped_row(l, result) &&
            !scope_overwrite(l, scope, result))
            scope_allocate(l, scope, result);
}

static void run_nest(Lowering *l, Scope *scope, const Instr *nest) {
    if (join_end(l, scope, nest) || lower_reshape(l, scope, nest)) return;
    if (!place_in_updated_tensors(l, scope, nest)) place_results(l, scope, nest);
    if (l->gpu)
        gpu_lower_nest(l, nest);
    else if (instr_on_gpu(nest))
        gpu_launch_nest(l, nest);
    else if (!in_host(l) || !launch_nest(l, nest))
        lower_nest(l, nest);
}

void lower_instr(Lowering *l, Scope *scope, const Instr *instr) {
    switch (instr->kind) {
    case IR_CONST:
    case IR_INDEX:
    case IR_NONNEG: break;
    case IR_TABLE: lower_table(l, instr); break;
    case IR_BLANK: scope_allocate(l, scope, instr->results.items[0]); break;
    case IR_OP:
    case IR_CAST:
    case IR_NARROW: lower_operation(l, instr); break;
    case IR_MARK:
        *scalar_of(l, instr->results.items[0]) = lower_value(l, instr->operands.items[0]);
        break;
    case IR_PHILOX: lower_philox(l, instr); break;
    case IR_READ: lower_read(l, instr); break;
    case IR_WRITE: lower_write(l, instr); break;
    case IR_PREFETCH:
        emit_prefetch(l->e, element_address(l, instr->operands.items[0], instr->indices.items), 2);
        break;
    case IR_UPDATE: lower_update(l, scope, instr); break;
    case IR_IF: lower_if(l, scope, instr); break;
    case IR_LOOP:
        if (!in_host(l) || !launch_loop(l, scope, instr)) lower_loop(l, scope, instr);
        break;
    case IR_NEST: run_nest(l, scope, instr); break;
    case IR_TRANSFER:
    case IR_GPU_INDEX:
    case IR_ARGSORT:
    case IR_SORT:
    case IR_CHECK:
    case IR_PRINT:
    case IR_FORMAT:
    case IR_SAME_TEXT:
    case IR_LOAD:
    case IR_SAVE:
    case IR_CALL:
    case IR_EXISTS: lower_effect(l, scope, instr); break;
    case IR_FIXED:
    case IR_SORTED:
    case IR_DERIVE:
    case IR_RULE:
    case IR_TALLY:
    case IR_ADD_TO:
    case IR_TOTAL: diag_internal(l->c, "a gradient is left unfinished");
    }
}

Scope lower_block(Lowering *l, const Block *block, ValueList owned) {
    Scope scope = scope_begin(l, block, owned);
    scope_free_dead(l, &scope);
    Map joins = joins_by_first_maker(l, block);
    for (scope.position = 0; scope.position < block->instrs.count; scope.position++) {
        const Instr *join = map_get(&joins, block->instrs.items[scope.position]);
        if (join) join_begin(l, &scope, join);
        lower_instr(l, &scope, block->instrs.items[scope.position]);
        scope_free_dead(l, &scope);
    }
    return scope;
}
