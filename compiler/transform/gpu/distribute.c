// Takes apart a kernel whose steps hold work that is better done for all steps at once: a large
// contraction, which can then have many blocks; a sort, which the library then does; or a plain
// product before its epilogue, which cuBLAS then can. Each heavy part of a step becomes a kernel.
#include "transform/maps.h"
#include "transform/passes.h"

#include "ir/gpu_product.h"
#include "ir/nest.h"

#include "runtime/cuda/abi.h"

enum { SHORTEST_SORT = 64, LEAST_CONTRACTION = 1 << 17, ENOUGH_STEPS = 512, SMALL_SCRATCH = 8192 };

static bool is_storable(const Instr *instr, const Maps *maps) {
    VEC_EACH (result, instr->results) {
        if (result->type.rank + maps->count > MAX_RANK) return false;
        for (int axis = 0; axis < result->type.rank; axis++)
            if (index_inside(result->type.sizes[axis], maps->nests[0])) return false;
    }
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

// With many steps, and scratch that fits shared memory, a block to each step does better.
static bool has_part_to_lift(Compiler *c, const Maps *maps) {
    double steps = 1, scratch = 0;
    bool has_contraction = false, has_sort = false;
    for (int i = 0; i < maps->count; i++) steps *= nest_steps(maps->nests[i]);
    VEC_EACH (instr, maps_body(maps)->instrs) {
        if (instr_is_light(instr)) continue;
        if (!is_storable(instr, maps)) return false;
        has_contraction |= instr->kind == IR_NEST && instr_any(instr, is_large_contraction, c);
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
    return has_epilogue_to_leave(a, root) || has_part_to_lift(a->c, &maps);
}

static ValueList lift(Rewriter *r, const Lifted *lifted, const Instr *part) {
    bool sorts = is_long_sort(part);
    ValueList stored = maps_for_all_steps(r, lifted, sorts ? part->operands : part->results);
    if (sorts) stored.items[0] = ir_argsort(&r->b, stored.items[0], part->flag);
    if (has_epilogue_to_leave(r->b.algebra, lifted->maps->nests[0]))
        stored.items[0]->def->flag = true;
    return stored;
}

static void take_apart(Rewriter *r, const Instr *root) {
    Maps maps = maps_of_kernel(r->b.algebra, root);
    maps_take_apart(r, &maps, lift);
}

Function *distribute_for_gpus(const Function *f) {
    return rewrite_where(f, is_to_take_apart, take_apart, f->algebra);
}
