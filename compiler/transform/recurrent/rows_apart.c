#include "transform/recurrent/rows_apart.h"

#include "ir/box.h"
#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/recurrent/weights.h"

int row_axis(const RowsApart *s, const Value *tensor) {
    const int *axis = map_get(&s->axes, tensor);
    return axis ? *axis : -1;
}

static void set_row_axis(RowsApart *s, const Value *tensor, int axis) {
    Compiler *c = s->uses->f->algebra->c;
    map_put(c, &s->axes, tensor, compiler_copy(c, &axis, sizeof axis));
}

const Instr *rows_around(const RowsApart *s, const Instr *instr) {
    const Instr *nest = outermost_nest(instr);
    return nest && nest_extent(nest) == s->rows && nest_all(nest, combine_stacks) &&
                   !nest->join_axis
               ? nest
               : NULL;
}

static int written_axis(const RowsApart *s, const Instr *update) {
    Box box;
    if (!box_find(update, &box) || !box.count || !rows_around(s, box.nests[0])) return -1;
    VEC_EACH (subscript, box.write->indices)
        if (index_as_var(subscript) == nest_axis(box.nests[0]) &&
            update->results.items[0]->type.sizes[subscript_at] == s->rows)
            return subscript_at;
    return -1;
}

// False if the step has work that bands would have to share, or to repeat at much cost.
static bool place_rows(RowsApart *s, const Instr *instr) {
    enum { REPEATED_SHARE = 4 };
    if (instr->kind == IR_UPDATE) {
        int axis = written_axis(s, instr);
        set_row_axis(s, instr->results.items[0], axis);
        set_row_axis(s, instr->blocks[0]->params.items[0], axis);
        return axis >= 0;
    }
    if (instr->kind == IR_NEST && rows_around(s, instr)) {
        VEC_EACH (result, instr->results) set_row_axis(s, result, 0);
        return true;
    }
    if (instr->kind != IR_NEST) return instr_is_light(instr);
    return REPEATED_SHARE * instr_cycles(instr) * index_estimate(s->rows) <=
           block_cycles(instr->parent);
}

static bool place_carried(RowsApart *s, int position) {
    const Block *body = s->loop->blocks[0];
    const Value *param = body->params.items[position + 1], *next = body->yields.items[position + 1];
    if (!param->type.rank) return !uses_of(s->uses, s->loop->results.items[position])->count;
    int axis = next->def ? row_axis(s, next) : 0;
    set_row_axis(s, param, axis);
    return (axis == 0 || axis == 1) && param->type.sizes[axis] == s->rows &&
           param->type.rank < MAX_RANK;
}

static bool mixes_rows(const void *apart, const Instr *instr) {
    const RowsApart *s = apart;
    if (instr == s->loop) return false;
    int axis = instr->operands.count ? row_axis(s, instr->operands.items[0]) : -1;
    if (axis >= 0 && (instr->kind == IR_READ || instr->kind == IR_WRITE)) {
        const Instr *rows = rows_around(s, instr);
        return !rows || index_as_var(instr->indices.items[axis]) != nest_axis(rows);
    }
    if (instr->kind == IR_UPDATE && instr->parent == s->loop->blocks[0])
        return axis >= 0 && axis != row_axis(s, instr->results.items[0]);
    VEC_EACH (operand, instr->operands)
        if (row_axis(s, operand) >= 0) return true;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (yield, instr->blocks[side]->yields)
            if (row_axis(s, yield) >= 0) return true;
    return false;
}

// Those of a state that each step makes anew, or else of the last thing that it makes.
static const Index *count_rows(const Instr *loop) {
    const Index *rows = NULL;
    VEC_EACH (instr, loop->blocks[0]->instrs) {
        Box box;
        if (instr->kind == IR_NEST) rows = nest_extent(instr);
        if (!rows && instr->kind == IR_UPDATE && instr_on_gpu(instr) && box_find(instr, &box) &&
            box.count)
            rows = nest_extent(box.nests[0]);
    }
    VEC_EACH (next, loop->blocks[0]->yields)
        if (next->type.rank && value_def(next, IR_NEST)) rows = next->type.sizes[0];
    return rows;
}

bool rows_apart_find(const Uses *uses, const Instr *loop, RowsApart *s) {
    *s = (RowsApart){.uses = uses, .loop = loop};
    if (!loop_is_long_and_plain(loop) || outermost_nest(loop)) return false;
    const Block *body = loop->blocks[0];
    s->rows = count_rows(loop);
    if (!s->rows || index_estimate(s->rows) < 2) return false;
    VEC_EACH (instr, body->instrs)
        if (!place_rows(s, instr)) return false;
    for (int i = 0; i < loop->results.count; i++)
        if (!place_carried(s, i)) return false;
    for (int i = 1; i < body->yields.count; i++)
        if (row_axis(s, body->yields.items[i]) != row_axis(s, body->params.items[i])) return false;
    return !instr_any(loop, mixes_rows, s);
}

static bool has_open_size(const void *apart, const Instr *nest) {
    const RowsApart *s = apart;
    return nest->kind == IR_NEST && rows_around(s, nest) != nest &&
           !index_is_known(nest_extent(nest));
}

static bool outgrows_weights(const void *apart, const Instr *nest) {
    const RowsApart *s = apart;
    if (nest->kind != IR_NEST || nests_around(nest->parent) < 2) return false;
    VEC_EACH (read, nest->blocks[0]->instrs)
        if (reads_weights(s->loop, read) && read->indices.count == 2)
            return nests_around(nest->parent) > 2 ||
                   value_varies_with(s->uses->f->algebra->c, read->results.items[0],
                                     outermost_nest(nest));
    return true;
}

bool rows_have_open_sizes(const RowsApart *s) { return instr_any(s->loop, has_open_size, s); }

bool rows_outgrow_weights(const RowsApart *s) { return instr_any(s->loop, outgrows_weights, s); }

ValueList rows_copy_loop(Rewriter *r, RowsApart *s, OwnPart own, RewriteVisit visit) {
    Builder *b = &r->b;
    const Block *body = s->loop->blocks[0];
    ValueList firsts = rewrite_values(r, s->loop->operands);
    VEC_EACH (old, s->loop->operands) {
        int axis = row_axis(s, body->params.items[old_at + 1]);
        if (axis >= 0) firsts.items[old_at] = own(r, s, old, axis);
    }
    Instr *loop = ir_begin_loop(b, rewrite_index(r, nest_extent(s->loop)));
    ir_carry_all(b, loop, firsts);
    rewrite_bind_all(r, body->params, loop->blocks[0]->params);
    rewrite_block_with(r, body, visit, s);
    return ir_end_loop(b, loop, ir_bool(b, true),
                       rewrite_values(r, values_after_first(body->yields)));
}

void rows_copy_update(Rewriter *r, const RowsApart *s, OwnPart own, const Instr *old) {
    const Value *base = old->operands.items[0], *result = old->results.items[0];
    Value *start =
        row_axis(s, base) >= 0 ? rewrite_value(r, base) : own(r, s, base, row_axis(s, result));
    Instr *update = ir_begin_update(&r->b, start);
    rewrite_bind_all(r, old->blocks[0]->params, update->blocks[0]->params);
    rewrite_block(r, old->blocks[0]);
    rewrite_bind(r, result, ir_end_update(&r->b, update));
}
