// A team scans a vector a stretch at a time, one element for each thread.
#include "schedule/gpu/gpu.h"

#include "ir/nest.h"

// The step's term in the type `t`, or the identity beyond the end.
static Accumulator own_term(Lowering *l, const Instr *nest, Step *is_inside, DType t) {
    Emitter *e = l->e;
    Accumulator term = accumulator_begin(e, nest->combines.items[0], t, DT_I64, 1);
    Team team = l->gpu->team;
    Region attempt = team_attempt(l, nest), inside = emit_if(e, is_inside);
    l->gpu->team = single_thread;
    Scope scope = lower_block(l, nest->blocks[0], (ValueList){0});
    emit_set(e, term.value, emit_cast(e, lower_yields(l, &scope).items[0], t));
    l->gpu->team = team;
    emit_end(e, inside);
    team_end_attempt(l, attempt);
    return accumulator_get(e, term);
}

bool gpu_lower_scan(Lowering *l, const Instr *nest) {
    if (nest->results.count != 1 || nest->traits & HAS_WRITES) return false;
    Emitter *e = l->e;
    Team team = l->gpu->team;
    const Value *result = nest->results.items[0];
    DType t = dtype_is_float(result->type.dtype) ? DT_F64 : result->type.dtype;
    Accumulator carried = accumulator_begin(e, nest->combines.items[0], t, DT_I64, 1), all;
    Step *end = lower_index(l, nest_extent(nest));
    Region stretch = emit_for(e, emit_int(e, 0), end, team_size(team));
    Step *at = emit_binary(e, OP_ADD, stretch.step, emit_cast(e, team_rank(l, team), DT_I64));
    Step *is_inside = emit_binary(e, OP_LT, at, end);
    *scalar_of(l, nest_axis(nest)) = at;
    Accumulator own = team_scan(l, own_term(l, nest, is_inside, t), &all);
    Accumulator before = accumulator_get(e, carried);
    emit_set(e, carried.value, accumulator_join(e, before, all).value);

    Region inside = emit_if(e, is_inside);
    Place place = place_part(l, place_of(l, result), nest, 0);
    Step *element = emit_cast(e, accumulator_join(e, before, own).value, result->type.dtype);
    emit_store(e, place_address(l, &place, element->dtype), NULL, element);
    emit_end(e, inside);
    emit_end(e, stretch);
    return true;
}
