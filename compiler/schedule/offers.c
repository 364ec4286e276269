// A tensor whose final place is known is made there, if it can be: a result in the caller's memory,
// and the parts of a `stack` or a `concat` in what joins them.
#include "schedule/lower.h"

#include "ir/join.h"
#include "ir/nest.h"

// The tensor whose memory `tensor` will take over, if nothing else could; otherwise NULL.
static const Value *forerunner(const Lowering *l, const Value *tensor) {
    const Value *base = value_def(tensor, IR_UPDATE) ? tensor->def->operands.items[0] : NULL;
    if (value_def(tensor, IR_NEST)) base = reshaped_tensor(l->algebra, tensor->def);
    return base && uses_of(&l->uses, base)->count == 1 ? base : NULL;
}

// A side of a branch must make its own: what was made before, the other side might still read.
void offer_memory(Lowering *l, const Value *result, Step *memory) {
    for (const Value *tensor = result; tensor && tensor->block == result->block;
         tensor = forerunner(l, tensor)) {
        map_put(l->c, &l->offered, tensor, memory);
        for (int side = 0; value_def(tensor, IR_IF) && side < 2; side++) {
            const Block *block = tensor->def->blocks[side];
            const Value *made = block->yields.items[result_position(tensor)];
            if (made->block == block && uses_of(&l->uses, made)->count == 1)
                offer_memory(l, made, memory);
        }
    }
}

static int position_of(const Lowering *l, const Value *value) {
    return uses_of(&l->uses, value)->position;
}

// The first instruction that makes the part, if nothing but the join uses it, and the whole's sizes
// are known by then; otherwise NULL.
static const Instr *maker_of(const Lowering *l, const Value *part, const Value *whole) {
    const Instr *first = NULL;
    if (uses_of(&l->uses, part)->count > 1) return NULL;
    for (; part && part->def && part->block == whole->block; part = forerunner(l, part))
        first = part->def;
    for (int axis = 0; first && axis < whole->type.rank; axis++) {
        const Index *size = whole->type.sizes[axis];
        for (int i = 0; i < size->value_count; i++)
            if (size->values[i]->def &&
                position_of(l, size->values[i]) >= uses_position(&l->uses, first))
                return NULL;
    }
    return first;
}

static Step *place_of_part(Lowering *l, const Value *whole, JoinedPart part) {
    return emit_offset(l->e, place_of(l, whole)->address, lower_index(l, part.start),
                       whole->type.dtype);
}

Map joins_by_first_maker(Lowering *l, const Block *block) {
    Map joins = {0};
    if (!in_host(l)) return joins;
    VEC_EACH (join, block->instrs) {
        JoinedParts parts = join_parts(l->algebra, join);
        const Instr *first = NULL;
        VEC_EACH (part, parts) {
            const Instr *maker = maker_of(l, part.tensor, join->results.items[0]);
            if (maker &&
                (!first || uses_position(&l->uses, maker) < uses_position(&l->uses, first)))
                first = maker;
        }
        if (first && !map_get(&joins, first)) map_put(l->c, &joins, first, join);
    }
    return joins;
}

void join_begin(Lowering *l, Scope *scope, const Instr *join) {
    const Value *whole = join->results.items[0];
    JoinedParts parts = join_parts(l->algebra, join);
    scope_allocate(l, scope, whole);
    VEC_EACH (part, parts)
        if (maker_of(l, part.tensor, whole))
            offer_memory(l, part.tensor, place_of_part(l, whole, part));
    map_put(l->c, &l->begun_joins, join, join);
}

bool join_end(Lowering *l, Scope *scope, const Instr *join) {
    if (!map_get(&l->begun_joins, join)) return false;
    Emitter *e = l->e;
    JoinedParts parts = join_parts(l->algebra, join);
    VEC_EACH (part, parts) {
        Step *to = place_of_part(l, join->results.items[0], part),
             *from = place_of(l, part.tensor)->address;
        Region is_elsewhere =
            emit_if(e, emit_binary(e, OP_NE, emit_cast(e, to, DT_I64), emit_cast(e, from, DT_I64)));
        lower_copy(l, part.tensor, to);
        if (map_get(&l->offered, part.tensor) && scope_give_up(l, scope, part.tensor))
            lower_free(l, from);
        emit_end(e, is_elsewhere);
    }
    return true;
}
