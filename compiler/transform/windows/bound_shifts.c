// A shift that is known only at run time may be any i64, so `j + shift` could wrap, and the index
// algebra must leave it alone where it is compared, clamped or divided. This adds a version for
// shifts of ordinary size, in which the row can be cut where a test changes, and needs no gathers.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { FARTHEST = 1 << 24, SHORTEST_ROW = 48, MOST_SHIFTS = 4, LARGEST = 300, DEEPEST = 5 };

// What sums of products are made of.
typedef struct {
    ValueList shifts;
    ValueList multiples; // Of those, made ahead of the nest. Each follows what it is made of.
    bool has_long_axis, has_data;
} Parts;

typedef struct {
    Algebra *algebra;
    const Instr *root;
    Parts found;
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
            parts->has_long_axis |=
                is_inside && !part->def && nest_steps(part->block->owner) >= SHORTEST_ROW;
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
    if (parts.has_data || !parts.has_long_axis) return;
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
    if (instr->kind != IR_READ) return false;
    VEC_EACH (subscript, instr->indices)
        for (int i = 0; i < subscript->value_count; i++)
            note_together(s, (ValueList){&subscript->values[i], 1, 1});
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

static bool find_shifts(Algebra *a, const Instr *root, Parts *found) {
    Search s = {.algebra = a, .root = root};
    if (root->kind != IR_NEST || !may_have_versions(root) ||
        root->traits & (HAS_WRITES | HAS_EFFECTS) || instr_size(root) > LARGEST)
        return false;
    instr_any(root, note_shifts, &s);
    *found = s.found;
    return found->shifts.count && found->shifts.count <= MOST_SHIFTS &&
           !sizes_a_result(root, found->shifts) && !sizes_a_result(root, found->multiples) &&
           !contraction_within(a->c, root);
}

static bool has_open_shifts(const void *algebra, const Instr *root) {
    return find_shifts((Algebra *)algebra, root, &(Parts){0});
}

static Value *are_near(Builder *b, ValueList shifts) {
    Value *all = ir_bool(b, true), *span = ir_int(b, DT_U64, 2 * (int64_t)FARTHEST);
    VEC_EACH (shift, shifts) {
        Value *raised = ir_binary(b, OP_ADD, shift, ir_int(b, DT_I64, FARTHEST));
        all = ir_binary(b, OP_AND, all, ir_binary(b, OP_LE, ir_cast(b, raised, DT_U64), span));
    }
    return all;
}

static void add_version(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    Parts old = {0};
    find_shifts(b->algebra, root, &old);
    ValueList shifts = rewrite_values(r, old.shifts), multiples = rewrite_values(r, old.multiples);
    Instr *branch = ir_begin_if(b, are_near(b, shifts));
    VEC_EACH (shift, old.shifts)
        rewrite_bind(r, shift, ir_within(b, shifts.items[shift_at], -FARTHEST, FARTHEST));
    VEC_EACH (multiple, old.multiples) rewrite_copy(r, multiple->def);
    // The nests inside it would find the same shifts.
    RewriteVisit visit = r->visit;
    r->visit = NULL;
    rewrite_copy(r, root);
    rewrite_bind_all(r, old.shifts, shifts);
    rewrite_bind_all(r, old.multiples, multiples);
    rewrite_else_copy(r, branch, root);
    r->visit = visit;
}

Function *bound_shifts(const Function *f) {
    Function *bounded = rewrite_cpu_where(f, has_open_shifts, add_version, f->algebra);
    return bounded == f ? bounded : hoist_checks(bounded);
}
