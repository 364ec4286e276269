// A work array is often declared outside the loop that fills it anew at each step. Each step gets
// its own instead, so that it needs nothing of the last, and the loop may become a map.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"
#include "transform/loops/own_slices.h"

// The one write of an update, if each step of its nests makes it; otherwise NULL.
static const Instr *sure_write(const Instr *update) {
    const Instr *last = block_last_writer(update->blocks[0]);
    while (last && last->kind == IR_NEST) last = block_last_writer(last->blocks[0]);
    return last && last->kind == IR_WRITE && !last->flag ? last : NULL;
}

// Whether the loops and nests between the write and `step` each take it along one whole axis.
static bool reaches_all(const Instr *write, const Block *step) {
    const Index *const *sizes = write->operands.items[0]->type.sizes;
    int walked = 0;
    for (const Block *block = write->parent; block != step; block = block->parent) {
        const Instr *owner = block->owner;
        if (owner->kind == IR_UPDATE) continue;
        int axes = 0;
        VEC_EACH (subscript, write->indices)
            axes += index_as_var(subscript) == nest_axis(owner) &&
                    nest_extent(owner) == sizes[subscript_at];
        if (axes != 1) return false;
        walked++;
    }
    return walked == write->indices.count;
}

// What becomes of the tensor, if its only use is to be overwritten in that way; otherwise NULL.
static const Value *overwritten(const Uses *uses, const Value *tensor, const Block *step) {
    const Instr *user = uses_of(uses, tensor)->consumer;
    if (!user || uses_of(uses, tensor)->count != 1 || user->parent != tensor->block) return NULL;
    if (user->kind == IR_UPDATE) {
        const Instr *write = sure_write(user);
        return write && reaches_all(write, step) ? user->results.items[0] : NULL;
    }
    if (!loop_runs_to_limit(user)) return NULL;
    const Block *body = user->blocks[0];
    VEC_EACH (first, user->operands) {
        if (first != tensor || loop_resizes(user, first_at)) continue;
        const Value *next = overwritten(uses, body->params.items[first_at + 1], step);
        if (next == body->yields.items[first_at + 1] && uses_of(uses, next)->count == 1)
            return user->results.items[first_at];
    }
    return NULL;
}

static bool is_scratch(const Uses *uses, const Instr *loop, int position) {
    const Value *param = loop->blocks[0]->params.items[position + 1];
    return param->type.rank && !loop_resizes(loop, position) &&
           overwritten(uses, param, loop->blocks[0]);
}

// If the steps must stay in order anyway, they had better keep the one array.
static bool is_held_back_by_scratch(const void *uses, const Instr *loop) {
    Algebra *a = ((const Uses *)uses)->f->algebra;
    if (!loop_runs_to_limit(loop)) return false;
    bool *is_left_out = NEW_ARRAY(a->c, bool, loop->results.count), any = false;
    for (int i = 0; i < loop->results.count; i++) any |= is_left_out[i] = is_scratch(uses, loop, i);
    return any && own_slices_beside(a, loop, is_left_out, &(OwnSlices){0});
}

static void copy_with_own_scratch(Rewriter *r, const Block *body) {
    for (int i = 0; i < body->owner->results.count; i++) {
        const Value *param = body->params.items[i + 1];
        if (!is_scratch(r->pass, body->owner, i)) continue;
        Builder beside = r->b;
        beside.placement = param->placement;
        rewrite_bind(r, param, ir_zeros(&beside, rewrite_type(r, param->type)));
    }
    rewrite_block(r, body);
}

static void give_own(Rewriter *r, const Instr *loop) {
    rewrite_with_slots(r, loop, (Slots){0}, copy_with_own_scratch);
}

Function *own_scratch(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    Uses uses = uses_find(f);
    return rewrite_where(f, is_held_back_by_scratch, give_own, &uses);
}
