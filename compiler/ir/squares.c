#include "ir/squares.h"

#include "ir/contraction.h"
#include "ir/nest.h"

#include <math.h>

// The code is written out for each row of a square, and each turned read takes many registers.
enum { LARGEST_ROW = 40, MOST_TURNED = 5, FAR = 16 };

static bool is_turned(Algebra *a, const Squares *s, const Instr *read) {
    const Index *position = access_position(a, read);
    const Instr *nests[] = {s->rows, s->columns};
    return has_own_strides(a, position, nests, 2, s->rows) &&
           index_is(index_stride(a, position, nest_axis(s->rows)), 1) &&
           fabs(index_estimate(index_stride(a, position, nest_axis(s->columns)))) >= FAR;
}

// A square is loaded whole, whichever side of a branch its elements take. That is a waste if they
// all take the same.
static bool needs_no_guard(Algebra *a, const Squares *s, const Instr *read) {
    const Block *body = s->columns->blocks[0];
    if (read->parent == body) return true;
    for (const Block *side = read->parent; side != body; side = side->parent)
        if (!value_varies_with(a->c, side->owner->operands.items[0], s->columns)) return false;
    return access_is_in_range(a, read, body);
}

static bool list_turned(Algebra *a, Squares *s, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            if (!list_turned(a, s, instr->blocks[side])) return false;
        if (instr->kind != IR_READ || !is_turned(a, s, instr)) continue;
        const Value *tensor = instr->operands.items[0];
        if (!s->turned.count) s->dtype = tensor->type.dtype;
        if (dtype_bytes(tensor->type.dtype) != dtype_bytes(s->dtype) ||
            instr_contains(s->rows, tensor->block) || !needs_no_guard(a, s, instr))
            return false;
        const Index *jump = index_stride(a, access_position(a, instr), nest_axis(s->columns));
        s->source_collides |= stride_collides(jump, s->dtype, CACHE_WAYS);
        VEC_PUSH(a->c, s->turned, instr);
    }
    return true;
}

bool squares_match(Algebra *a, const Instr *rows, const Instr *columns, Squares *found) {
    *found = (Squares){.rows = rows, .columns = columns};
    if (rows->traits & ~MAY_MISBEHAVE || !nest_all(rows, combine_stacks) ||
        !nest_all(columns, combine_stacks) || rows->join_axis || columns->join_axis ||
        !nest_has_light_body(columns) || !block_yields_scalars(columns->blocks[0]) ||
        index_inside(nest_extent(columns), rows) || instr_code_size(rows) > LARGEST_ROW ||
        instr_holds_long(columns))
        return false;
    return list_turned(a, found, columns->blocks[0]) && found->turned.count &&
           found->turned.count <= MOST_TURNED;
}
