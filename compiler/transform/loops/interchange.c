// `for c { for t { y[t, c] = f(y[t - 1, c]) } }` runs a recurrence down each column, a cache line
// at a time. The columns keep to themselves, so here the loops change places, and each step takes a
// whole row. What comes before and after the inner loop gets a loop over the columns of its own,
// and scalars pass between the three in rows.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/loops/own_slices.h"

typedef struct {
    Algebra *algebra;
    const Instr *columns, *steps;
    int position; // Of the inner loop, in the outer one's body.
    OwnSlices own;
    ValueList before, after; // Each carried tensor, on either side of the inner loop.
    ValueList handed;        // The scalars that are made before it, and used in it or after it.
} Crossing;

static const Block *outer_body(const Crossing *x) { return x->columns->blocks[0]; }

// Which of the outer loop's tensors it is a version of, or -1.
static int tensor_of(const Crossing *x, const Value *value) {
    const OwnSlice *slice = map_get(&x->own.versions, value);
    return slice ? (int)(slice - x->own.slices) : -1;
}

static bool is_among(ValueList values, const Value *value) {
    VEC_EACH (each, values)
        if (each == value) return true;
    return false;
}

static bool is_inner_loop(const void *outer, const Instr *instr) {
    return instr != outer && (instr->kind == IR_LOOP || instr->kind == IR_NEST);
}

static bool find_steps(Crossing *x) {
    VEC_EACH (instr, outer_body(x)->instrs) {
        if (!instr_any(instr, is_inner_loop, NULL)) continue;
        if (x->steps) return false;
        x->steps = instr;
        x->position = instr_at;
    }
    return x->steps && loop_runs_to_limit(x->steps) && !loop_resizes_any(x->steps) &&
           !index_inside(nest_extent(x->steps), x->columns) &&
           !instr_any(x->steps, is_inner_loop, x->steps);
}

// Whether the inner loop writes down a column, and no step looks beyond its own.
static bool keeps_to_columns(const Crossing *x) {
    bool writes_column = false;
    VEC_EACH (result, x->columns->results) {
        const OwnSlice *slice = &x->own.slices[result_at];
        int last = result->type.rank - 1;
        if (last < 0) return false;
        VEC_EACH (read, slice->reads)
            if (!own_slice_holds(x->algebra, slice, read)) return false;
        VEC_EACH (write, slice->writes)
            writes_column |= last && slice->axis == last && !slice->width[last] &&
                             instr_contains(x->steps, write->parent);
    }
    return writes_column;
}

// Follows the tensors up to the inner loop and through it. An integer that is made on the way might
// be part of a subscript, which a row could not hand on.
static bool find_versions(Crossing *x) {
    Compiler *c = x->algebra->c;
    x->before = ir_values(c, outer_body(x)->params.items + 1, x->columns->results.count);
    for (int i = 0; i < x->position; i++) {
        const Instr *instr = outer_body(x)->instrs.items[i];
        VEC_EACH (result, instr->results) {
            DType t = result->type.dtype;
            if (tensor_of(x, result) >= 0)
                x->before.items[tensor_of(x, result)] = result;
            else if (result->type.rank || t == DT_STR || (t == DT_I64 && !instr_is_symbolic(instr)))
                return false;
        }
    }
    x->after = ir_values(c, x->before.items, x->before.count);
    VEC_EACH (first, x->steps->operands) {
        Value *last = x->steps->results.items[first_at];
        int tensor = tensor_of(x, first);
        if (last->low || last->type.dtype == DT_STR ||
            (first->type.rank && (tensor < 0 || x->after.items[tensor] != first)))
            return false;
        if (first->type.rank) x->after.items[tensor] = last;
    }
    return true;
}

static bool is_made_early(const Crossing *x, const Value *value) {
    if (value->block != outer_body(x) || value == nest_axis(x->columns)) return false;
    for (int i = x->position; i < outer_body(x)->instrs.count; i++)
        if (value->def == outer_body(x)->instrs.items[i]) return false;
    return true;
}

// False if one is a version of a tensor that has since been replaced.
static bool note_uses(Crossing *x, ValueList used) {
    VEC_EACH (value, used) {
        if (!is_made_early(x, value)) continue;
        if (value->type.rank && !is_among(x->after, value)) return false;
        if (!value->type.rank && !instr_is_symbolic(value->def) && !is_among(x->handed, value))
            VEC_PUSH(x->algebra->c, x->handed, value);
    }
    return true;
}

static bool note_uses_from(Crossing *x, const Block *block, int first) {
    for (int i = first; i < block->instrs.count; i++)
        if (!note_uses(x, instr_free_values(x->algebra->c, block->instrs.items[i]))) return false;
    return note_uses(x, values_after_first(block->yields));
}

static bool find_crossing(Algebra *a, const Instr *columns, Crossing *x) {
    enum { FEWEST_COLUMNS = 16, FEWEST_STEPS = 16 };
    *x = (Crossing){.algebra = a, .columns = columns};
    if (!loop_runs_to_limit(columns) || columns->traits & ~MAY_MISBEHAVE ||
        outermost_nest(columns) || nest_steps(columns) < FEWEST_COLUMNS || !find_steps(x) ||
        nest_steps(x->steps) < FEWEST_STEPS)
        return false;
    return own_slices_find(a, columns, &x->own) && keeps_to_columns(x) && find_versions(x) &&
           note_uses_from(x, x->steps->blocks[0], 0) &&
           note_uses_from(x, outer_body(x), x->position + 1);
}

static bool runs_down_columns(const void *algebra, const Instr *columns) {
    return find_crossing((Algebra *)algebra, columns, &(Crossing){0});
}

// Begins a loop over the columns. `carried` turns from its first values into its parameters.
static Instr *open_columns(Rewriter *r, const Crossing *x, ValueList carried) {
    Instr *loop = ir_begin_loop(&r->b, rewrite_index(r, nest_extent(x->columns)));
    VEC_EACH (first, carried) carried.items[first_at] = ir_carry(&r->b, loop, first, first->type);
    rewrite_bind(r, nest_axis(x->columns), nest_axis(loop));
    return loop;
}

static ValueList close_loop(Builder *b, Instr *loop, ValueList next) {
    return ir_end_loop(b, loop, ir_bool(b, true), next);
}

// A tensor is itself, and a scalar is the column's element of a row.
static void bind_in_column(Rewriter *r, const Crossing *x, ValueList old, Value *const *wholes) {
    VEC_EACH (value, old)
        rewrite_bind(r, value,
                     value->type.rank
                         ? wholes[value_at]
                         : ir_row(&r->b, wholes[value_at], rewrite_axis(r, x->columns)));
}

static ValueList put_in_column(Rewriter *r, const Crossing *x, ValueList old, ValueList wholes) {
    VEC_EACH (value, old) {
        Value *made = rewrite_value(r, value), **whole = &wholes.items[value_at];
        *whole =
            value->type.rank ? made : ir_set_row(&r->b, *whole, rewrite_axis(r, x->columns), made);
    }
    return wholes;
}

// Gives the tensors, then rows of the handed scalars, and then all that the inner loop starts from.
static ValueList run_starts(Rewriter *r, const Crossing *x) {
    Builder *b = &r->b;
    ValueList wanted = ir_values(b->c, x->before.items, x->before.count);
    ValueList carried = rewrite_values(r, x->columns->operands);
    VEC_EACH (scalar, x->handed) VEC_PUSH(b->c, wanted, scalar);
    VEC_EACH (first, x->steps->operands)
        if (!first->type.rank) VEC_PUSH(b->c, wanted, first);
    const Index *width = index_max(b->algebra, rewrite_index(r, nest_extent(x->columns)),
                                   index_const(b->algebra, 0));
    while (carried.count < wanted.count) {
        Type element = wanted.items[carried.count]->type;
        VEC_PUSH(b->c, carried, ir_zeros(b, ir_stacked_type(b->c, width, element)));
    }
    Instr *loop = open_columns(r, x, carried);
    bind_in_column(r, x, values_after_first(outer_body(x)->params), carried.items);
    for (int i = 0; i < x->position; i++) rewrite_instr(r, outer_body(x)->instrs.items[i]);
    return close_loop(b, loop, put_in_column(r, x, wanted, carried));
}

static void recall_column(Rewriter *r, const Crossing *x, ValueList starts) {
    for (int i = 0; i < x->position; i++)
        if (instr_is_symbolic(outer_body(x)->instrs.items[i]))
            rewrite_instr(r, outer_body(x)->instrs.items[i]);
    bind_in_column(r, x, x->before, starts.items);
    bind_in_column(r, x, x->handed, starts.items + x->before.count);
}

// Gives what the inner loop ends with.
static ValueList run_rows(Rewriter *r, const Crossing *x, ValueList starts) {
    Builder *b = &r->b;
    const Block *body = x->steps->blocks[0];
    Instr *steps = ir_begin_loop(b, rewrite_index(r, nest_extent(x->steps)));
    ValueList carried = {0};
    int row = x->before.count + x->handed.count;
    VEC_EACH (old, x->steps->operands) {
        Value *first = starts.items[old->type.rank ? tensor_of(x, old) : row++];
        VEC_PUSH(b->c, carried, ir_carry(b, steps, first, first->type));
    }
    rewrite_bind(r, nest_axis(x->steps), nest_axis(steps));
    Instr *columns = open_columns(r, x, carried);
    recall_column(r, x, starts);
    bind_in_column(r, x, values_after_first(body->params), carried.items);
    rewrite_block(r, body);
    ValueList next = put_in_column(r, x, values_after_first(body->yields), carried);
    return close_loop(b, steps, close_loop(b, columns, next));
}

static ValueList run_ends(Rewriter *r, const Crossing *x, ValueList starts, ValueList lasts) {
    const Block *body = outer_body(x);
    ValueList carried = ir_values(r->b.c, starts.items, x->before.count);
    VEC_EACH (last, x->steps->results)
        if (last->type.rank) carried.items[tensor_of(x, last)] = lasts.items[last_at];
    Instr *loop = open_columns(r, x, carried);
    recall_column(r, x, starts);
    bind_in_column(r, x, x->steps->results, lasts.items);
    bind_in_column(r, x, x->after, carried.items);
    for (int i = x->position + 1; i < body->instrs.count; i++)
        rewrite_instr(r, body->instrs.items[i]);
    return close_loop(&r->b, loop, rewrite_values(r, values_after_first(body->yields)));
}

static void interchange(Rewriter *r, const Instr *columns) {
    Crossing x;
    find_crossing(r->b.algebra, columns, &x);
    ValueList starts = run_starts(r, &x);
    rewrite_bind_all(r, columns->results, run_ends(r, &x, starts, run_rows(r, &x, starts)));
}

Function *interchange_loops(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_cpu_where(f, runs_down_columns, interchange, f->algebra);
}
