// A thread that takes several neighbouring steps can move 16 bytes with one instruction, which
// saturating memory takes. Such an access must be aligned, so that is proved here.
#include "schedule/gpu/gpu.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"

#include "runtime/cuda/abi.h"

enum { MOST_GPU_LANES = 8, LARGEST_BODY = 2400 };

Place place_in_whole(Lowering *l, const Value *tensor) {
    const Instr *outer = tensor_destination(tensor);
    if (!outer) return (Place){0};
    int position = 0;
    while (outer->blocks[0]->yields.items[position] != tensor) position++;
    Place whole = place_in_whole(l, outer->results.items[position]);
    return place_part(l, &whole, outer, position);
}

typedef struct {
    Lowering *l;
    const Plan *plan;
    int lanes; // The most that every access so far allows.
    bool has_wide_access;
} Widest;

static void limit_to_multiple(Widest *w, int64_t n) {
    while (n % w->lanes) w->lanes /= 2;
}

static void note_access(Widest *w, const Index *position, DType t, bool is_masked) {
    Algebra *a = w->l->algebra;
    if (!plan_index_varies(w->plan, position)) return;
    const Index *stride = plan_stride(a, w->plan, position);
    if (!stride && !is_masked && index_uses_results(position, w->plan->nests[0]))
        return; // A gather.
    if (!stride || !index_is(stride, 1) || is_masked) w->lanes = 1;
    for (int i = 0; i < w->plan->count; i++)
        position = index_substitute(a, position, nest_axis(w->plan->nests[i]), index_const(a, 0));
    limit_to_multiple(w, GPU_ALIGNMENT / dtype_bytes(t));
    limit_to_multiple(w, position->constant);
    for (int i = 0; i < position->term_count; i++)
        limit_to_multiple(w, position->terms[i].coefficient);
    w->has_wide_access = true;
}

static void note_block(Widest *w, const Block *block, bool is_masked) {
    VEC_EACH (instr, block->instrs) {
        // An atomic addition takes one element.
        if (instr->kind == IR_WRITE && gpu_write_is_atomic(w->l->algebra, instr)) w->lanes = 1;
        if (instr->kind == IR_READ || instr->kind == IR_WRITE) {
            const Value *tensor = instr->operands.items[0];
            Place place = place_in_whole(w->l, tensor);
            note_access(w, place_position(w->l, &place, tensor->type, instr->indices.items),
                        tensor->type.dtype, is_masked);
        }
        for (int side = 0; instr->kind == IR_IF && side < 2; side++)
            note_block(w, instr->blocks[side],
                       is_masked || plan_varies(w->plan, instr->operands.items[0]));
    }
}

static void note_results(Widest *w) {
    const Plan *plan = w->plan;
    VEC_EACH (result, plan->nests[0]->results) {
        if (!result->type.rank) continue;
        Place place = place_in_whole(w->l, result);
        for (int i = 0; i < plan->count; i++)
            place = place_part(w->l, &place, plan->nests[i], result_at);
        note_access(w, place.offset, result->type.dtype, false);
    }
}

void gpu_give_lanes(Lowering *l, Plan *plan) {
    const Instr *nest = plan_innermost(plan);
    if (!nest_has_light_body(nest)) return;
    Plan wide = *plan;
    if (!find_varying(l->algebra, &wide)) return;
    Widest w = {l, &wide, MOST_GPU_LANES, false};
    note_block(&w, nest->blocks[0], false);
    note_results(&w);
    while (w.lanes > 1 && (w.lanes * instr_code_size(nest) > LARGEST_BODY ||
                           w.lanes > index_estimate(plan->extent)))
        w.lanes /= 2;
    wide.lanes = w.lanes;
    if (w.has_wide_access && w.lanes > 1) *plan = wide;
}

enum { UNROLLED_SIZE = 400, MOST_COPIES = 8 };

void gpu_unroll_steps(Region steps, const Instr *loop) {
    if (!loop_runs_to_limit(loop) || !instr_holds(loop, IR_READ)) return;
    VEC_EACH (instr, loop->blocks[0]->instrs)
        if (instr_holds(instr, IR_NEST) || instr_holds(instr, IR_LOOP)) return;
    if (MOST_COPIES * instr_code_size(loop) <= UNROLLED_SIZE) unroll_by(steps, MOST_COPIES);
}

void gpu_unroll(Region loop, const Plan *plan, bool is_shared) {
    const Instr *nest = plan_innermost(plan);
    // Left to itself, the compiler writes out a team's heavy steps too, and then spills.
    if (!nest_has_light_body(nest)) {
        if (is_shared) unroll_by(loop, 1);
        return;
    }
    int copies = MOST_COPIES / (plan->lanes > 1 ? 2 : 1);
    while (copies > 1 && copies * plan->lanes * instr_code_size(nest) > UNROLLED_SIZE) copies /= 2;
    unroll_by(loop, copies);
}

int gpu_written_out_turns(const Plan *plan, int parts) {
    enum { LARGEST = 1600 };
    const Instr *nest = plan_innermost(plan);
    if (parts < 2 || !index_is_const(plan->extent) || !nest_has_light_body(nest) ||
        plan->extent->constant % plan->lanes)
        return 0;
    int64_t each = (int64_t)parts * plan->lanes, turns = (plan->extent->constant + each - 1) / each;
    int64_t elements = turns * plan->lanes;
    return elements <= MOST_OWN_ELEMENTS && elements * instr_code_size(nest) <= LARGEST ? (int)turns
                                                                                        : 0;
}
