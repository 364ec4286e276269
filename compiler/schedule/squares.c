// A loop in which each lane walks along a row of its own would load every element apart. Instead it
// takes several steps at a time, from squares that are loaded row by row and transposed.
#include "schedule/matrix.h"

#include "ir/nest.h"

static bool walks_own_row(Algebra *a, const Plan *plan, const Instr *loop, const Instr *read) {
    if (read->kind != IR_READ) return false;
    const Value *tensor = read->operands.items[0];
    if (dtype_bytes(tensor->type.dtype) < 4 || instr_contains(plan->nests[0], tensor->block) ||
        tensor_destination(tensor))
        return false;
    const Index *position = access_position(a, read), *down = plan_stride(a, plan, position);
    const Index *along = index_stride(a, position, nest_axis(loop));
    return along && index_is(along, 1) && down && !index_inside(down, loop) &&
           index_estimate(down) > MOST_COMPONENTS && !index_uses_results(position, loop);
}

InstrList plan_reads_in_squares(Algebra *a, const Plan *plan, const Instr *loop) {
    enum { LARGEST_STEP = 12, FEWEST_STEPS = 32, MOST_READS = 2 };
    InstrList reads = {0};
    if (!loop || !loop_runs_to_limit(loop) || plan_varies(plan, loop) ||
        loop->traits & ~MAY_MISBEHAVE || instr_size(loop) > LARGEST_STEP ||
        nest_steps(loop) < FEWEST_STEPS || !block_yields_scalars(loop->blocks[0]))
        return reads;
    VEC_EACH (instr, loop->blocks[0]->instrs) {
        if (!instr_is_light(instr) || instr_is_long(instr)) return (InstrList){0};
        if (walks_own_row(a, plan, loop, instr)) VEC_PUSH(a->c, reads, instr);
    }
    return reads.count <= MOST_READS ? reads : (InstrList){0};
}

Squares squares_find(Lowering *l, const Instr *loop) {
    if (l->gpu || l->lanes.count < 2 || l->lanes.mask) return (Squares){0};
    Squares squares = {loop, plan_reads_in_squares(l->algebra, l->lanes.plan, loop),
                       .side = l->lanes.count};
    VEC_EACH (read, squares.reads) {
        int side = square_side(l->planner.machine, read->results.items[0]->type.dtype);
        if (side < squares.side) squares.side = side;
    }
    return squares;
}

// Fills `columns` for so many lanes, whose rows lie `down` apart from `first` on.
static void load_columns(Emitter *e, DType t, Step *first, Step *down, int lanes, int side,
                         Step **columns) {
    if (lanes == side) {
        for (int i = 0; i < side; i++)
            columns[i] = emit_offset(e, first, emit_with(e, OP_MUL, down, i), t);
        load_transposed(e, t, columns, side);
        return;
    }
    Step *later[WIDEST_SQUARE];
    int picks[MOST_LANES];
    for (int i = 0; i < lanes; i++) picks[i] = i;
    load_columns(e, t, first, down, lanes / 2, side, columns);
    load_columns(e, t, emit_offset(e, first, emit_with(e, OP_MUL, down, lanes / 2), t), down,
                 lanes / 2, side, later);
    for (int i = 0; i < side; i++) columns[i] = emit_shuffle(e, columns[i], later[i], picks, lanes);
}

void squares_load(Lowering *l, Squares *squares, Step *first_step) {
    *scalar_of(l, nest_axis(squares->loop)) = first_step;
    squares->columns = NEW_ARRAY(l->c, Step *, (size_t)squares->reads.count * WIDEST_SQUARE);
    VEC_EACH (read, squares->reads)
        load_columns(l->e, read->results.items[0]->type.dtype,
                     element_address(l, read->operands.items[0], read->indices.items),
                     lower_index(l, lane_stride(l, access_position(l->algebra, read))),
                     l->lanes.count, squares->side,
                     squares->columns + (size_t)read_at * WIDEST_SQUARE);
}

void squares_offer(Lowering *l, const Squares *squares, int step) {
    VEC_EACH (read, squares->reads)
        map_put(l->c, &l->loaded, read,
                step < 0 ? NULL : squares->columns[read_at * WIDEST_SQUARE + step]);
}
