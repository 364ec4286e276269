// A shift that is known only at run time may be any i64, so `j + shift` could wrap, and the index
// algebra must leave it alone where it is compared, clamped or divided. This adds a version for
// shifts of ordinary size, in which the row can be cut where a test changes, and needs no gathers.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { FARTHEST = 1 << 24, SHORTEST_ROW = 48, MOST_SHIFTS = 4, LARGEST = 300, DEEPEST = 5 };

typedef struct {
    Algebra *algebra;
    const Instr *root;
    ValueList shifts;
} Search;

// What a sum of products is made of.
typedef struct {
    ValueList shifts;
    bool has_long_axis, has_data;
} Parts;

static void add_once(Compiler *c, ValueList *list, Value *value) {
    VEC_EACH (other, *list)
        if (other == value) return;
    VEC_PUSH(c, *list, value);
}

static void take_apart(const Search *s, Value *x, int depth, Parts *parts) {
    const Index *index = ir_as_index(s->algebra, x);
    for (int i = 0; i < index->value_count; i++) {
        Value *part = index->values[i];
        if (!instr_contains(s->root, part->block)) {
            if (!part->low) add_once(s->algebra->c, &parts->shifts, part);
        } else if (part->low) {
            parts->has_long_axis |= !part->def && nest_steps(part->block->owner) >= SHORTEST_ROW;
        } else if (depth &&
                   (value_op(part, OP_ADD) || value_op(part, OP_SUB) || value_op(part, OP_MUL))) {
            VEC_EACH (operand, part->def->operands) take_apart(s, operand, depth - 1, parts);
        } else {
            parts->has_data = true;
        }
    }
}

static void note_together(Search *s, ValueList sums) {
    Parts parts = {0};
    VEC_EACH (sum, sums) take_apart(s, sum, DEEPEST, &parts);
    if (parts.has_data || !parts.has_long_axis) return;
    VEC_EACH (shift, parts.shifts) add_once(s->algebra->c, &s->shifts, shift);
}

static bool compares(const Instr *instr) {
    return instr->kind == IR_OP && (instr->op == OP_LT || instr->op == OP_LE) &&
           instr->operands.items[0]->type.dtype == DT_I64;
}

static bool note_shifts(const void *search, const Instr *instr) {
    Search *s = (Search *)search;
    if (instr->kind == IR_READ)
        VEC_EACH (subscript, instr->indices)
            for (int i = 0; i < subscript->value_count; i++)
                note_together(s, (ValueList){&subscript->values[i], 1, 1});
    if (compares(instr)) note_together(s, instr->operands);
    return false;
}

// The two versions' results must have one type.
static bool sizes_a_result(const Search *s) {
    VEC_EACH (result, s->root->results)
        VEC_EACH (shift, s->shifts)
            for (int axis = 0; axis < result->type.rank; axis++)
                if (index_mentions(result->type.sizes[axis], shift)) return true;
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

static ValueList find_shifts(Algebra *a, const Instr *root) {
    Search s = {.algebra = a, .root = root};
    if (root->kind != IR_NEST || !may_have_versions(root) ||
        root->traits & (HAS_WRITES | HAS_EFFECTS) || instr_size(root) > LARGEST)
        return s.shifts;
    instr_any(root, note_shifts, &s);
    if (s.shifts.count > MOST_SHIFTS || sizes_a_result(&s) ||
        (s.shifts.count && contraction_within(a->c, root)))
        return (ValueList){0};
    return s.shifts;
}

static bool has_open_shifts(const void *algebra, const Instr *root) {
    return find_shifts((Algebra *)algebra, root).count;
}

static void add_version(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    ValueList shifts = find_shifts(b->algebra, root), given = rewrite_values(r, shifts);
    Value *are_near = ir_bool(b, true);
    VEC_EACH (shift, given) {
        Value *raised =
            ir_cast(b, ir_binary(b, OP_ADD, shift, ir_int(b, DT_I64, FARTHEST)), DT_U64);
        are_near = ir_binary(b, OP_AND, are_near,
                             ir_binary(b, OP_LE, raised, ir_int(b, DT_U64, 2 * FARTHEST)));
    }
    Instr *branch = ir_begin_if(b, are_near);
    VEC_EACH (shift, shifts)
        rewrite_bind(r, shift, ir_within(b, given.items[shift_at], -FARTHEST, FARTHEST));
    // The nests inside it would find the same shifts.
    RewriteVisit visit = r->visit;
    r->visit = NULL;
    rewrite_copy(r, root);
    rewrite_bind_all(r, shifts, given);
    rewrite_else_copy(r, branch, root);
    r->visit = visit;
}

Function *bound_shifts(const Function *f) {
    Function *bounded = rewrite_cpu_where(f, has_open_shifts, add_version, f->algebra);
    return bounded == f ? bounded : hoist_checks(bounded);
}
