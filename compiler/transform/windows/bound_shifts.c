// A shift that is known only at run time may be any i64, so `j + shift` could wrap, and the index
// algebra must leave it alone where it is compared, clamped or divided. This adds a version for
// shifts of ordinary size, in which the row can be cut where a test changes, and needs no gathers.
// Where a shift is a window's width, narrow windows get a version too, with lanes across them. Wide
// ones have lanes of their own.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

#include <math.h>

enum { FARTHEST = 1 << 24, SHORTEST_ROW = 48, MOST_SHIFTS = 4, LARGEST = 300, DEEPEST = 5 };
enum { WIDEST = 63, WIDTHS_IN_ROW = 16, SHORTEST_ROW_OF_WINDOWS = 80 };

// What sums of products are made of.
typedef struct {
    ValueList shifts;
    ValueList multiples; // Of those, made ahead of the nest. Each follows what it is made of.
    double row;          // The most steps of an axis in them.
    bool has_data;
} Parts;

typedef struct {
    Algebra *algebra;
    const Instr *root;
    Parts found; // Its `row` is the shortest.
} Search;

static void add_once(Compiler *c, ValueList *list, Value *value) {
    VEC_EACH (other, *list)
        if (other == value) return;
    VEC_PUSH(c, *list, value);
}

static bool adds_or_multiplies(const Value *x) {
    return value_op(x, OP_ADD) || value_op(x, OP_SUB) || value_op(x, OP_MUL);
}

static bool is_multiple(const Value *x) {
    return adds_or_multiplies(x) && (value_def(x->def->operands.items[0], IR_CONST) ||
                                     value_def(x->def->operands.items[1], IR_CONST));
}

static void take_apart(const Search *s, Value *x, int depth, Parts *parts) {
    const Index *index = ir_as_index(s->algebra, x);
    for (int i = 0; i < index->value_count; i++) {
        Value *part = index->values[i];
        bool is_inside = instr_contains(s->root, part->block);
        if (part->low) {
            if (is_inside && !part->def)
                parts->row = fmax(parts->row, nest_steps(part->block->owner));
        } else if (depth && (is_inside ? adds_or_multiplies(part) : is_multiple(part))) {
            VEC_EACH (operand, part->def->operands) take_apart(s, operand, depth - 1, parts);
            if (!is_inside) add_once(s->algebra->c, &parts->multiples, part);
        } else if (is_inside) {
            parts->has_data = true;
        } else {
            add_once(s->algebra->c, &parts->shifts, part);
        }
    }
}

static void note_together(Search *s, ValueList sums) {
    Parts parts = {0};
    VEC_EACH (sum, sums) take_apart(s, sum, DEEPEST, &parts);
    if (parts.has_data || parts.row < SHORTEST_ROW) return;
    s->found.row = fmin(s->found.row, parts.row);
    VEC_EACH (shift, parts.shifts) add_once(s->algebra->c, &s->found.shifts, shift);
    VEC_EACH (multiple, parts.multiples) add_once(s->algebra->c, &s->found.multiples, multiple);
}

static bool compares(const Instr *instr) {
    return instr->kind == IR_OP && (instr->op == OP_LT || instr->op == OP_LE) &&
           instr->operands.items[0]->type.dtype == DT_I64;
}

static bool note_shifts(const void *search, const Instr *instr) {
    Search *s = (Search *)search;
    if (compares(instr)) note_together(s, instr->operands);
    if (instr->kind != IR_READ && instr->kind != IR_NEST) return false;
    VEC_EACH (subscript, instr->indices)
        for (int i = 0; i < subscript->value_count; i++)
            note_together(s, (ValueList){&subscript->values[i], 1, 1});
    return false;
}

// Whether it is a reduction whose length depends on one of the shifts.
static bool is_window(const void *search, const Instr *nest) {
    const Search *s = search;
    if (nest->kind != IR_NEST || nest == s->root || !nest_all(nest, combine_reduces)) return false;
    Parts parts = {0};
    const Index *extent = nest_extent(nest);
    for (int i = 0; i < extent->value_count; i++) take_apart(s, extent->values[i], DEEPEST, &parts);
    VEC_EACH (width, parts.shifts)
        VEC_EACH (shift, s->found.shifts)
            if (width == shift) return true;
    return false;
}

// The two versions' results must have one type.
static bool sizes_a_result(const Instr *root, ValueList values) {
    VEC_EACH (result, root->results)
        VEC_EACH (value, values)
            for (int axis = 0; axis < result->type.rank; axis++)
                if (index_mentions(result->type.sizes[axis], value)) return true;
    return false;
}

// A kernel; or for shifts that differ by row, a row so long that it repays a copy of its results.
static bool may_have_versions(const Instr *nest) {
    enum { LONG_ROW = 256 };
    if (outermost_nest(nest) == nest) return true;
    for (const Instr *outer = nest; outer; outer = outer->parent->owner)
        if (outer->kind == IR_NEST && (outer->stays || outer->join_axis)) return false;
    return nest_steps(nest) >= LONG_ROW;
}

static bool find_shifts(Algebra *a, const Instr *root, Search *s) {
    *s = (Search){.algebra = a, .root = root, .found.row = INFINITY};
    if (root->kind != IR_NEST || !may_have_versions(root) ||
        root->traits & (HAS_WRITES | HAS_EFFECTS) || instr_size(root) > LARGEST)
        return false;
    instr_any(root, note_shifts, s);
    const Parts *found = &s->found;
    return found->shifts.count && found->shifts.count <= MOST_SHIFTS &&
           !sizes_a_result(root, found->shifts) && !sizes_a_result(root, found->multiples) &&
           !contraction_within(a->c, root);
}

static bool has_open_shifts(const void *algebra, const Instr *root) {
    return find_shifts((Algebra *)algebra, root, &(Search){0});
}

typedef struct {
    int64_t low, high;
} Limits;

static Value *all_within(Builder *b, ValueList shifts, Limits limits) {
    Value *all = ir_bool(b, true), *span = ir_int(b, DT_U64, limits.high - limits.low);
    VEC_EACH (shift, shifts) {
        Value *raised = ir_binary(b, OP_SUB, shift, ir_int(b, DT_I64, limits.low));
        all = ir_binary(b, OP_AND, all, ir_binary(b, OP_LE, ir_cast(b, raised, DT_U64), span));
    }
    return all;
}

// Opens a branch, and copies the nest into its first side, for shifts within the limits.
static Instr *begin_version(Rewriter *r, const Search *s, Limits limits) {
    Builder *b = &r->b;
    const Parts *old = &s->found;
    ValueList shifts = rewrite_values(r, old->shifts);
    ValueList multiples = rewrite_values(r, old->multiples);
    Instr *branch = ir_begin_if(b, all_within(b, shifts, limits));
    VEC_EACH (shift, old->shifts)
        rewrite_bind(r, shift, ir_within(b, shifts.items[shift_at], limits.low, limits.high));
    VEC_EACH (multiple, old->multiples) rewrite_copy(r, multiple->def);
    rewrite_copy(r, s->root);
    rewrite_bind_all(r, old->shifts, shifts);
    rewrite_bind_all(r, old->multiples, multiples);
    return branch;
}

static void add_ordinary_version(Rewriter *r, const Search *s) {
    rewrite_else_copy(r, begin_version(r, s, (Limits){-FARTHEST, FARTHEST}), s->root);
}

static void add_narrow_version(Rewriter *r, const Search *s) {
    ValueList results = s->root->results;
    Limits limits = {0, (int64_t)fmin(s->found.row / WIDTHS_IN_ROW, WIDEST)};
    Instr *is_narrow = begin_version(r, s, limits);
    ValueList narrow = rewrite_values(r, results);
    r->b.block = is_narrow->blocks[1];
    add_ordinary_version(r, s);
    rewrite_bind_all(r, results, ir_end_if(&r->b, is_narrow, narrow, rewrite_values(r, results)));
}

static void add_versions(Rewriter *r, const Instr *root) {
    Search s;
    find_shifts(r->b.algebra, root, &s);
    // The nests inside it would find the same shifts.
    RewriteVisit visit = r->visit;
    r->visit = NULL;
    if (s.found.row >= SHORTEST_ROW_OF_WINDOWS && instr_any(root, is_window, &s))
        add_narrow_version(r, &s);
    else
        add_ordinary_version(r, &s);
    r->visit = visit;
}

Function *bound_shifts(const Function *f) {
    Function *bounded = rewrite_cpu_where(f, has_open_shifts, add_versions, f->algebra);
    return bounded == f ? bounded : hoist_checks(bounded);
}
