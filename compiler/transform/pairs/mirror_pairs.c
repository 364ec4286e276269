// In a sum over all pairs, such as an n-body force, the costly part of a term is often the same for
// (i, j) as for (j, i). Here the steps are cut into blocks. Where two blocks meet, one sums its
// terms and keeps that part, and the other then makes its own terms from what was kept.
//
// The blocks meet in rounds, as in a tournament. So no two meetings of a round add to the same
// totals, and the order of the additions depends on the size alone.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"
#include "transform/pairs/common.h"

enum {
    FEWEST_STEPS = 1000,
    BLOCK = 128,
    STRIP = 32, // Steps of a block that go at once. What they keep stays in the first cache.
    MOST_NARROW_STEPS = 8192, // Beyond these a float total would round too often.
};

typedef struct {
    const Index *first, *count;
} Steps;

typedef struct {
    const Value *tensor;
    int axis;
    Value *copy;
} Turned;

typedef struct {
    Rewriter *r;
    Common common;
    const Instr *outer, *inner;
    const Index *total, *blocks;
    DType wide; // Of the totals.
    VEC(Turned) turned;
    Instr *update;
    Value *totals; // A row for each result.
} Mirror;

// Which subscript of a read from outside is one of the two axes, if that is not its last; or -1.
static int strided_axis(const Mirror *m, const Instr *read) {
    if (read->kind != IR_READ || instr_contains(m->outer, read->operands.items[0]->block))
        return -1;
    for (int axis = 0; axis < read->indices.count - 1; axis++) {
        const Value *subscript = index_as_var(read->indices.items[axis]);
        if (subscript != nest_axis(m->outer) && subscript != nest_axis(m->inner)) continue;
        return index_is_const(read->indices.items[read->indices.count - 1]) ? axis : -1;
    }
    return -1;
}

static Turned *turned_for(const Mirror *m, const Instr *read) {
    int axis = strided_axis(m, read);
    for (int i = 0; axis >= 0 && i < m->turned.count; i++)
        if (m->turned.items[i].tensor == read->operands.items[0] && m->turned.items[i].axis == axis)
            return &m->turned.items[i];
    return NULL;
}

// Both axes take their turn in the lanes, so points in rows are copied into columns.
static bool turn_points(const void *mirror, const Instr *read) {
    Mirror *m = (Mirror *)mirror;
    int axis = strided_axis(m, read);
    if (axis < 0 || turned_for(m, read)) return false;
    const Value *tensor = read->operands.items[0];
    Value *copy = ir_move_axis(&m->r->b, rewrite_value(m->r, tensor), axis, tensor->type.rank - 1);
    VEC_PUSH(m->r->b.c, m->turned, ((Turned){tensor, axis, copy}));
    return false;
}

static bool read_turned(Rewriter *r, const Instr *read) {
    const Turned *turned = turned_for(r->pass, read);
    if (!turned) return false;
    IndexList at = rewrite_indices(r, read->indices);
    indices_move(at.items, turned->axis, at.count - 1);
    rewrite_access(r, read, turned->copy, at.items);
    return true;
}

// As rewrite_slice, for axes that differ.
static Value *copy_apart(const Mirror *m, const Value *old) {
    const Value *source = pairs_apart(&m->common.pairs, old);
    if (source != old) {
        rewrite_bind(m->r, old, copy_apart(m, source));
    } else if (!rewrite_is_bound(m->r, old) && instr_contains(m->outer, old->block)) {
        ValueList used = instr_free_values(m->r->b.c, old->def);
        VEC_EACH (operand, used) copy_apart(m, operand);
        rewrite_instr(m->r, old->def);
    }
    return rewrite_value(m->r, old);
}

static Instr *open_steps(const Mirror *m, const Instr *old, Steps steps) {
    Builder *b = &m->r->b;
    Instr *nest = ir_begin_nest(b, steps.count, nest_axis(old)->name);
    rewrite_bind_axis(m->r, old,
                      index_add(b->algebra, steps.first, index_var(b->algebra, nest_axis(nest))));
    return nest;
}

static void yield_terms(const Mirror *m, Instr *nest) {
    VEC_EACH (term, m->inner->blocks[0]->yields)
        ir_yield(&m->r->b, nest, copy_apart(m, term), COMBINE_SUM);
}

static void add_sums(const Mirror *m, const Index *step, ValueList sums) {
    Builder *b = &m->r->b;
    for (int i = 0; i < m->inner->results.count; i++) {
        const Index *at[] = {index_const(b->algebra, i), step};
        ir_write(b, m->update, at, ir_cast(b, sums.items[i], m->wide), true);
    }
}

// Gives a table of each kept value.
static ValueList sum_and_keep(const Mirror *m, Steps own, Steps others) {
    Builder *b = &m->r->b;
    rewrite_forget(m->r, m->outer);
    Instr *outer = open_steps(m, m->outer, own), *inner = open_steps(m, m->inner, others);
    yield_terms(m, inner);
    VEC_EACH (kept, m->common.kept) ir_yield(b, inner, copy_apart(m, kept), COMBINE_STACK);
    inner->stays = outer->stays = true;
    ValueList made = ir_end_nest_here(b, inner);
    add_sums(m, rewrite_axis(m->r, m->outer), made);
    for (int i = m->inner->results.count; i < made.count; i++)
        ir_yield(b, outer, made.items[i], COMBINE_STACK);
    return ir_end_nest_here(b, outer);
}

static void sum_from_kept(Mirror *m, Steps own, Steps others, ValueList tables) {
    Builder *b = &m->r->b;
    rewrite_forget(m->r, m->outer);
    Instr *outer = open_steps(m, m->outer, own), *inner = open_steps(m, m->inner, others);
    const Index *at[] = {index_var(b->algebra, nest_axis(inner)),
                         index_var(b->algebra, nest_axis(outer))};
    VEC_EACH (kept, m->common.kept) {
        Value *value = ir_read(b, tables.items[kept_at], at);
        bool is_negated = pairs_likeness(&m->common.pairs, kept) == NEGATED;
        rewrite_bind(m->r, kept, is_negated ? ir_unary(b, OP_NEG, value) : value);
    }
    yield_terms(m, inner);
    add_sums(m, rewrite_axis(m->r, m->outer), ir_end_nest(b, inner));
    ir_end_nest_here(b, outer);
}

static Steps block_steps(const Mirror *m, const Index *block) {
    Algebra *a = m->r->b.algebra;
    const Index *first = index_scale(a, block, BLOCK), *whole = index_const(a, BLOCK);
    if (index_is_multiple(a, m->total, BLOCK)) return (Steps){first, whole};
    const Index *left = index_max(a, index_sub(a, m->total, first), index_const(a, 0));
    return (Steps){first, index_min(a, left, whole)};
}

static void meet(Mirror *m, Steps own, Steps others) {
    Builder *b = &m->r->b;
    Chunks strips = chunks_begin(b, own.count, index_const(b->algebra, STRIP));
    Steps strip = {index_add(b->algebra, own.first, strips.first), strips.count};
    sum_from_kept(m, others, strip, sum_and_keep(m, strip, others));
    ir_end_nest_here(b, strips.nest);
}

// An odd number of blocks stand in a ring, and those on either side of one of them meet. That one
// meets the block that is left over, if there is any.
static void run_round(Mirror *m, const Index *middle, const Index *ring) {
    Builder *b = &m->r->b;
    Algebra *a = b->algebra;
    const Index *one = index_const(a, 1), *two = index_const(a, 2);
    Instr *meetings = ir_begin_nest(b, index_div(a, m->blocks, two), "meeting");
    meetings->flag = meetings->writes_apart = true;
    const Index *reach =
        index_add(a, index_var(a, nest_axis(meetings)), index_mod(a, m->blocks, two));
    const Index *is_middle = index_sub(a, one, index_min(a, reach, one));
    const Index *other = index_max(a, index_mod(a, index_sub(a, middle, reach), ring),
                                   index_mul(a, is_middle, ring));
    meet(m, block_steps(m, index_mod(a, index_add(a, middle, reach), ring)), block_steps(m, other));
    ir_end_nest_here(b, meetings);
}

static Value *run_rounds(Mirror *m, Value *totals) {
    Builder *b = &m->r->b;
    Algebra *a = b->algebra;
    const Index *odd = index_mod(a, m->blocks, index_const(a, 2));
    const Index *ring =
        index_max(a, index_add(a, index_offset(a, m->blocks, -1), odd), index_const(a, 1));
    Instr *loop = ir_begin_loop(b, ring);
    m->update = ir_begin_update(b, ir_carry(b, loop, totals, totals->type));
    run_round(m, index_var(a, nest_axis(loop)), ring);
    Value *next = ir_end_update(b, m->update);
    return ir_end_loop(b, loop, ir_bool(b, true), VALUES(b->c, next)).items[0];
}

// The old nest sums over its own block alone, and adds what the meetings came to.
static bool finish_sums(Rewriter *r, const Instr *instr) {
    const Mirror *m = r->pass;
    if (instr != m->inner) return read_turned(r, instr);
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *step = rewrite_axis(r, m->outer);
    Steps own = block_steps(m, index_div(a, step, index_const(a, BLOCK)));
    ValueList sums = chunks_reduce(r, &(Chunks){.first = own.first, .count = own.count}, instr);
    VEC_EACH (result, instr->results) {
        const Index *at[] = {index_const(a, result_at), step};
        Value *sum = ir_binary(b, OP_ADD, ir_cast(b, sums.items[result_at], m->wide),
                               ir_read(b, m->totals, at));
        rewrite_bind(r, result, ir_cast(b, sum, result->type.dtype));
    }
    return true;
}

static bool find_sum(Algebra *a, const Instr *outer, Common *common) {
    if (outer->kind != IR_NEST) return false;
    const Index *steps = nest_extent(outer);
    if (index_is_const(steps) && steps->constant < FEWEST_STEPS) return false;
    VEC_EACH (inner, outer->blocks[0]->instrs)
        if (find_common(a, inner, common)) return true;
    return false;
}

static bool has_sum(const void *algebra, const Instr *outer) {
    return find_sum((Algebra *)algebra, outer, &(Common){0});
}

static void mirror(Rewriter *r, const Instr *outer) {
    Rewriter own = *r;
    Builder *b = &own.b;
    Algebra *a = b->algebra;
    Mirror m = {.r = &own, .outer = outer, .total = rewrite_index(r, nest_extent(outer))};
    find_sum(a, outer, &m.common);
    m.inner = m.common.pairs.inner;
    m.wide = m.inner->results.items[0]->type.dtype;
    if (m.wide == DT_F32 && !ir_proves(b, index_sub(a, index_const(a, MOST_NARROW_STEPS), m.total)))
        m.wide = DT_F64;
    own.visit = finish_sums;
    own.pass = &m;
    instr_any(outer, turn_points, &m);
    m.blocks = index_ceil_div(a, m.total, BLOCK);
    const Index *sizes[] = {index_const(a, m.inner->results.count), m.total};
    m.totals = run_rounds(&m, ir_zeros(b, ir_type(b->c, m.wide, 2, sizes)));
    rewrite_forget(r, outer);
    rewrite_copy(&own, outer);
}

static void mirror_if_long(Rewriter *r, const Instr *outer) {
    const Index *steps = rewrite_index(r, nest_extent(outer));
    if (index_is_const(steps)) {
        mirror(r, outer);
        return;
    }
    Instr *branch =
        ir_begin_if(&r->b, ir_nonnegative(&r->b, index_offset(r->b.algebra, steps, -FEWEST_STEPS)));
    mirror(r, outer);
    rewrite_else_copy(r, branch, outer);
}

Function *mirror_pairs(const Function *f) {
    return rewrite_where(f, has_sum, mirror_if_long, f->algebra);
}
