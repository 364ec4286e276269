#include "ir/contraction.h"

#include "ir/nest.h"

// Below these, a tile is mostly padding or its packing is not repaid.
enum { FEWEST_ROWS = 5, FEWEST_TERMS = 8, LEAST_WORK = 4096, MOST_TERM_CYCLES = 8 };

// For each value inside a nest, a bit for each of the axes that it depends on.
typedef struct {
    Compiler *c;
    Map bits;
    uintptr_t gathered;
} Dependence;

static uintptr_t bits_of(const Dependence *d, const Value *value) {
    return (uintptr_t)map_get(&d->bits, value);
}

static void set_bits(Dependence *d, const Value *value, uintptr_t bits) {
    if (bits) map_put(d->c, &d->bits, value, (void *)bits); // NOLINT(performance-no-int-to-ptr)
}

static void gather_bits(void *data, Value *used) {
    Dependence *d = data;
    d->gathered |= bits_of(d, used);
}

static void spread(Dependence *d, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_NEST) spread(d, instr->blocks[0]);
        d->gathered = 0;
        instr_visit_uses(instr, gather_bits, d);
        VEC_EACH (result, instr->results) set_bits(d, result, d->gathered);
    }
}

bool value_varies_with(Compiler *c, const Value *value, const Instr *nest) {
    Dependence d = {.c = c};
    set_bits(&d, nest_axis(nest), 1);
    spread(&d, nest->blocks[0]);
    return bits_of(&d, value);
}

static bool find_nests(const Instr *nest, Contraction *found) {
    const Instr *last = NULL;
    for (; nest && nest_is(nest, COMBINE_STACK); nest = nest_inner(nest)) {
        if (last && index_inside(nest_extent(nest), found->maps[0])) return false;
        last = found->maps[found->map_count++] = nest;
    }
    if (found->map_count < 2) return false;
    found->element = last->blocks[0]->yields.items[0];
    nest = block_only_nest(last->blocks[0]);
    if (!nest || nest->combines.count != 1 || found->element->type.rank) return false;
    Combine how = nest->combines.items[0];
    if (how != COMBINE_SUM && how != COMBINE_MIN && how != COMBINE_MAX) return false;
    found->total = nest->results.items[0];
    for (; nest; nest = nest_inner(nest)) {
        bool has_room = found->map_count + found->sum_count < MAX_RANK;
        if (!has_room || !nest_is(nest, how) || index_inside(nest_extent(nest), found->maps[0]))
            return false;
        last = found->sums[found->sum_count++] = nest;
    }
    VEC_EACH (instr, last->blocks[0]->instrs)
        if (!instr_is_light(instr)) return false;
    found->term = last->blocks[0]->yields.items[0];
    return dtype_bytes(found->term->type.dtype) >= 4;
}

static bool claim(Value **side, Value *value) {
    if (!*side) *side = value;
    return *side == value;
}

// Walks down from the term to the values that depend on one group only.
static bool find_operands(const Dependence *d, Contraction *found, Value *value, int *cycles) {
    if (value->type.dtype != found->term->type.dtype) return false;
    if (value_def(value, IR_CONST)) return true;
    uintptr_t bits = bits_of(d, value), m_bits = ((uintptr_t)1 << found->m_count) - 1;
    if (!(bits & m_bits)) return bits && claim(&found->right, value);
    if (!(bits & ~m_bits)) return claim(&found->left, value);
    if (!value_def(value, IR_OP)) return false;
    *cycles += op_info[value->def->op].cost;
    VEC_EACH (operand, value->def->operands)
        if (*cycles > MOST_TERM_CYCLES || !find_operands(d, found, operand, cycles)) return false;
    return true;
}

static double group_size(const Instr *const *nests, int count) {
    double size = 1;
    for (int i = 0; i < count; i++) size *= nest_steps(nests[i]);
    return size;
}

static bool is_worth_tiles(Contraction *found) {
    found->m = group_size(found->maps, found->m_count);
    found->n = group_size(found->maps + found->m_count, found->map_count - found->m_count);
    found->k = group_size(found->sums, found->sum_count);
    return found->m >= FEWEST_ROWS && found->n >= FEWEST_ROWS && found->k >= FEWEST_TERMS &&
           found->m * found->n * found->k >= LEAST_WORK;
}

bool contraction_match(Compiler *c, const Instr *nest, Contraction *found) {
    *found = (Contraction){0};
    if (nest->kind != IR_NEST || nest->traits & ~MAY_MISBEHAVE || !find_nests(nest, found))
        return false;
    Dependence d = {.c = c};
    for (int i = 0; i < found->map_count; i++)
        set_bits(&d, nest_axis(found->maps[i]), (uintptr_t)1 << i);
    spread(&d, nest->blocks[0]);
    for (found->m_count = 1; found->m_count < found->map_count; found->m_count++) {
        int cycles = 0;
        found->left = found->right = NULL;
        if (find_operands(&d, found, found->term, &cycles) && found->left && found->right)
            return is_worth_tiles(found);
    }
    return false;
}

static bool is_contraction(const void *compiler, const Instr *instr) {
    Contraction found;
    return instr->kind == IR_NEST && contraction_match((Compiler *)compiler, instr, &found);
}

bool contraction_within(Compiler *c, const Instr *instr) {
    return instr_any(instr, is_contraction, c);
}

bool contraction_operand_strides(Algebra *a, const Contraction *found, const Value *operand,
                                 const Instr *const *group, int count, MatrixStrides *strides) {
    if (!value_def(operand, IR_READ)) return false;
    const Index *position = access_position(a, operand->def);
    if (index_uses_results(position, found->maps[0])) return false;
    strides->own = joint_stride(a, position, group, count);
    strides->k = joint_stride(a, position, found->sums, found->sum_count);
    if (!strides->own || !strides->k) return false;
    if (index_inside(strides->own, found->maps[0]) || index_inside(strides->k, found->maps[0]))
        return false;
    return index_is(strides->own, 1) || index_is(strides->k, 1);
}

bool contraction_reads_windows(Algebra *a, const Contraction *found, const Instr *const *group,
                               int count, const Index **run_stride) {
    enum { SHORTEST_RUN = 6 };
    if (!value_def(found->right, IR_READ) || nest_steps(group[count - 1]) < SHORTEST_RUN)
        return false;
    const Index *position = access_position(a, found->right->def);
    if (index_uses_results(position, found->maps[0])) return false;
    for (int i = 0; i < found->sum_count; i++) {
        const Index *stride = index_stride(a, position, nest_axis(found->sums[i]));
        if (!stride || index_inside(stride, found->maps[0])) return false;
    }
    const Index *along = joint_stride(a, position, group + count - 1, 1);
    *run_stride = joint_stride(a, position, group, count - 1);
    return along && index_is(along, 1) && *run_stride && !index_inside(*run_stride, found->maps[0]);
}
