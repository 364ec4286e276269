// Shares out the terms of a contraction whose result is small.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/gpu_product.h"
#include "ir/nest.h"
#include "transform/columns/walk.h"

#include "runtime/cuda/abi.h"

#include <math.h>

enum { TINY_RESULT = 1 << 12, SMALL_RESULT = 1 << 16 };

// How many terms go to one task.
static double shared_terms(const Contraction *found) {
    enum { FOR_TINY = 512, FOR_OTHERS = 2048, GPU_BLOCKS = 256, GPU_TILE = 64 };
    if (!instr_on_gpu(found->sums[0]))
        return found->m * found->n <= TINY_RESULT ? FOR_TINY : FOR_OTHERS;
    if (!index_is_known(nest_extent(found->sums[0]))) return FOR_TINY;
    double tiles = ceil(found->m / GPU_TILE) * ceil(found->n / GPU_TILE);
    return GPU_TILE * fmax(ceil(found->k * tiles / GPU_BLOCKS / GPU_TILE), 2);
}

// cuBLAS shares out terms by itself. Ours are the safer choice only where they are very many.
static bool is_left_to_cublas(Algebra *a, const Instr *nest, const Contraction *found) {
    enum { MANY_TERMS = 8192, FEW_TERMS = 1024 };
    GpuContraction whole;
    if (!instr_on_gpu(nest) || found->k >= MANY_TERMS) return false;
    return found->k < FEW_TERMS || (found->m * found->n * found->k >= LEAST_CUBLAS_WORK &&
                                    gpu_contraction_match(a->c, nest, &whole) &&
                                    plain_product_match(a, &whole, &(PlainProduct){0}));
}

// As in `x.T @ g`, a weight's gradient, where the terms are an open batch.
static bool sums_open_rows(Algebra *a, const Contraction *found) {
    return found->sum_count == 1 && found->map_count == 2 &&
           !index_is_known(nest_extent(found->sums[0])) &&
           instr_any(found->sums[0], reads_down_columns,
                     &(Walk){a, found->maps[0], found->sums[0]});
}

// Each must be >= 0. With both sides limited, their product cannot overflow.
static IndexList open_needs(Algebra *a, const Contraction *found) {
    const Index *sides[] = {nest_extent(found->maps[0]), nest_extent(found->maps[1]),
                            nests_extent(a, found->maps, 2)};
    IndexList needs = {0};
    for (int i = 0; i < COUNT_OF(sides); i++)
        VEC_PUSH(a->c, needs, index_sub(a, index_const(a, SMALL_RESULT), sides[i]));
    VEC_PUSH(a->c, needs,
             index_offset(a, nest_extent(found->sums[0]),
                          -FEWEST_SHARES * (int64_t)shared_terms(found)));
    return needs;
}

// A contraction with a small result has too few tiles for threads, so they share its terms instead.
static bool is_long_sum(const void *algebra, const Instr *nest) {
    Algebra *a = (Algebra *)algebra;
    Contraction found;
    if (nest->parent->owner && nest->parent->owner->kind == IR_NEST) return false;
    if (!contraction_match(a->c, nest, &found)) return false;
    if (instr_work_is_known(nest))
        return found.m * found.n <= SMALL_RESULT && nest_steps(found.sums[0]) >= 2 &&
               found.k >= FEWEST_SHARES * shared_terms(&found) &&
               !is_left_to_cublas(a, nest, &found);
    if (!sums_open_rows(a, &found)) return false;
    IndexList needs = open_needs(a, &found);
    VEC_EACH (need, needs)
        if (index_is_const(need) && need->constant < 0) return false;
    return true;
}

static void split_terms(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    Contraction found;
    contraction_match(b->c, nest, &found);
    Instr *versions = instr_work_is_known(nest)
                          ? NULL
                          : ir_begin_if(b, rewrite_bounds(r, open_needs(b->algebra, &found)));
    double steps = ceil(shared_terms(&found) * nest_steps(found.sums[0]) / found.k);
    walk_split(r, nest, found.sums[0], index_const(b->algebra, (int64_t)steps));
    if (versions) rewrite_else_copy(r, versions, nest);
}

Function *split_long_sums(const Function *f) {
    return rewrite_where(f, is_long_sum, split_terms, f->algebra);
}
