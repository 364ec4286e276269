// A network that is written for one sequence, and mapped over a batch, multiplies only vectors.
// This makes one loop of those, whose steps take the whole batch, as if it had been written so.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/recurrent/weights.h"

enum { LEAST_WEIGHTS = 1 << 10 }; // With fewer, each item is better off in a lane of its own.

// Products are not yet fused, so this cannot ask whether the read lies in a sum.
static bool reads_shared_matrix(const void *data, const Instr *read) {
    const Instr *loop = data;
    if (read->kind != IR_READ || read->indices.count != 2) return false;
    const Value *matrix = read->operands.items[0];
    VEC_EACH (subscript, read->indices) {
        const Value *axis = index_as_var(subscript);
        if (!axis || axis->def || axis == nest_axis(loop) || !instr_contains(loop, axis->block) ||
            !index_is_const(matrix->type.sizes[subscript_at]))
            return false;
    }
    return !instr_contains(outermost_nest(loop), matrix->block) &&
           type_elements(matrix->type) >= LEAST_WEIGHTS;
}

static bool is_network(const Instr *loop) {
    return loop_is_long_and_plain(loop) && !index_inside(nest_extent(loop), outermost_nest(loop)) &&
           instr_reduces(loop) && instr_any(loop, reads_shared_matrix, loop);
}

static bool can_be_stacked(const Maps *maps, const Instr *instr) {
    VEC_EACH (result, instr->results) {
        if (sizes_inside(result->type, maps->nests[0])) return false;
        if (result->type.rank + maps->count >= MAX_RANK || result->type.dtype == DT_STR ||
            result->low)
            return false;
    }
    return true;
}

// A branch or an inner loop might update a long sequence, which each step would then copy.
static bool can_be_lifted(const Maps *maps, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_DERIVE || (instr->kind == IR_MARK && !instr->flag)) return false;
        if (instr_is_light(instr)) continue;
        bool is_outer = block == maps_body(maps);
        if (!can_be_stacked(maps, instr) ||
            (!is_outer && (instr->kind == IR_IF || instr->kind == IR_LOOP)) ||
            (is_outer && is_network(instr) && !can_be_lifted(maps, instr->blocks[0])))
            return false;
    }
    return true;
}

static bool maps_network(const void *unused, const Instr *root) {
    (void)unused;
    if (root->kind != IR_NEST || outermost_nest(root) != root || !root->results.count ||
        root->traits & (HAS_WRITES | HAS_EFFECTS) || nest_steps(root) < 2)
        return false;
    Maps maps = maps_from(root);
    for (int i = 0; i + 1 < maps.count; i++)
        VEC_EACH (instr, maps.nests[i]->blocks[0]->instrs)
            if (instr != maps.nests[i + 1] && instr->traits & MAY_FAIL) return false;
    for (int i = 0; maps.count && i < maps_body(&maps)->instrs.count; i++)
        if (is_network(maps_body(&maps)->instrs.items[i]))
            return can_be_lifted(&maps, maps_body(&maps));
    return false;
}

typedef struct {
    const Value *old; // The update's parameter.
    Instr *update;
    const Grid *items;
} Writer;

static bool write_own_item(Rewriter *r, const Instr *write) {
    const Writer *w = r->pass;
    if (write->kind != IR_WRITE || write->operands.items[0] != w->old) return false;
    const Index *at[MAX_RANK];
    for (int axis = 0; axis < w->items->rank; axis++) at[axis] = w->items->axes[axis];
    VEC_EACH (subscript, write->indices)
        at[w->items->rank + subscript_at] = rewrite_index(r, subscript);
    rewrite_access(r, write, w->update->blocks[0]->params.items[0], at);
    return true;
}

// It stays an update, of all the items' tensors, so that it is still done in place.
static Value *lift_update(Rewriter *r, const Lifted *lifted, const Instr *old) {
    Value *base = lifted_tensor(lifted, old->operands.items[0]);
    if (!base) base = maps_for_all_steps(r, lifted, old->operands).items[0];
    Instr *update = ir_begin_update(&r->b, base);
    Grid items = maps_enter(r, lifted);
    ValueList used = instr_free_values(r->b.c, old);
    VEC_EACH (value, used) rewrite_slice(r, lifted->maps->nests[0], value);
    rewrite_block_with(r, old->blocks[0], write_own_item,
                       &(Writer){old->blocks[0]->params.items[0], update, &items});
    ir_end_grid(&r->b, &items, NULL, COMBINE_STACK);
    return ir_end_update(&r->b, update);
}

static ValueList lift(Rewriter *r, const Lifted *lifted, const Instr *part);

static ValueList lift_loop(Rewriter *r, const Lifted *outer, const Instr *old) {
    Builder *b = &r->b;
    const Block *body = old->blocks[0];
    ValueList firsts = maps_for_all_steps(r, outer, old->operands), next = {0};
    Instr *loop = ir_begin_loop(b, rewrite_index(r, nest_extent(old)));
    Lifted inner = {outer->maps, ir_values(b->c, outer->old.items, outer->old.count),
                    ir_values(b->c, outer->stored.items, outer->stored.count), old,
                    nest_axis(loop)};
    VEC_EACH (first, firsts) {
        VEC_PUSH(b->c, inner.old, body->params.items[first_at + 1]);
        VEC_PUSH(b->c, inner.stored, ir_carry(b, loop, first, first->type));
    }
    maps_lift_block(r, &inner, body, lift);
    for (int i = 1; i < body->yields.count; i++) {
        Value *tensor = lifted_tensor(&inner, body->yields.items[i]);
        if (!tensor)
            tensor = maps_for_all_steps(r, &inner, VALUES(b->c, body->yields.items[i])).items[0];
        VEC_PUSH(b->c, next, tensor);
    }
    return ir_end_loop(b, loop, ir_bool(b, true), next);
}

static ValueList lift(Rewriter *r, const Lifted *lifted, const Instr *part) {
    if (part->kind == IR_UPDATE) return VALUES(r->b.c, lift_update(r, lifted, part));
    if (part->kind == IR_LOOP && is_network(part)) return lift_loop(r, lifted, part);
    return maps_for_all_steps(r, lifted, part->results);
}

static void take_apart(Rewriter *r, const Instr *root) {
    Maps maps = maps_from(root);
    maps_take_apart(r, &maps, lift);
}

Function *lift_loops(const Function *f) {
    if (!function_holds(f, IR_LOOP) || function_uses_gpus(f)) return (Function *)f;
    return rewrite_where(f, maps_network, take_apart, NULL);
}
