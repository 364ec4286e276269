// A team scans a vector a stretch at a time. Each thread has one element of that, or a few
// neighbours where they can be moved at once.
#include "schedule/gpu/gpu.h"

#include "ir/nest.h"

static Plan plan_scan(Lowering *l, const Instr *nest) {
    Plan plan = plan_single(nest), wide = plan;
    if (index_estimate(plan.extent) >= 2.0 * team_size(l->gpu->team)) gpu_give_lanes(l, &wide);
    return index_is_multiple(l->algebra, plan.extent, wide.lanes) ? wide : plan;
}

// What follows, up to leave_lanes, is this thread's work on its own elements, if it has any.
static Region enter_lanes(Lowering *l, const Plan *plan, Step *is_inside) {
    l->gpu->team = single_thread;
    if (plan->lanes > 1) l->lanes = (Lanes){.plan = plan, .count = plan->lanes};
    return emit_if(l->e, is_inside);
}

static void leave_lanes(Lowering *l, Region inside, Team team) {
    emit_end(l->e, inside);
    l->lanes = (Lanes){0};
    l->gpu->team = team;
}

// The terms in the type `t`, or the identity beyond the end.
static Accumulator own_terms(Lowering *l, const Plan *plan, Step *is_inside, DType t) {
    Emitter *e = l->e;
    const Instr *nest = plan->nests[0];
    Accumulator terms = accumulator_begin(e, nest->combines.items[0], t, DT_I64, plan->lanes);
    Team team = l->gpu->team;
    Region attempt = team_attempt(l, nest), inside = enter_lanes(l, plan, is_inside);
    Scope scope = lower_block(l, nest->blocks[0], (ValueList){0});
    emit_set(e, terms.value, emit_cast(e, lower_yields(l, &scope).items[0], t));
    leave_lanes(l, inside, team);
    team_end_attempt(l, attempt);
    return accumulator_get(e, terms);
}

static Accumulator scan_lanes(Emitter *e, Accumulator x) {
    int lanes = x.value->lanes, picks[MOST_LANES];
    DType t = x.value->dtype;
    Step *nothing = emit_splat(e, emit_const(e, t, combine_identity(x.how, t)), lanes);
    for (int distance = 1; distance < lanes; distance *= 2) {
        for (int lane = 0; lane < lanes; lane++) picks[lane] = lanes + lane - distance;
        Accumulator earlier = {x.how, emit_shuffle(e, nothing, x.value, picks, lanes), NULL};
        x = accumulator_join(e, earlier, x);
    }
    return x;
}

static Accumulator last_lane(Emitter *e, Accumulator x) {
    if (x.value->lanes > 1)
        x.value = emit_step(e, STEP_LANE, x.value->dtype, 1,
                            STEPS(x.value, emit_int(e, x.value->lanes - 1)));
    return x;
}

bool gpu_lower_scan(Lowering *l, const Instr *nest) {
    if (nest->results.count != 1 || nest->traits & HAS_WRITES) return false;
    Emitter *e = l->e;
    Team team = l->gpu->team;
    Plan plan = plan_scan(l, nest);
    const Value *result = nest->results.items[0];
    DType t = dtype_is_float(result->type.dtype) ? DT_F64 : result->type.dtype;
    Accumulator carried = accumulator_begin(e, nest->combines.items[0], t, DT_I64, 1), all;
    Step *end = lower_index(l, plan.extent);
    Region stretch = emit_for(e, emit_int(e, 0), end, (int64_t)team_size(team) * plan.lanes);
    Step *own = emit_with(e, OP_MUL, emit_cast(e, team_rank(l, team), DT_I64), plan.lanes);
    Step *at = *scalar_of(l, nest_axis(nest)) = emit_binary(e, OP_ADD, stretch.step, own);
    Step *is_inside = emit_binary(e, OP_LT, at, end);
    Accumulator running = scan_lanes(e, own_terms(l, &plan, is_inside, t));
    Accumulator others = team_scan(l, last_lane(e, running), &all);
    Accumulator before = accumulator_get(e, carried);
    emit_set(e, carried.value, accumulator_join(e, before, all).value);
    running = accumulator_join(e, accumulator_join(e, before, others), running);

    Region inside = enter_lanes(l, &plan, is_inside);
    Place place = place_part(l, place_of(l, result), nest, 0);
    place_store(l, &place, emit_cast(e, running.value, result->type.dtype));
    leave_lanes(l, inside, team);
    emit_end(e, stretch);
    return true;
}
