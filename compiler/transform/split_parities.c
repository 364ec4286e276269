// Where a step's work depends on `j % 2`, lanes would do both kinds of work under masks, and gather
// what they read. Here a step takes a whole period, in which each remainder is a constant.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { LONGEST_PERIOD = 4, FEWEST_STEPS = 32, LARGEST_CODE_OF_PERIOD = 400 };

typedef struct {
    Algebra *algebra;
    Value *axis;
    int64_t period;
    bool wraps; // Around an open size, which only `peel borders` can mend.
} Search;

static void note_index(Search *s, const Index *x);

static const Index *note_atom(void *data, const Atom *atom) {
    Search *s = data;
    if (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX) {
        note_index(s, atom->left);
        note_index(s, atom->right);
    } else if (atom->kind != ATOM_VALUE && index_is_const(atom->right)) {
        const Index *stride = index_stride(s->algebra, atom->left, s->axis);
        int64_t period = atom->right->constant;
        if (stride && index_is(stride, 1) && period <= LONGEST_PERIOD && period > s->period)
            s->period = period;
    } else if (atom->kind == ATOM_MOD) {
        s->wraps |= index_mentions(atom->left, s->axis);
    }
    return NULL;
}

static void note_index(Search *s, const Index *x) {
    if (!index_is_polynomial(x)) index_rewrite_atoms(s->algebra, x, note_atom, s);
}

static bool takes_part(const Value *part, const Value *condition) {
    if (condition == part) return true;
    if (!value_op(condition, OP_AND) && !value_op(condition, OP_OR) && !value_op(condition, OP_NOT))
        return false;
    VEC_EACH (operand, condition->def->operands)
        if (takes_part(part, operand)) return true;
    return false;
}

static bool branches_on(const void *test, const Instr *instr) {
    return instr->kind == IR_IF && takes_part(test, instr->operands.items[0]);
}

// The choices of a checkerboard would not become constants, and cost less than the shuffles would,
// unless the masks are wider than the elements.
static bool only_chooses_by_row(const Search *s, const Instr *test) {
    const Value *element = s->axis->block->yields.items[0];
    return dtype_bytes(element->type.dtype) >= 4 && test->kind == IR_NONNEG &&
           test->indices.items[0]->value_count > 1 && test->indices.items[0]->term_count == 1 &&
           !instr_any(s->axis->block->owner, branches_on, test->results.items[0]);
}

// Scheduling spreads x[j // 2] out from a shorter load. A remainder that only undoes a reshape
// leaves no trace in a position.
static bool note_periods(const void *search, const Instr *instr) {
    Search *s = (Search *)search;
    Algebra *a = s->algebra;
    if (only_chooses_by_row(s, instr)) return false;
    if (instr->kind == IR_INDEX || instr->kind == IR_NONNEG) note_index(s, instr->indices.items[0]);
    if (instr->kind != IR_READ) return false;
    const Index *position = access_position(a, instr);
    if (index_is_polynomial(position)) return false;
    for (int times = 2; times <= LONGEST_PERIOD; times *= 2) {
        const Index *repeated = index_div(a, index_var(a, s->axis), index_const(a, times));
        if (!index_mentions(index_sub(a, position, repeated), s->axis)) return false;
    }
    note_index(s, position);
    return false;
}

static bool is_simple_row(const Instr *nest) {
    if (nest->kind != IR_NEST || nest->traits & (HAS_WRITES | HAS_EFFECTS) ||
        nest->indices.count > 1 || nest->join_axis || nest->stays ||
        nest_steps(nest) < FEWEST_STEPS || !nest->results.count)
        return false;
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (!instr_is_light(instr)) return false;
    if (!block_yields_scalars(nest->blocks[0])) return false;
    return nest_all(nest, combine_stacks) || nest_all(nest, combine_folds);
}

static bool is_open(const Instr *nest) {
    return !index_is_known(nest_extent(nest)) &&
           !index_inside(nest_extent(nest), outermost_nest(nest));
}

// 0 if it has none that is worth taking.
static int64_t period_of(Algebra *a, const Instr *nest) {
    if (!is_simple_row(nest)) return 0;
    Search s = {.algebra = a, .axis = nest_axis(nest)};
    instr_any(nest, note_periods, &s);
    bool fits =
        s.period > 1 &&
        (index_is_multiple(a, nest_extent(nest), s.period) || (is_open(nest) && !s.wraps)) &&
        s.period * instr_code_size(nest) <= LARGEST_CODE_OF_PERIOD;
    return fits && !contraction_around(a->c, nest) ? s.period : 0;
}

static bool has_period(const void *algebra, const Instr *nest) {
    return period_of((Algebra *)algebra, nest);
}

static Value *flattened(Builder *b, Value *periods, const Index *steps) {
    const Index *at[2];
    Grid grid = ir_begin_grid(b, 1, &steps);
    index_unflatten(b->algebra, grid.axes[0], periods->type.sizes, 2, at);
    ir_yield(b, grid.nests[0], ir_read(b, periods, at), COMBINE_STACK);
    return ir_end_nest_here(b, grid.nests[0]).items[0];
}

static void split(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    int64_t period = period_of(a, old);
    const Index *steps = rewrite_index(r, nest_extent(old));
    Instr *nest =
        ir_begin_nest(b, index_div(a, steps, index_const(a, period)), nest_axis(old)->name);
    nest->flag = nest_all(old, combine_stacks);
    nest->runs_whole = old->runs_whole;
    ValueList values =
        rewrite_steps(r, old, index_scale(a, index_var(a, nest_axis(nest)), period), period);
    VEC_EACH (how, old->combines) ir_yield(b, nest, values.items[how_at], how);
    ValueList results = ir_end_nest_here(b, nest);
    VEC_EACH (result, results)
        rewrite_bind(r, old->results.items[result_at],
                     result->type.rank ? flattened(b, result, steps) : result);
}

typedef struct {
    Algebra *algebra;
    IndexList *needs;
} Needs;

static bool note_need(const void *data, const Instr *nest) {
    const Needs *n = data;
    int64_t period = period_of(n->algebra, nest);
    if (period && is_open(nest)) {
        const Index *rest =
            index_mod(n->algebra, nest_extent(nest), index_const(n->algebra, period));
        VEC_PUSH(n->algebra->c, *n->needs, index_scale(n->algebra, rest, -1));
    }
    return false;
}

static bool has_periods(const void *algebra, const Instr *kernel) {
    return outermost_nest(kernel) == kernel && instr_any(kernel, has_period, algebra);
}

static bool split_row(Rewriter *r, const Instr *nest) {
    bool splits = period_of(r->b.algebra, nest);
    if (splits) split(r, nest);
    return splits;
}

// Where the rows' length is open, the kernel as it was serves those that end within a period.
static void split_kernel(Rewriter *r, const Instr *kernel) {
    IndexList needs = {0};
    instr_any(kernel, note_need, &(Needs){r->b.algebra, &needs});
    Rewriter own = *r;
    Instr *versions = needs.count ? ir_begin_if(&own.b, rewrite_bounds(&own, needs)) : NULL;
    own.visit = split_row;
    rewrite_instr(&own, kernel);
    own.visit = NULL;
    if (versions) rewrite_else_copy(&own, versions, kernel);
}

Function *split_parities(const Function *f) {
    return rewrite_cpu_where(f, has_periods, split_kernel, f->algebra);
}
