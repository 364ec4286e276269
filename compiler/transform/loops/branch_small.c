// Where sizes are open, the host runs a loop and launches each of its nests, which costs far more
// than a small nest does. This adds a version for small sizes, in which the loop is one kernel.
// So is a loop of small products, and a long one over slices whose lengths are data, if those are
// likely to be short. On a GPU, that kernel is one block.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/devices.h"
#include "ir/gpu_limits.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/recurrent/weights.h"

#include <math.h>

// A nest of more cycles, before lanes divide them, hides the cost of its launch.
enum { MOST_CYCLES = 1 << 15, FEWEST_STEPS = 32, DEEPEST = 3 };

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    int64_t most_cycles;
    IndexList needs; // Each must be >= 0.
} Survey;

// False if it never can be.
static bool limit_cycles(Survey *s, const Index *cycles) {
    Algebra *a = s->algebra;
    const Index *room = index_sub(a, index_const(a, s->most_cycles), cycles);
    if (!index_is_const(room)) VEC_PUSH(a->c, s->needs, room);
    return !index_is_const(room) || room->constant >= 0;
}

// The most that it takes, in values from before the loop; or NULL.
static const Index *most_cycles(Survey *s, const Instr *instr, int depth) {
    Algebra *a = s->algebra;
    if (instr_work_is_known(instr) && instr->kind != IR_LOOP)
        return index_const(a, (int64_t)fmin(instr_cycles(instr), 2.0 * (double)s->most_cycles));
    bool repeats = instr->kind == IR_NEST || instr->kind == IR_LOOP;
    if (repeats && (!instr->indices.count || depth == DEEPEST)) return NULL;
    const Index *cycles = index_const(a, 1);
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs) {
            const Index *more = most_cycles(s, inner, depth + repeats);
            if (!more) return NULL;
            cycles = index_add(a, cycles, more);
        }
    if (!repeats) return cycles;
    // With each factor limited too, the product cannot overflow.
    const Index *steps = index_upper_bound(a, nest_extent(instr), s->loop);
    return steps && limit_cycles(s, steps) ? index_mul(a, steps, cycles) : NULL;
}

static bool is_too_large(const void *survey, const Instr *instr) {
    if (instr->kind != IR_NEST || outermost_nest(instr) != instr) return false;
    const Index *cycles = most_cycles((Survey *)survey, instr, 0);
    return !cycles || !limit_cycles((Survey *)survey, cycles);
}

// A GPU's kernel copies what it carries, so that must be little beside the launches that it saves.
static bool carries_little(Survey *s) {
    enum { ELEMENTS_A_LAUNCH = 2048 };
    Algebra *a = s->algebra;
    VEC_EACH (instr, s->loop->blocks[0]->instrs)
        if (instr->kind == IR_LOOP) return true;
    VEC_EACH (first, s->loop->operands) {
        const Index *elements = index_product(a, first->type.sizes, first->type.rank);
        const Index *room = index_sub(a, nest_extent(s->loop),
                                      index_div(a, elements, index_const(a, ELEMENTS_A_LAUNCH)));
        if (index_is_const(room) && room->constant < 0) return false;
        if (!index_is_const(room)) VEC_PUSH(a->c, s->needs, room);
    }
    return true;
}

static bool may_be_gpu_kernel(Algebra *a, const Instr *loop) {
    return loop->indices.count && !(loop->traits & HAS_WRITES) && instr_keeps_to_gpu(loop) &&
           !instr_holds(loop, IR_ARGSORT) && gpu_can_run(a, loop);
}

static bool find_small(const Function *f, const Instr *loop, Survey *s) {
    *s = (Survey){f->algebra, loop, MOST_CYCLES, {0}};
    if (loop->kind != IR_LOOP || loop->flag || outermost_nest(loop)) return false;
    bool is_long = nest_steps(loop) >= FEWEST_STEPS && instr_code_size(loop) <= LARGEST_CODE;
    if (!function_uses_gpus(f))
        return is_long && !instr_work_is_known(loop) && !instr_any(loop, is_too_large, s) &&
               s->needs.count;
    s->most_cycles = GPU_BLOCK_CYCLES;
    return may_be_gpu_kernel(f->algebra, loop) && !instr_any(loop, is_too_large, s) &&
           carries_little(s) && (is_long || !s->needs.count);
}

static bool may_be_small(const void *f, const Instr *loop) {
    return find_small(f, loop, &(Survey){0});
}

static void keep_in_one_kernel(Rewriter *r, const Instr *loop) {
    Rewriter plain = rewrite_with(r, NULL, r->pass);
    rewrite_copy(&plain, loop);
    VEC_EACH (result, loop->results) {
        Instr *made = value_def(rewrite_value(r, result), IR_LOOP);
        if (made) made->flag = true;
    }
}

static void branch(Rewriter *r, const Instr *loop) {
    Survey s;
    find_small(r->from, loop, &s);
    if (!s.needs.count) {
        keep_in_one_kernel(r, loop);
        return;
    }
    Rewriter plain = rewrite_with(r, NULL, r->pass);
    Builder *b = &plain.b;
    Instr *versions = ir_begin_if(b, rewrite_bounds(&plain, s.needs));
    rewrite_copy(&plain, loop);
    VEC_EACH (made, versions->blocks[0]->instrs)
        if (made->kind == IR_LOOP) made->flag = true;
    rewrite_else_copy(&plain, versions, loop);
}

static bool is_known_large(const void *unused, const Instr *instr) {
    (void)unused;
    return instr->kind == IR_NEST && instr_work_is_known(instr) &&
           instr_cycles(instr) > MOST_CYCLES;
}

// Slices that took turns at its tensors would be short. Long ones would have to overlap many times.
static bool has_short_slices(const void *algebra, const Instr *loop) {
    enum { MANY_STEPS = 1024, SHORT_SLICE = 256 };
    Algebra *a = (Algebra *)algebra;
    if (loop->kind != IR_LOOP || !loop->indices.count || !index_is_const(nest_extent(loop)) ||
        nest_steps(loop) < MANY_STEPS || outermost_nest(loop) || instr_work_is_known(loop) ||
        !instr_holds(loop, IR_NEST))
        return false;
    ValueList used = instr_free_values(a->c, loop);
    VEC_EACH (value, used) {
        const Index *elements = index_product(a, value->type.sizes, value->type.rank);
        if (!index_is_const(elements) ||
            type_elements(value->type) > SHORT_SLICE * nest_steps(loop))
            return false;
    }
    return instr_code_size(loop) <= LARGEST_CODE && !instr_any(loop, is_known_large, NULL) &&
           !contraction_within(a->c, loop);
}

static bool is_costly_term(const void *unused, const Instr *instr) {
    (void)unused;
    const Instr *nest = instr->parent->owner;
    return instr_is_long(instr) && nest->kind == IR_NEST && !nest_all(nest, combine_collects);
}

// Lanes and multiply-adds make short work of these, and threads would spend it on meeting.
static bool has_small_products(const void *algebra, const Instr *loop) {
    enum { MOST_STEP_CYCLES = 400000 };
    return loop->kind == IR_LOOP && !loop->flag && !outermost_nest(loop) &&
           instr_work_is_known(loop) && block_cycles(loop->blocks[0]) <= MOST_STEP_CYCLES &&
           !index_is(weights_bytes((Algebra *)algebra, loop, loop), 0) &&
           !instr_any(loop, is_costly_term, NULL);
}

static bool suits_one_thread(const void *algebra, const Instr *loop) {
    return has_short_slices(algebra, loop) || has_small_products(algebra, loop);
}

static bool suits_one_block(const void *algebra, const Instr *loop) {
    return has_short_slices(algebra, loop) && may_be_gpu_kernel((Algebra *)algebra, loop);
}

Function *branch_on_small_loops(const Function *f) {
    f = rewrite_where(f, function_uses_gpus(f) ? suits_one_block : suits_one_thread,
                      keep_in_one_kernel, f->algebra);
    return rewrite_where(f, may_be_small, branch, (void *)f);
}
