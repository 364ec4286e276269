// The sizes in a loop over levels, as in a fast transform or a pyramid, double or halve at each
// step, and would all be open. Where they follow from constants, the steps are written out, so that
// each is compiled for its own sizes.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum { MOST_LEVELS = 24, LARGEST = 6000, MANY_ELEMENTS = 1 << 15 };

// What is known at one step, without running anything.
typedef struct {
    Algebra *algebra;
    const Instr *loop;
    Map known; // A Scalar for each value.
} Level;

static const Scalar *number_at(Level *level, const Value *value);

static const Index *known_index(void *level, Value *value) {
    const Scalar *x = number_at(level, value);
    return x ? index_const(((Level *)level)->algebra, x->i) : NULL;
}

static bool compute(Level *level, const Value *value, Scalar *out) {
    const Instr *def = value->def;
    // Floats might round otherwise as the program runs.
    if (!def || value->type.rank || dtype_is_float(value->type.dtype)) return false;
    if (value_constant(value, out)) return true;
    if (def->kind == IR_INDEX || def->kind == IR_NONNEG) {
        const Index *x = index_rewrite(level->algebra, def->indices.items[0], known_index, level);
        out->i = def->kind == IR_NONNEG ? x->constant >= 0 : x->constant;
        return index_is_const(x);
    }
    if (def->kind != IR_OP && def->kind != IR_CAST && def->kind != IR_IF) return false;
    Scalar operands[3] = {0};
    VEC_EACH (operand, def->operands) {
        if (!number_at(level, operand)) return false;
        operands[operand_at] = *number_at(level, operand);
    }
    if (def->kind != IR_IF) {
        *out = instr_evaluate(def, operands);
        return true;
    }
    const Scalar *chosen =
        number_at(level, def->blocks[!operands[0].i]->yields.items[result_position(value)]);
    if (chosen) *out = *chosen;
    return chosen;
}

static const Scalar *number_at(Level *level, const Value *value) {
    Compiler *c = level->algebra->c;
    Scalar x;
    if (!map_get(&level->known, value) && compute(level, value, &x))
        map_put(c, &level->known, value, compiler_copy(c, &x, sizeof x));
    return map_get(&level->known, value);
}

// The step at which the carried values are `carried`, as `earlier` knows them.
static Level level_after(Level *earlier, ValueList carried, int64_t step) {
    Compiler *c = earlier->algebra->c;
    Level level = {.algebra = earlier->algebra, .loop = earlier->loop};
    ValueList params = level.loop->blocks[0]->params;
    map_put(c, &level.known, params.items[0],
            compiler_copy(c, &(Scalar){.i = step}, sizeof(Scalar)));
    VEC_EACH (value, carried)
        if (number_at(earlier, value))
            map_put(c, &level.known, params.items[value_at + 1], number_at(earlier, value));
    return level;
}

// A size that merely counts with a long loop is no worse than any open one.
static bool becomes_known(Level *level, const Value *value) {
    if (value == nest_axis(level->loop)) return nest_steps(level->loop) <= FEW_STEPS;
    return instr_contains(level->loop, value->block) && number_at(level, value);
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

static bool reads_large_tensor(const void *unused, const Instr *read) {
    (void)unused;
    if (read->kind != IR_READ) return false;
    Type type = read->operands.items[0]->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (!index_is_const(type.sizes[axis]) && type.sizes[axis]->values[0]->def) return false;
    return type_elements(type) >= MANY_ELEMENTS;
}

// How many steps the loop takes, or 0 unless it is to be written out.
static int64_t count_levels(Algebra *a, const Instr *loop) {
    if (loop->kind != IR_LOOP || outermost_nest(loop) ||
        (loop->indices.count && !index_is_const(nest_extent(loop))))
        return 0;
    int64_t limit = loop->indices.count ? nest_extent(loop)->constant : INT64_MAX;
    ValueList yields = loop->blocks[0]->yields;
    Level level = level_after(&(Level){.algebra = a, .loop = loop}, loop->operands, 0);
    if (limit < 1 || !instr_any(loop, reads_large_tensor, NULL) ||
        !instr_any(loop, gains_constant, &level))
        return 0;
    for (int64_t steps = 1; steps <= MOST_LEVELS && steps * instr_size(loop) <= LARGEST; steps++) {
        const Scalar *again = number_at(&level, yields.items[0]);
        if (!again) break;
        if (!again->i || steps == limit) return steps;
        level = level_after(&level, values_after_first(yields), steps);
    }
    return 0;
}

static bool has_levels(const void *algebra, const Instr *loop) {
    return count_levels((Algebra *)algebra, loop);
}

static void write_out(Rewriter *r, const Instr *loop) {
    rewrite_loop_steps(r, loop, count_levels(r->b.algebra, loop));
}

Function *write_out_levels(const Function *f) {
    if (!function_holds(f, IR_LOOP) || function_uses_gpus(f)) return (Function *)f;
    return rewrite_where(f, has_levels, write_out, f->algebra);
}
