// The sizes in a loop over levels, as in a fast transform or a pyramid, double or halve at each
// step, and would all be open. Where they follow from constants, the steps are written out, so that
// each is compiled for its own sizes. So are a few steps that roll a tensor, or that each take
// another of its components.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/loops/level.h"

enum { MOST_LEVELS = 24, LARGEST = 6000, MANY_ELEMENTS = 1 << 15 };

// A size that merely counts with a long loop is no worse than any open one.
static bool becomes_known(Level *level, const Value *value) {
    if (value == nest_axis(level->loop)) return nest_steps(level->loop) <= FEW_STEPS;
    return instr_contains(level->loop, value->block) && level_number(level, value);
}

static bool settles(Level *level, const Index *x) {
    for (int i = 0; i < x->value_count; i++)
        if (becomes_known(level, x->values[i])) return true;
    return false;
}

// Whether a nest's extent, or what a subscript divides by, would become a constant.
static bool gains_constant(const void *data, const Instr *instr) {
    Level *level = (Level *)data;
    if (instr->kind == IR_NEST) return settles(level, nest_extent(instr));
    if (instr->kind == IR_OP && (instr->op == OP_FLOORDIV || instr->op == OP_MOD) &&
        outermost_nest(instr))
        return becomes_known(level, instr->operands.items[1]);
    VEC_EACH (x, instr->indices)
        for (int t = 0; t < x->term_count; t++) {
            const Atom *atom = x->terms[t].atoms[0];
            if ((atom->kind == ATOM_DIV || atom->kind == ATOM_MOD) && settles(level, atom->right))
                return true;
        }
    return false;
}

static bool reads_large_tensor(const void *loop, const Instr *read) {
    if (read->kind != IR_READ) return false;
    Type type = read->operands.items[0]->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (index_inside(type.sizes[axis], loop)) return false;
    return type_elements(type) >= MANY_ELEMENTS;
}

// Its size with all the loops in it written out, or more than `most` if they cannot be.
static double written_size(const Instr *instr, double most) {
    double size = 1;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs) size += written_size(inner, most);
    if (instr->kind != IR_LOOP) return size;
    bool is_short = loop_runs_to_limit(instr) && index_is_const(nest_extent(instr)) &&
                    nest_steps(instr) <= FEW_STEPS;
    return is_short ? size * nest_steps(instr) : most + 1;
}

// Whether the step decides how far it wraps around, or which of a few components it takes.
static bool is_placed_by_step(const void *data, const Instr *access) {
    enum { FEW_COMPONENTS = 16 };
    Level *level = (Level *)data;
    if (access->kind != IR_READ || !reads_large_tensor(level->loop, access)) return false;
    VEC_EACH (x, access->indices) {
        double size = index_estimate(access->operands.items[0]->type.sizes[x_at]);
        if ((!index_is_polynomial(x) || (x_at && size <= FEW_COMPONENTS)) && settles(level, x))
            return true;
    }
    return false;
}

// Each step would be a slow pass through memory, where written out they fuse.
static bool is_few_passes(Level *level) {
    enum { SMALL = 500 };
    return written_size(level->loop, SMALL) <= SMALL &&
           instr_any(level->loop, is_placed_by_step, level) &&
           !contraction_within(level->algebra->c, level->loop);
}

// How many steps the loop takes, or 0 unless it is to be written out.
static int64_t count_levels(Algebra *a, const Instr *loop) {
    if (loop->kind != IR_LOOP || outermost_nest(loop) ||
        (loop->indices.count && !index_is_const(nest_extent(loop))))
        return 0;
    int64_t limit = loop->indices.count ? nest_extent(loop)->constant : INT64_MAX;
    Level level = level_first(a, loop);
    if (limit < 1 || !instr_any(loop, reads_large_tensor, loop) ||
        !(instr_any(loop, gains_constant, &level) || is_few_passes(&level)))
        return 0;
    for (int64_t steps = 1; steps <= MOST_LEVELS && steps * instr_size(loop) <= LARGEST; steps++) {
        const Scalar *again = level_number(&level, loop->blocks[0]->yields.items[0]);
        if (!again) break;
        if (!again->i || steps == limit) return steps;
        level = level_next(&level);
    }
    return 0;
}

// Of what lies in the block, once the loops around it are written out.
static int64_t count_copies(Algebra *a, const Block *block) {
    int64_t copies = 1;
    for (; block->owner && copies <= LARGEST; block = block->parent) {
        int64_t levels = count_levels(a, block->owner);
        if (levels) copies *= levels;
    }
    return copies;
}

static bool has_levels(const void *algebra, const Instr *loop) {
    Algebra *a = (Algebra *)algebra;
    int64_t levels = count_levels(a, loop);
    return levels && levels * instr_size(loop) * count_copies(a, loop->parent) <= LARGEST;
}

static void write_out(Rewriter *r, const Instr *loop) {
    rewrite_loop_steps(r, loop, count_levels(r->b.algebra, loop));
}

Function *write_out_levels(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_loops_where(f, has_levels, write_out, f->algebra);
}
