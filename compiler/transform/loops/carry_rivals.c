// `if x[i] < x[best] { best = i }` reads at each step what an earlier one has already read. Here
// the loop keeps that value beside the position, which makes the two a contest.
#include "transform/passes.h"

#include "ir/correspond.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/loops/assume.h"

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    Value *position;     // The carried one.
    const Value *taken;  // When it is set.
    Value *term, *rival; // The same formula, at the new position and at the old.
    Slot kept;
} Rivalry;

static bool needs(const Rivalry *v, const Value *x, ValueList sources) {
    return value_needs(v->algebra->c, v->loop, x, sources, NULL);
}

static bool find_sides(Rivalry *v, const Instr *test, const Index *place) {
    enum { MOST_COMPARED = 100 };
    Compiler *c = v->algebra->c;
    ValueList params = v->loop->blocks[0]->params, others = {0};
    VEC_EACH (param, params)
        if (param != v->position) VEC_PUSH(c, others, param);
    bool rival_is_first = needs(v, test->operands.items[0], VALUES(c, v->position));
    v->rival = test->operands.items[!rival_is_first];
    v->term = test->operands.items[rival_is_first];
    return needs(v, v->rival, VALUES(c, v->position)) && !needs(v, v->rival, others) &&
           !needs(v, v->term, values_after_first(params)) &&
           value_corresponds_at(v->algebra, v->loop, v->term, v->rival, v->position, place,
                                MOST_COMPARED);
}

static bool checks_position(const Rivalry *v, const Instr *instr) {
    return instr->kind == IR_CHECK &&
           needs(v, instr->operands.items[0], VALUES(v->algebra->c, v->position));
}

// Such a check holds for each position that a step sets, since that step has read its term.
static bool only_guards_rival(const Rivalry *v, const Instr *check) {
    Algebra *a = v->algebra;
    IndexList bound = instr_subscripts(check);
    VEC_EACH (read, v->loop->blocks[0]->instrs) {
        if (read->kind != IR_READ || !bound.count || !needs(v, v->rival, read->results)) continue;
        VEC_EACH (x, read->indices) {
            const Index *size = read->operands.items[0]->type.sizes[x_at];
            if (bound.items[0] == x || bound.items[0] == index_offset(a, index_sub(a, size, x), -1))
                return true;
        }
    }
    return false;
}

static bool find_at(Rivalry *v, int carried) {
    const Block *body = v->loop->blocks[0];
    Fork fork;
    v->position = body->params.items[carried + 1];
    if (v->position->type.dtype != DT_I64 || v->position->type.rank ||
        !value_op(body->yields.items[carried + 1], OP_SELECT) ||
        !fork_find(body->yields.items[carried + 1], &fork) || fork.sides[1] != v->position)
        return false;
    v->taken = fork.condition;
    const Instr *test = value_def(v->taken, IR_OP);
    if (!test || (test->op != OP_LT && test->op != OP_LE) ||
        !find_sides(v, test, ir_as_index(v->algebra, (Value *)fork.sides[0])))
        return false;
    VEC_EACH (instr, body->instrs)
        if (instr->traits & MAY_FAIL && !(checks_position(v, instr) && only_guards_rival(v, instr)))
            return false;
    return true;
}

static bool find_rivalry(Algebra *a, const Instr *loop, Rivalry *v) {
    *v = (Rivalry){.algebra = a, .loop = loop};
    for (int i = 0; loop_runs_to_limit(loop) && i < loop->results.count; i++)
        if (find_at(v, i)) return true;
    return false;
}

static bool has_rivalry(const void *algebra, const Instr *loop) {
    return find_rivalry((Algebra *)algebra, loop, &(Rivalry){0});
}

// With the checks that the first step would make.
static Value *first_rival(Rewriter *r, const Rivalry *v) {
    Builder *b = &r->b;
    const Block *body = v->loop->blocks[0];
    Instr *branch = ir_begin_if(b, ir_binary(b, OP_LT, ir_int(b, DT_I64, 0),
                                             ir_index(b, rewrite_index(r, nest_extent(v->loop)))));
    rewrite_bind_axis(r, v->loop, index_const(b->algebra, 0));
    rewrite_bind_all(r, values_after_first(body->params), rewrite_values(r, v->loop->operands));
    VEC_EACH (instr, body->instrs) {
        if (!checks_position(v, instr)) continue;
        VEC_EACH (operand, instr->operands) rewrite_slice(r, v->loop, operand);
        rewrite_copy(r, instr);
    }
    ValueList first = VALUES(b->c, rewrite_slice(r, v->loop, v->rival));
    return ir_end_if(b, branch, first, VALUES(b->c, ir_int(b, v->rival->type.dtype, 0))).items[0];
}

static void copy_step(Rewriter *r, const Block *body) {
    Rivalry *v = r->pass;
    VEC_EACH (instr, body->instrs) {
        if (instr == v->rival->def)
            rewrite_bind(r, v->rival, v->kept.value);
        else if (!checks_position(v, instr))
            rewrite_instr(r, instr);
    }
    v->kept.value =
        ir_select(&r->b, rewrite_value(r, v->taken), rewrite_value(r, v->term), v->kept.value);
}

static void carry(Rewriter *outer, const Instr *loop) {
    Rivalry v;
    find_rivalry(outer->b.algebra, loop, &v);
    Rewriter r = rewrite_with(outer, NULL, &v);
    r.duplicating = true;
    rewrite_forget(&r, loop);
    v.kept.value = first_rival(&r, &v);
    rewrite_with_slots(&r, loop, (Slots){(Slot *[]){&v.kept}, 1, 1}, copy_step);
}

Function *carry_rivals(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_where(f, has_rivalry, carry, f->algebra);
}
