#include "transform/recurrent/phases.h"

#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/recurrent/weights.h"

enum { MOST_CARRIED = 64 };

typedef struct {
    uint64_t needs; // A bit for each carried value.
    bool is_product, feeds_core, is_in_total;
    bool feeds_product, follows_product; // Of one that needs nothing carried.
    Phase phase;
    ValueList used; // From the same step.
} Work;

static Work *work_of(const Phases *p, const Instr *instr) { return map_get(&p->works, instr); }
static const Block *body_of(const Phases *p) { return p->loop->blocks[0]; }
static Value *next_of(const Phases *p, int position) {
    return body_of(p)->yields.items[position + 1];
}
static Value *carried(const Phases *p, int position) {
    return body_of(p)->params.items[position + 1];
}

Phase phase_of(const Phases *p, const Instr *instr) { return work_of(p, instr)->phase; }

static uint64_t needs_of(const Phases *p, const Value *value) {
    if (value->block != body_of(p)) return 0;
    if (value->def) return work_of(p, value->def)->needs;
    for (int i = 0; i < p->loop->results.count; i++)
        if (value == carried(p, i)) return UINT64_C(1) << i;
    return 0;
}

static Phase phase_of_value(const Phases *p, const Value *value) {
    if (value->block == body_of(p) && value->def) return phase_of(p, value->def);
    uint64_t needs = needs_of(p, value);
    return !needs ? PHASE_EARLY : needs & p->core ? PHASE_CORE : PHASE_LAST;
}

static void find_needs(Phases *p) {
    Algebra *a = p->uses->f->algebra;
    VEC_EACH (instr, body_of(p)->instrs) {
        Work *work = NEW(a->c, Work);
        ValueList used = instr_free_values(a->c, instr);
        VEC_EACH (value, used)
            if (value->block == body_of(p)) VEC_PUSH(a->c, work->used, value);
        VEC_EACH (value, work->used) work->needs |= needs_of(p, value);
        work->is_product = !index_is(weights_bytes(a, p->loop, instr), 0);
        map_put(a->c, &p->works, instr, work);
        if (work->is_product || instr_must_run(instr)) p->core |= work->needs;
    }
    for (int round = 0; round < p->loop->results.count; round++)
        for (int i = 0; i < p->loop->results.count; i++)
            if (phases_carry_in_core(p, i)) p->core |= needs_of(p, next_of(p, i));
}

static void feed_core(Phases *p, const Value *value) {
    if (value->block == body_of(p) && value->def) work_of(p, value->def)->feeds_core = true;
}

// Other work that needs nothing carried is better left where its result is used.
static void find_early_products(Phases *p) {
    for (int i = body_of(p)->instrs.count - 1; i >= 0; i--) {
        Work *work = work_of(p, body_of(p)->instrs.items[i]);
        work->follows_product = work->is_product && !work->needs;
        work->feeds_product |= work->follows_product;
        VEC_EACH (value, work->used)
            if (value->def) work_of(p, value->def)->feeds_product |= work->feeds_product;
    }
    VEC_EACH (instr, body_of(p)->instrs)
        VEC_EACH (value, work_of(p, instr)->used)
            if (value->def)
                work_of(p, instr)->follows_product |= work_of(p, value->def)->follows_product;
}

// A read may rely on a check that comes before it, so it runs no sooner than the `checks` so far.
static Phase choose_phase(const Phases *p, const Instr *instr, Phase checks) {
    const Work *work = work_of(p, instr);
    Phase phase = instr->traits ? checks : PHASE_EARLY;
    VEC_EACH (value, work->used)
        if (phase_of_value(p, value) > phase) phase = phase_of_value(p, value);
    if (phase == PHASE_EARLY && work->feeds_core && !instr_is_light(instr) &&
        !work->feeds_product && !work->follows_product)
        return PHASE_CORE;
    return phase == PHASE_CORE && !work->feeds_core && instr_reduces(instr) ? PHASE_LATE : phase;
}

static void find_core(Phases *p) {
    for (int i = 0; i < p->loop->results.count; i++)
        if (phases_carry_in_core(p, i)) feed_core(p, next_of(p, i));
    bool may_rely = false;
    for (int i = body_of(p)->instrs.count - 1; i >= 0; i--) {
        const Instr *instr = body_of(p)->instrs.items[i];
        Work *work = work_of(p, instr);
        work->feeds_core |= may_rely && instr_must_run(instr);
        if (!work->feeds_core) continue;
        may_rely |= instr->traits != 0;
        VEC_EACH (value, work->used) feed_core(p, value);
    }
}

static void choose_phases(Phases *p) {
    find_core(p);
    find_early_products(p);
    Phase checks = PHASE_EARLY;
    VEC_EACH (instr, body_of(p)->instrs) {
        work_of(p, instr)->phase = choose_phase(p, instr, checks);
        if (instr_must_run(instr)) checks = phase_of(p, instr);
    }
}

static bool is_own_element(const Maps *maps, const Instr *read) {
    if (read->indices.count != maps->count) return false;
    VEC_EACH (subscript, read->indices)
        if (index_as_var(subscript) != nest_axis(maps->nests[subscript_at]) &&
            !index_is(nest_extent(maps->nests[subscript_at]), 1))
            return false;
    return true;
}

// Lists the addends of a sum, but for the one that reads `before`. Gives how often that is read.
static int split_sum(Compiler *c, const Maps *maps, Value *sum, const Value *before,
                     Addends *addends) {
    if (value_op(sum, OP_ADD) && instr_contains(maps->nests[0], sum->block))
        return split_sum(c, maps, sum->def->operands.items[0], before, addends) +
               split_sum(c, maps, sum->def->operands.items[1], before, addends);
    if (value_def(sum, IR_READ) && sum->def->operands.items[0] == before &&
        is_own_element(maps, sum->def))
        return 1;
    VEC_PUSH(c, *addends, ((Addend){maps->nests[0], sum}));
    return 0;
}

// Follows a carried value back through the maps that add to it.
static Addends find_total(const Phases *p, int position) {
    Addends addends = {0};
    const Value *version = next_of(p, position);
    if (version->type.dtype != DT_F32 && version->type.dtype != DT_F64) return addends;
    while (version->def && version->block == body_of(p) && uses_of(p->uses, version)->count == 1) {
        Maps maps = maps_of_tensor(version->def);
        const Value *before = NULL;
        int count = 0;
        VEC_EACH (value, work_of(p, version->def)->used)
            if (phase_of_value(p, value) == PHASE_LAST) before = value, count++;
        if (!maps.count || count != 1 || uses_of(p->uses, before)->count != 1 ||
            split_sum(p->uses->f->algebra->c, &maps, maps_body(&maps)->yields.items[0], before,
                      &addends) != 1)
            break;
        if (before == carried(p, position)) return addends;
        version = before;
    }
    return (Addends){0};
}

const Instr *addend_source(const Phases *p, Addend addend) {
    if (!value_def(addend.value, IR_READ)) return NULL;
    const Value *tensor = addend.value->def->operands.items[0];
    Maps maps = maps_from(addend.map);
    bool is_own = tensor->block == body_of(p) && phase_of_value(p, tensor) == PHASE_LATE &&
                  uses_of(p->uses, tensor)->count == 1 && is_own_element(&maps, addend.value->def);
    return is_own && maps_of_tensor(tensor->def).count ? tensor->def : NULL;
}

static const Index *bytes_of(Algebra *a, Type type) {
    return index_scale(a, index_product(a, type.sizes, type.rank), dtype_bytes(type.dtype));
}

static void find_totals(Phases *p) {
    Algebra *a = p->uses->f->algebra;
    p->totals = NEW_ARRAY(a->c, Addends, p->loop->results.count + 1);
    for (int i = 0; p->loop->is_sweep && i < p->loop->results.count; i++) {
        if (!phases_carry_in_core(p, i)) p->totals[i] = find_total(p, i);
        VEC_EACH (addend, p->totals[i])
            if (addend_source(p, addend)) work_of(p, addend_source(p, addend))->is_in_total = true;
        if (p->totals[i].count && carried(p, i)->type.rank > 1)
            p->weights = index_add(a, p->weights, bytes_of(a, carried(p, i)->type));
    }
}

static bool can_be_stacked(const Phases *p, const Value *value) {
    return !sizes_inside(value->type, p->loop) && value->type.rank < MAX_RANK &&
           value->type.dtype != DT_STR && !value->low;
}

bool phases_stack(const Phases *p, const Instr *instr) {
    const Work *work = work_of(p, instr);
    return (work->phase == PHASE_EARLY || work->phase == PHASE_LATE) && instr->results.count &&
           !instr_is_light(instr) && !work->is_in_total;
}

// A step changes little of such a tensor, and a copy for each would cost far more than the step.
static bool is_updated_in_place(const Phases *p, const Value *value) {
    while (value_def(value, IR_UPDATE)) value = value->def->operands.items[0];
    for (int i = 0; i < p->loop->results.count; i++)
        if (value == carried(p, i)) return !value_def(next_of(p, i), IR_NEST);
    return value_def(value, IR_LOOP) || value_def(value, IR_IF);
}

static bool save(Phases *p, Value *value) {
    Algebra *a = p->uses->f->algebra;
    if (phase_of_value(p, value) != PHASE_CORE) return true;
    VEC_EACH (known, p->saved)
        if (known == value) return true;
    VEC_PUSH(a->c, p->saved, value);
    p->bytes = index_add(a, p->bytes, bytes_of(a, value->type));
    return can_be_stacked(p, value) && !(value->type.rank && is_updated_in_place(p, value));
}

static bool find_saved(Phases *p) {
    bool can = true;
    VEC_EACH (instr, body_of(p)->instrs)
        if (phase_of(p, instr) >= PHASE_LATE)
            VEC_EACH (value, work_of(p, instr)->used) can &= save(p, value);
    for (int i = 0; i < p->loop->results.count; i++)
        if (!phases_carry_in_core(p, i)) can &= save(p, next_of(p, i));
    return can;
}

static bool weigh_stacks(Phases *p) {
    Algebra *a = p->uses->f->algebra;
    VEC_EACH (instr, body_of(p)->instrs) {
        if (!phases_stack(p, instr)) continue;
        p->weights = index_add(a, p->weights, weights_bytes(a, p->loop, instr));
        VEC_EACH (result, instr->results) {
            if (!can_be_stacked(p, result)) return false;
            p->bytes = index_add(a, p->bytes, bytes_of(a, result->type));
        }
    }
    return true;
}

bool phases_find(const Uses *uses, const Instr *loop, Phases *p) {
    const Index *zero = index_const(uses->f->algebra, 0);
    *p = (Phases){.uses = uses, .loop = loop, .bytes = zero, .weights = zero};
    if (loop->results.count > MOST_CARRIED) return false;
    VEC_EACH (result, loop->results)
        if (result->low) return false;
    find_needs(p);
    choose_phases(p);
    find_totals(p);
    return weigh_stacks(p) && p->weights != zero && find_saved(p);
}
