// Takes apart a kernel whose steps hold work that is better done for all steps at once: a large
// contraction, which can then have many blocks; a sort, which the library then does; or a plain
// product before its epilogue, which cuBLAS then can. So too a few steps with long maps in them,
// which would have only a block each. Each heavy part of a step becomes a kernel.
#include "transform/maps.h"
#include "transform/passes.h"
#include "transform/split_scans.h"

#include "ir/gpu_product.h"
#include "ir/nest.h"

#include "runtime/cuda/abi.h"

enum { SHORTEST_SORT = 64, LEAST_CONTRACTION = 1 << 17, ENOUGH_STEPS = 512, SMALL_SCRATCH = 8192 };

static bool is_storable(const Instr *instr, const Maps *maps) {
    VEC_EACH (result, instr->results)
        if (result->type.rank + maps->count > MAX_RANK ||
            sizes_inside(result->type, maps->nests[0]))
            return false;
    return true;
}

static bool is_large_contraction(const void *compiler, const Instr *instr) {
    Contraction found;
    return contraction_match((Compiler *)compiler, instr, &found) &&
           found.m * found.n * found.k >= LEAST_CONTRACTION;
}

static bool is_long_sort(const Instr *instr) {
    if (instr->kind != IR_ARGSORT) return false;
    Type type = instr->results.items[0]->type;
    return type_elements(type) >= SHORTEST_SORT || !index_is_known(type.sizes[type.rank - 1]);
}

static bool are_few_and_long(double steps, const Instr *part) {
    enum { FEW_BLOCKS = 64, LONG_CYCLES = 1 << 17 };
    return steps <= FEW_BLOCKS && part->kind == IR_NEST && instr_work_is_known(part) &&
           instr_cycles(part) >= LONG_CYCLES;
}

static double steps_of(Algebra *a, const Maps *maps) {
    return index_estimate(nests_extent(a, maps->nests, maps->count));
}

static bool has_long_map(Algebra *a, const Maps *maps) {
    int parts = 0;
    bool is_long = false;
    VEC_EACH (instr, maps_body(maps)->instrs) {
        if (instr_is_light(instr)) continue;
        if (!is_storable(instr, maps)) return false;
        parts++;
        is_long |= are_few_and_long(steps_of(a, maps), instr) && nest_all(instr, combine_collects);
    }
    return is_long && parts > 1;
}

// With many steps, and scratch that fits shared memory, a block to each step does better.
static bool has_part_to_lift(Algebra *a, const Maps *maps) {
    double steps = steps_of(a, maps), scratch = 0;
    bool has_contraction = false, has_sort = false;
    VEC_EACH (instr, maps_body(maps)->instrs) {
        if (instr_is_light(instr)) continue;
        if (!is_storable(instr, maps)) return false;
        has_contraction |= instr->kind == IR_NEST && instr_any(instr, is_large_contraction, a->c);
        has_sort |= is_long_sort(instr);
        VEC_EACH (result, instr->results) scratch += type_elements(result->type);
    }
    return has_sort || (has_contraction && (steps < ENOUGH_STEPS || scratch > SMALL_SCRATCH));
}

static bool has_epilogue_to_leave(Algebra *a, const Instr *root) {
    GpuContraction found;
    PlainProduct plain;
    return gpu_contraction_match(a->c, root, &found) && plain_product_match(a, &found, &plain) &&
           !plain.is_bare &&
           found.items * found.inner.m * found.inner.n * found.inner.k >= LEAST_CUBLAS_WORK;
}

static bool is_to_take_apart(const void *data, const Instr *root) {
    Algebra *a = (Algebra *)data;
    Maps maps = maps_of_kernel(a, root);
    if (!maps.count || root->traits & ~MAY_MISBEHAVE) return false;
    return has_epilogue_to_leave(a, root) || has_part_to_lift(a, &maps) || has_long_map(a, &maps);
}

static ValueList lift(Rewriter *r, const Lifted *lifted, const Instr *part) {
    bool sorts = is_long_sort(part);
    ValueList stored = maps_for_all_steps(r, lifted, sorts ? part->operands : part->results);
    if (sorts) stored.items[0] = ir_argsort(&r->b, stored.items[0], part->flag);
    // Fusion would put these back.
    Algebra *a = r->b.algebra;
    if (has_epilogue_to_leave(a, lifted->maps->nests[0]) ||
        (instr_reduces(part) && has_long_map(a, lifted->maps)))
        stored.items[0]->def->flag = true;
    return stored;
}

static void take_apart(Rewriter *r, const Instr *root) {
    Maps maps = maps_of_kernel(r->b.algebra, root);
    maps_take_apart(r, &maps, lift);
}

// In chunks, it has parts to take apart.
static bool is_one_of_few_long_scans(const void *algebra, const Instr *scan) {
    Algebra *a = (Algebra *)algebra;
    if (!nest_is(scan, COMBINE_CUMSUM)) return false;
    const Instr *root = outermost_nest(scan);
    Maps maps = maps_of_kernel(a, root);
    return maps.count && maps_body(&maps) == scan->parent && !(root->traits & ~MAY_MISBEHAVE) &&
           is_storable(scan, &maps) && are_few_and_long(steps_of(a, &maps), scan) &&
           !nest_scans_columns(a, root);
}

Function *distribute_for_gpus(const Function *f) {
    f = rewrite_where(f, is_one_of_few_long_scans, scan_in_chunks, f->algebra);
    return rewrite_where(f, is_to_take_apart, take_apart, f->algebra);
}
