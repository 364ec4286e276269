// Gives each step of a root tallies of its own, which it yields. That keeps the step's work
// together, and serves whatever cannot be stacked: loops, and rows whose length changes.
//
// Subscripts that are the same throughout a step are left out of its tally, so a step that adds to
// its own row has only that row. If all steps add to one large tally, a chunk of them shares a
// copy.
#include "transform/gradient/contribution.h"

#include "ir/nest.h"

#include <math.h>

// Over all the copies of shared tallies.
enum { MOST_ELEMENTS = 1 << 24, MOST_CHUNKS = 64, ELEMENTS_A_CYCLE = 4 };

typedef struct {
    const Value *old;
    const Index *fixed[MAX_RANK]; // For each axis of the old tally, its old subscript or NULL.
    bool is_shared;               // None of those depends on the step.
    bool has_rows;                // It has a first axis for the steps of a chunk.
    const Index *row;
    Value *tally;
    Value *yielded;
} Local;
typedef VEC(Local *) Locals;

static bool is_fixed_in_step(const Index *x, const Instr *root) {
    for (int i = 0; i < x->value_count; i++)
        if (x->values[i] != nest_axis(root) && instr_contains(root, x->values[i]->block))
            return false;
    return true;
}

static Local describe(const Contribution *c) {
    Local local = {.old = c->tally, .is_shared = true};
    for (int axis = 0; axis < c->add->indices.count; axis++) {
        const Index *subscript = c->add->indices.items[axis];
        if (!is_fixed_in_step(subscript, c->root)) continue;
        local.fixed[axis] = subscript;
        local.is_shared &= !index_mentions(subscript, nest_axis(c->root));
    }
    return local;
}

static Type local_type(Compiler *c, const Local *local) {
    const Index *sizes[MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < local->old->type.rank; axis++)
        if (!local->fixed[axis]) sizes[rank++] = local->old->type.sizes[axis];
    return ir_type(c, local->old->type.dtype, rank, sizes);
}

bool wants_local_tallies(Compiler *c, Contributions contributions) {
    enum { SMALL_TALLY = 4096 };
    bool any_heavy = false, any_shared = false;
    VEC_EACH (contribution, contributions) {
        Local local = describe(contribution);
        Type type = local_type(c, &local);
        any_heavy |= contribution->is_heavy;
        any_shared |= local.is_shared && type.rank &&
                      (contribution->is_heavy || type_elements(type) > SMALL_TALLY);
    }
    return any_heavy && (!any_shared || !is_stackable(c, contributions));
}

// A matrix for each step would cost more than making it did. It is left to the next round.
static bool is_plain_product(Compiler *c, const Contribution *contribution) {
    enum { FEWEST_ELEMENTS = 64 };
    Local local = describe(contribution);
    Type type = local_type(c, &local);
    return !contribution->is_heavy && local.is_shared && type.rank > 1 &&
           type_elements(type) >= FEWEST_ELEMENTS;
}

static Local *local_for(Settler *s, Locals *locals, const Contribution *c) {
    Local wanted = describe(c);
    VEC_EACH (local, *locals) {
        bool is_same = local->old == wanted.old;
        for (int axis = 0; axis < MAX_RANK; axis++)
            is_same &= local->fixed[axis] == wanted.fixed[axis];
        if (is_same) return local;
    }
    VEC_PUSH(s->c, *locals, compiler_copy(s->c, &wanted, sizeof wanted));
    return VEC_LAST(*locals);
}

// 0 if every step can have its own copies.
static int64_t chunk_count(Settler *s, const Instr *root, Locals locals) {
    double elements = 0;
    bool is_known = index_is_known(nest_extent(root));
    VEC_EACH (local, locals) {
        Type type = local_type(s->c, local);
        if (!local->is_shared || !type.rank) continue;
        elements += type_elements(type);
        is_known &= index_is_known(index_product(s->r.b.algebra, type.sizes, type.rank));
    }
    // Clearing and adding up the copies must not dwarf the work itself.
    double most =
        is_known ? fmin(MOST_ELEMENTS, ELEMENTS_A_CYCLE * instr_cycles(root)) : MOST_ELEMENTS;
    if (!elements || (is_known && elements * nest_steps(root) <= most)) return 0;
    return (int64_t)fmax(fmin(most / elements, MOST_CHUNKS), 1);
}

bool add_locally(Settler *s, const Instr *add) {
    if (s->is_slicing) return add->kind == IR_ADD_TO;
    const Local *local = map_get(&s->local, add);
    if (!local) return false;
    const Index *at[MAX_RANK] = {local->row};
    int count = local->has_rows;
    for (int axis = 0; axis < add->indices.count; axis++)
        if (!local->fixed[axis]) at[count++] = rewrite_index(&s->r, add->indices.items[axis]);
    ir_add_to(&s->r.b, local->tally, at, rewrite_value(&s->r, add->operands.items[1]));
    return true;
}

static void open_tallies(Settler *s, Locals locals, const Index *rows) {
    VEC_EACH (local, locals) {
        Type type = rewrite_type(&s->r, local_type(s->c, local));
        const Index *sizes[MAX_RANK] = {rows};
        local->has_rows = rows && !local->is_shared;
        for (int axis = 0; axis < type.rank; axis++)
            sizes[axis + local->has_rows] = type.sizes[axis];
        local->tally =
            ir_tally(&s->r.b, ir_type(s->c, type.dtype, type.rank + local->has_rows, sizes));
    }
}

static void run_chunk(Settler *s, const Instr *root, Locals locals, const Index *first,
                      const Index *rows) {
    Builder *b = &s->r.b;
    Algebra *a = b->algebra;
    const Index *left = index_sub(a, rewrite_index(&s->r, nest_extent(root)), first);
    Instr *loop = ir_begin_loop(b, index_min(a, left, rows));
    const Index *row = index_var(a, nest_axis(loop));
    VEC_EACH (local, locals) local->row = row;
    rewrite_bind_axis(&s->r, root, index_add(a, first, row));
    rewrite_block(&s->r, root->blocks[0]);
    ir_end_loop(b, loop, ir_bool(b, true), (ValueList){0});
}

// Adds what the steps have yielded to the tally. A fixed subscript may have been under a condition.
static void add_yielded(Settler *s, const Instr *root, const Local *local, const Index *rows) {
    Builder *b = &s->r.b;
    Algebra *a = b->algebra;
    Value *tally = rewrite_value(&s->r, local->old), *inside = ir_bool(b, true);
    const Index *from[MAX_RANK], *to[MAX_RANK];
    int count = 0;
    OpenList open = {0};
    if (!local->is_shared) {
        open_old_nest(s, &open, root, root, COMBINE_SUM);
        const Index *step = index_var(a, nest_axis(open.items[0].instr));
        from[count++] = rows ? index_div(a, step, rows) : step;
        if (rows) from[count++] = index_mod(a, step, rows);
    } else if (local->yielded->type.rank) {
        from[count++] = open_axis(s, &open, local->yielded->type.sizes[0], COMBINE_SUM);
    }
    for (int axis = 0; axis < tally->type.rank; axis++) {
        if (!local->fixed[axis]) {
            from[count++] = to[axis] = open_axis(s, &open, tally->type.sizes[axis], COMBINE_SUM);
            continue;
        }
        to[axis] = rewrite_index(&s->r, local->fixed[axis]);
        const Index *room = index_sub(a, index_offset(a, tally->type.sizes[axis], -1), to[axis]);
        inside = ir_binary(b, OP_AND, inside, ir_nonnegative(b, to[axis]));
        inside = ir_binary(b, OP_AND, inside, ir_nonnegative(b, room));
    }
    open_guard(s, &open, inside, 0);
    ir_add_to(b, tally, to, ir_read(b, local->yielded, from));
    close_all(s, &open, NULL);
}

void localise(Settler *s, Contributions contributions) {
    Builder *b = &s->r.b;
    Algebra *a = b->algebra;
    const Instr *root = contributions.items[0]->root;
    Locals locals = {0};
    VEC_EACH (c, contributions)
        if (!is_plain_product(s->c, c)) map_put(s->c, &s->local, c->add, local_for(s, &locals, c));
    int64_t chunks = chunk_count(s, root, locals);
    const Index *steps = rewrite_index(&s->r, nest_extent(root)), *rows = NULL;
    if (chunks && root->results.count) {
        // It was localised for deeper tallies, and a loop cannot yield those.
        s->is_slicing = true;
        rewrite_copy(&s->r, root);
        s->is_slicing = false;
    }
    if (chunks) {
        rows = index_max(a, index_ceil_div(a, steps, chunks), index_const(a, 1));
        steps = index_div_up(a, steps, rows);
    }
    Instr *nest = ir_begin_nest(b, steps, nest_axis(root)->name);
    const Index *axis = index_var(a, nest_axis(nest));
    open_tallies(s, locals, rows);
    if (chunks) {
        run_chunk(s, root, locals, index_mul(a, axis, rows), rows);
    } else {
        rewrite_bind_axis(&s->r, root, axis);
        rewrite_block(&s->r, root->blocks[0]);
    }
    VEC_EACH (local, locals) {
        bool is_summed = local->is_shared && !local->tally->type.rank;
        ir_yield(b, nest, ir_total(b, local->tally), is_summed ? COMBINE_SUM : COMBINE_STACK);
    }
    for (int i = 0; !chunks && i < root->results.count; i++)
        rewrite_yield(&s->r, nest, root, i, rewrite_value(&s->r, root->blocks[0]->yields.items[i]));
    ValueList yielded = ir_end_nest_here(b, nest);
    for (int i = 0; !chunks && i < root->results.count; i++)
        rewrite_bind(&s->r, root->results.items[i], yielded.items[locals.count + i]);
    for (int i = 0; i < locals.count; i++) {
        locals.items[i]->yielded = yielded.items[i];
        add_yielded(s, root, locals.items[i], rows);
    }
}
