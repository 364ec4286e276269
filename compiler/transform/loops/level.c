#include "transform/loops/level.h"

#include "ir/build.h"

static const Index *known_index(void *level, Value *value) {
    const Scalar *x = level_number(level, value);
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
        if (!level_number(level, operand)) return false;
        operands[operand_at] = *level_number(level, operand);
    }
    if (def->kind != IR_IF) {
        *out = instr_evaluate(def, operands);
        return true;
    }
    const Scalar *chosen =
        level_number(level, def->blocks[!operands[0].i]->yields.items[result_position(value)]);
    if (chosen) *out = *chosen;
    return chosen;
}

const Scalar *level_number(Level *level, const Value *value) {
    Compiler *c = level->algebra->c;
    Scalar x;
    if (!map_get(&level->known, value) && compute(level, value, &x))
        map_put(c, &level->known, value, compiler_copy(c, &x, sizeof x));
    return map_get(&level->known, value);
}

// The step at which the carried values are `carried`, as `earlier` knows them.
static Level level_from(Level *earlier, ValueList carried, int64_t step) {
    Compiler *c = earlier->algebra->c;
    Level level = {.algebra = earlier->algebra, .loop = earlier->loop, .step = step};
    ValueList params = level.loop->blocks[0]->params;
    map_put(c, &level.known, params.items[0],
            compiler_copy(c, &(Scalar){.i = step}, sizeof(Scalar)));
    VEC_EACH (value, carried)
        if (level_number(earlier, value))
            map_put(c, &level.known, params.items[value_at + 1], level_number(earlier, value));
    return level;
}

Level level_first(Algebra *a, const Instr *loop) {
    return level_from(&(Level){.algebra = a, .loop = loop}, loop->operands, 0);
}

Level level_next(Level *level) {
    return level_from(level, values_after_first(level->loop->blocks[0]->yields), level->step + 1);
}
