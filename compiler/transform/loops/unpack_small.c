// Carries a small tensor through a loop or a branch as its elements. The state of a particle or a
// small system of equations then lives in registers, and a map over many of them can have lanes.
#include "transform/loops/unpack_small.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/passes.h"

int count_components(Type type, int first) {
    int64_t count = 1;
    for (int axis = first; axis < type.rank; axis++) {
        const Index *size = type.sizes[axis];
        if (!index_is_const(size) || size->constant < 0 || size->constant > MOST_COMPONENTS)
            return 0;
        count *= size->constant;
    }
    return count <= MOST_COMPONENTS ? (int)count : 0;
}

// How many scalars the value is to become, or 0 if it stays whole.
static int element_count(const Value *value) {
    return value->type.rank ? count_components(value->type, 0) : 0;
}

// Adds `value`, or its elements if `like` is small.
static void take_apart(Builder *b, ValueList *parts, Value *value, const Value *like) {
    int count = element_count(like);
    if (!count) VEC_PUSH(b->c, *parts, value);
    for (int position = 0; position < count; position++) {
        const Index *at[MAX_RANK];
        for (int axis = like->type.rank - 1, rest = position; axis >= 0; axis--) {
            at[axis] = index_const(b->algebra, rest % like->type.sizes[axis]->constant);
            rest /= (int)like->type.sizes[axis]->constant;
        }
        VEC_PUSH(b->c, *parts, ir_read(b, value, at));
    }
}

static ValueList take_all_apart(Rewriter *r, Value *const *old, ValueList like) {
    ValueList parts = {0};
    for (int i = 0; i < like.count; i++)
        take_apart(&r->b, &parts, rewrite_value(r, old[i]), like.items[i]);
    return parts;
}

// Takes the next of `*parts`, or as many as make a tensor like `like`.
static Value *put_together(Builder *b, Value ***parts, const Value *like) {
    int count = element_count(like);
    if (!count) return *(*parts)++;
    b->placement = like->placement;
    *parts += count;
    return ir_from_elements(b, (ValueList){*parts - count, count, count}, like->type);
}

static void bind_together(Rewriter *r, Value *const *old, int count, Value **parts) {
    for (int i = 0; i < count; i++) rewrite_bind(r, old[i], put_together(&r->b, &parts, old[i]));
}

static void unpack_if(Rewriter *r, const Instr *old) {
    Instr *branch = ir_begin_if(&r->b, rewrite_value(r, old->operands.items[0]));
    ValueList sides[2];
    for (int side = 0; side < 2; side++) {
        r->b.block = branch->blocks[side];
        rewrite_block(r, old->blocks[side]);
        sides[side] = take_all_apart(r, old->blocks[side]->yields.items, old->results);
    }
    bind_together(r, old->results.items, old->results.count,
                  ir_end_if(&r->b, branch, sides[0], sides[1]).items);
}

static void unpack_loop(Rewriter *r, const Instr *old) {
    const Block *body = old->blocks[0];
    ValueList firsts = take_all_apart(r, old->operands.items, old->results);
    Instr *loop =
        ir_begin_loop(&r->b, old->indices.count ? rewrite_index(r, nest_extent(old)) : NULL);
    rewrite_bind(r, nest_axis(old), nest_axis(loop));
    ir_carry_all(&r->b, loop, firsts);
    bind_together(r, body->params.items + 1, old->results.count, loop->blocks[0]->params.items + 1);
    rewrite_block(r, body);
    ValueList next = take_all_apart(r, body->yields.items + 1, old->results);
    ValueList lasts = ir_end_loop(&r->b, loop, rewrite_value(r, body->yields.items[0]), next);
    bind_together(r, old->results.items, old->results.count, lasts.items);
}

static void unpack_update(Rewriter *r, const Instr *old) {
    ValueList parts = take_all_apart(r, old->operands.items, old->results);
    VEC_EACH (instr, old->blocks[0]->instrs) {
        if (instr->kind == IR_WRITE)
            parts.items[access_position(r->b.algebra, instr)->constant] =
                rewrite_value(r, instr->operands.items[1]);
        else
            rewrite_instr(r, instr);
    }
    bind_together(r, old->results.items, 1, parts.items);
}

// One that is out of range is never reached, but is still there to be compiled.
static bool names_an_element(const Instr *write) {
    VEC_EACH (x, write->indices)
        if (!index_is_const(x) || x->constant < 0 ||
            x->constant >= write->operands.items[0]->type.sizes[x_at]->constant)
            return false;
    return true;
}

static bool sets_known_elements(const Instr *update) {
    const Value *result = update->results.items[0];
    if (!element_count(result) || value_on_gpu(result) || !update->parent->owner) return false;
    VEC_EACH (instr, update->blocks[0]->instrs) {
        if (!(instr->traits & HAS_WRITES)) continue;
        if (instr->kind != IR_WRITE || instr->flag || !names_an_element(instr) ||
            instr->operands.items[0]->block != instr->parent)
            return false;
    }
    return true;
}

static bool needs_memory(const void *unused, const Instr *instr) {
    (void)unused;
    return instr->kind == IR_UPDATE && !sets_known_elements(instr);
}

static bool carries_only_small(const Instr *instr) {
    if (instr->kind != IR_LOOP && instr->kind != IR_IF) return false;
    bool has_small = false;
    VEC_EACH (result, instr->results) {
        if (result->type.rank && !element_count(result)) return false;
        // The host would hold each element as a tensor of its own.
        if (placement_is_gpu(result->placement) && !outermost_nest(instr)) return false;
        has_small |= result->type.rank > 0;
    }
    bool is_repeated = instr->kind == IR_LOOP || instr->parent->owner;
    return has_small && is_repeated && !instr_any(instr, needs_memory, NULL);
}

// An update of what a loop keeps in memory is better done there.
static bool can_unpack(const void *unused, const Instr *instr) {
    (void)unused;
    if (instr->kind != IR_UPDATE) return carries_only_small(instr);
    const Instr *owner = instr->parent->owner;
    while (owner && owner->kind == IR_IF && carries_only_small(owner)) owner = owner->parent->owner;
    return sets_known_elements(instr) && owner &&
           (owner->kind == IR_NEST || carries_only_small(owner));
}

static void unpack(Rewriter *r, const Instr *instr) {
    if (instr->kind == IR_UPDATE)
        unpack_update(r, instr);
    else
        (instr->kind == IR_IF ? unpack_if : unpack_loop)(r, instr);
}

Function *unpack_small_tensors(const Function *f) {
    return rewrite_where(f, can_unpack, unpack, NULL);
}
