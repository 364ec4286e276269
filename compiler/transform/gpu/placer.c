#include "transform/gpu/placer.h"

#include "ir/nest.h"

const Placement *held_gpu(const Placer *p, const Value *old) {
    const Held *held = held_of(p, old);
    if (!old->type.rank) return held->gpu;
    return value_on_gpu(held->value) && !held->twin ? held->value->placement : NULL;
}

void hold(Placer *p, const Value *old, Value *value) {
    held_of(p, old)->value = value;
    rewrite_bind(&p->r, old, value);
}

Value *move_tensor(Builder *b, Value *tensor, const Placement *to, Value *beside) {
    const Placement *outer = b->placement;
    b->placement = to;
    Value *moved = ir_transfer(b, tensor, beside);
    b->placement = outer;
    return moved;
}

static Value *read_box(Builder *b, Value *box) {
    return ir_read(b, box, (const Index *[]){index_const(b->algebra, 0)});
}

void hold_box(Placer *p, const Value *old, Value *box) {
    Held *held = held_of(p, old);
    held->gpu = box->placement;
    held->box = box;
    if (!held->is_index) return;
    hold(p, old, bring(p, old, NULL));
    if (old->low && index_is_const(old->low)) held->value->low = old->low;
    held->gpu = NULL;
}

static void copy_plainly(Placer *p, const Instr *instr) {
    bool only_copied = p->only_copies;
    p->only_copies = true;
    rewrite_copy(&p->r, instr);
    p->only_copies = only_copied;
}

// A kernel while it is being built.
typedef struct {
    Placer *p;
    const Placement *gpu;
    ValueList needed; // Old values, each after those that it is computed from.
    ValueList given;  // For each, the new one or its box; NULL if the kernel computes it.
    bool is_floating;
} Kernel;

static bool stays_on_gpu(const Kernel *k, const Value *scalar) {
    const Placement *gpu = held_of(k->p, scalar)->gpu;
    return gpu && placements_equal(gpu, k->gpu);
}

static void need(Kernel *k, Value *old) {
    Compiler *c = k->p->r.b.c;
    VEC_EACH (known, k->needed)
        if (known == old) return;
    Value *given = held_of(k->p, old)->box;
    if (old->type.rank || !stays_on_gpu(k, old)) {
        given = bring(k->p, old, old->type.rank ? k->gpu : NULL);
    } else if (!given) {
        ValueList operands = instr_free_values(c, old->def);
        VEC_EACH (operand, operands) need(k, operand);
    }
    VEC_PUSH(c, k->needed, old);
    VEC_PUSH(c, k->given, given);
}

// Such a kernel runs where its tensors lie. Those that were made from nothing landed on the current
// GPU, and follow the others now.
static void gather_on_chosen_gpu(Kernel *k) {
    Value *anchor = NULL;
    VEC_EACH (given, k->given) {
        const Held *held = held_of(k->p, k->needed.items[given_at]);
        if (given && given->type.rank && !held->is_floating && !held->twin && !anchor)
            anchor = given;
    }
    k->is_floating = !anchor;
    VEC_EACH (given, k->given) {
        const Held *held = held_of(k->p, k->needed.items[given_at]);
        if (anchor && given && given->type.rank && (held->is_floating || held->twin))
            k->given.items[given_at] =
                move_tensor(&k->p->r.b, held->twin ? held->twin : given, k->gpu, anchor);
    }
}

static Kernel prepare_kernel(Placer *p, ValueList used, const Placement *gpu) {
    Kernel k = {.p = p, .gpu = gpu};
    VEC_EACH (old, used) need(&k, old);
    if (gpu->gpu == GPU_OF_OPERANDS) gather_on_chosen_gpu(&k);
    return k;
}

static Instr *open_kernel(Kernel *k, const Index *extent) {
    Placer *p = k->p;
    Builder *b = &p->r.b;
    b->placement = k->gpu;
    Instr *nest = ir_begin_nest(b, extent, NULL);
    VEC_EACH (old, k->needed) {
        Value *given = k->given.items[old_at];
        if (!given)
            copy_plainly(p, old->def);
        else
            rewrite_bind(&p->r, old,
                         given->type.rank > old->type.rank ? read_box(b, given) : given);
    }
    return nest;
}

static Value *box(Placer *p, const Value *old, const Placement *gpu) {
    Builder *b = &p->r.b;
    const Placement *outer = b->placement;
    Kernel k = prepare_kernel(p, VALUES(b->c, (Value *)old), gpu);
    Instr *nest = open_kernel(&k, index_const(b->algebra, 1));
    ir_yield(b, nest, rewrite_value(&p->r, old), COMBINE_STACK);
    Value *made = ir_end_nest(b, nest).items[0];
    b->placement = outer;
    return made;
}

static Value *bring_tensor(Builder *b, const Held *held, const Placement *where) {
    if (value_on_gpu(held->value) == placement_is_gpu(where)) return held->value;
    return held->twin ? held->twin : move_tensor(b, held->value, where, NULL);
}

Value *bring(Placer *p, const Value *old, const Placement *where) {
    Builder *b = &p->r.b;
    Held *held = held_of(p, old);
    if (old->type.rank) return bring_tensor(b, held, where);
    if (placement_is_gpu(where))
        return held->box && placements_equal(held->gpu, where) ? held->box : box(p, old, where);
    if (held->gpu && !(held->value && block_contains(held->value->block, b->block)))
        held->value = read_box(b, move_tensor(b, bring(p, old, held->gpu), NULL, NULL));
    return held->value;
}

void run_on_host(Placer *p, const Instr *instr) {
    Rewriter *r = &p->r;
    ValueList used = instr_free_values(r->b.c, instr), brought = {0};
    VEC_EACH (old, used) VEC_PUSH(r->b.c, brought, bring(p, old, NULL));
    rewrite_bind_all(r, used, brought);
    copy_plainly(p, instr);
    VEC_EACH (result, instr->results) hold(p, result, rewrite_value(r, result));
}

// Scheduling sees that this only changes the shape, and moves nothing.
static Value *only_row(Builder *b, Value *stacked) {
    return ir_row(b, stacked, index_const(b->algebra, 0));
}

static ValueList run_as_one_step(Kernel *k, const Instr *instr) {
    Builder *b = &k->p->r.b;
    Instr *nest = open_kernel(k, index_const(b->algebra, 1));
    copy_plainly(k->p, instr);
    VEC_EACH (result, instr->results)
        ir_yield(b, nest, rewrite_value(&k->p->r, result), COMBINE_STACK);
    ValueList results = ir_end_nest(b, nest);
    VEC_EACH (result, results)
        if (result->type.rank > 1) results.items[result_at] = only_row(b, result);
    return results;
}

static ValueList run_as_grid(Kernel *k, const Instr *old) {
    Rewriter *r = &k->p->r;
    Instr *nest = open_kernel(k, rewrite_index(r, nest_extent(old)));
    nest_axis(nest)->name = nest_axis(old)->name;
    nest->flag = old->flag;
    nest->stays = old->stays;
    nest->join_axis = old->join_axis;
    rewrite_bind_axis(r, old, index_var(r->b.algebra, nest_axis(nest)));
    VEC_EACH (instr, old->blocks[0]->instrs) copy_plainly(k->p, instr);
    VEC_EACH (yield, old->blocks[0]->yields)
        rewrite_yield(r, nest, old, yield_at, rewrite_value(r, yield));
    return ir_end_nest(&r->b, nest);
}

void run_on_gpu(Placer *p, const Instr *instr, const Placement *gpu) {
    bool is_grid = instr->kind == IR_NEST;
    VEC_EACH (result, instr->results) is_grid &= result->type.rank > 0;
    Kernel k = prepare_kernel(p, instr_free_values(p->r.b.c, instr), gpu);
    ValueList results = (is_grid ? run_as_grid : run_as_one_step)(&k, instr);
    VEC_EACH (old, instr->results) {
        held_of(p, old)->is_floating = k.is_floating;
        (old->type.rank ? hold : hold_box)(p, old, results.items[old_at]);
    }
}
