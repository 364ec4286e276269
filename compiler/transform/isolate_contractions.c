// Finds contractions that are written inside something else: beside a second one, in a function
// that is mapped over rows, under an argmin, or with their axes in another order. Each becomes a
// tensor of its own, from two operand tensors. Inlining then takes back whatever need not be
// stored.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

typedef struct {
    Compiler *c;
    Algebra *algebra;
    Map buried;   // By the outermost nest of each that is being isolated.
    Map products; // By its outermost reduction: the same, once its tensor is made.
    bool any, only_triples;
} Isolator;

typedef struct {
    BuriedContraction shape;
    Value *product;
} Isolated;

static bool is_product_of_reads(const Value *operand) {
    const Instr *product = value_op(operand, OP_MUL);
    return product && value_def(product->operands.items[0], IR_READ) &&
           value_def(product->operands.items[1], IR_READ);
}

static bool is_triple(const Contraction *found) {
    return !instr_on_gpu(found->sums[0]) &&
           (is_product_of_reads(found->left) || is_product_of_reads(found->right));
}

// Whether a tile must gather the operand's elements one by one.
static bool is_gathered(Algebra *a, const Contraction *found, int side) {
    enum { SHORTEST_RUN = 4 };
    Runs runs;
    if (!value_def(side ? found->right : found->left, IR_READ)) return false;
    if (side)
        return contraction_find_runs(a, found, &runs) && !runs.is_whole &&
               runs.length < SHORTEST_RUN;
    return !contraction_operand_strides(a, found, found->left, found->maps, found->m_count,
                                        &(MatrixStrides){0});
}

// Whether the maps around a product would have it gather one operand again and again, for few uses.
// Those maps then belong to a larger product.
static bool is_part_of_larger(Algebra *a, const Contraction *found) {
    enum { FEW_USES = 128, MANY_TIMES = 4 };
    for (int side = 0; side < 2; side++) {
        double times = 1;
        const Instr *inner = found->maps[0];
        for (const Instr *map; (map = inner->parent->owner) && nest_is(map, COMBINE_STACK) &&
                               nest_inner(map) == inner;
             inner = map)
            if (!value_varies_with(a->c, side ? found->right : found->left, map))
                times *= nest_steps(map);
        if (times >= MANY_TIMES && (side ? found->m : found->n) <= FEW_USES &&
            is_gathered(a, found, side))
            return !instr_on_gpu(inner);
    }
    return false;
}

static void find_buried(Isolator *s, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        Contraction plain;
        BuriedContraction found;
        if (!s->only_triples && contraction_match(s->c, instr, &plain) &&
            !is_part_of_larger(s->algebra, &plain))
            continue;
        if (contraction_find_buried(s->c, instr, &found)) {
            if (map_get(&s->buried, found.root) || (s->only_triples && !is_triple(&found.inner)))
                continue;
            Isolated *isolated = compiler_copy(s->c, &(Isolated){found, NULL}, sizeof(Isolated));
            map_put(s->c, &s->buried, found.root, isolated);
            map_put(s->c, &s->products, instr, isolated);
            s->any = true;
            continue;
        }
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            find_buried(s, instr->blocks[side]);
    }
}

static void open_axes(Rewriter *r, Grid *grid, const Instr *const *nests, int count) {
    for (int i = 0; i < count; i++) {
        Instr *nest = rewrite_open_nest(r, nests[i]);
        nest->flag = false;
        ir_grid_add(grid, r->b.algebra, nest);
    }
}

static void open_group(Rewriter *r, Grid *grid, InstrList group) {
    open_axes(r, grid, (const Instr *const *)group.items, group.count);
}

static bool varies_with_any(Compiler *c, const Value *value, InstrList nests) {
    VEC_EACH (nest, nests)
        if (value_varies_with(c, value, nest)) return true;
    return false;
}

// Whether its neighbours in memory belong to other products of the batch.
static bool lies_along_batch(Algebra *a, const BuriedContraction *b, const Value *operand) {
    if (!b->batch.count || !contraction_repays_moves(&b->inner)) return false;
    if (!value_def(operand, IR_READ)) return b->is_interleaved;
    const Index *position = access_position(a, operand->def);
    const Index *stride = index_stride(a, position, nest_axis(VEC_LAST(b->batch)));
    return stride && index_is(stride, 1);
}

// Its axes are the batch, its own group and K.
static Value *make_operand(Rewriter *r, const BuriedContraction *b, int side) {
    const Contraction *inner = &b->inner;
    Grid grid = {0};
    rewrite_forget(r, b->root);
    open_group(r, &grid, b->batch);
    open_group(r, &grid, b->groups[side]);
    // What the terms share is computed once for all of them.
    ValueList shared = instr_free_values(r->b.c, inner->sums[0]);
    InstrList others = b->groups[!side];
    const Index *uses = rewrite_index(
        r, nests_extent(r->b.algebra, (const Instr *const *)others.items, others.count));
    bool is_safe = !(b->root->traits & MAY_MISBEHAVE) ||
                   ir_proves(&r->b, index_offset(r->b.algebra, uses, -1));
    VEC_EACH (value, shared)
        if (is_safe && value->def && !varies_with_any(r->b.c, value, others))
            rewrite_slice(r, b->root, value);
    open_axes(r, &grid, inner->sums, inner->sum_count);
    Value *element = rewrite_slice_out_of(r, b->root, side ? inner->right : inner->left, uses);
    grid.nests[0]->flag = lies_along_batch(r->b.algebra, b, side ? inner->right : inner->left);
    return ir_end_grid(&r->b, &grid, element, COMBINE_STACK);
}

// Adds where the nests now stand to `subscripts`.
static void add_axes(Rewriter *r, IndexList *subscripts, InstrList nests) {
    VEC_EACH (nest, nests) VEC_PUSH(r->b.c, *subscripts, rewrite_axis(r, nest));
}

static Value *make_product(Rewriter *r, const BuriedContraction *b) {
    const Contraction *inner = &b->inner;
    bool was_duplicating = r->duplicating;
    r->duplicating = true;
    Value *operands[2];
    for (int side = 0; side < 2; side++) operands[side] = make_operand(r, b, side);
    r->duplicating = was_duplicating;
    Grid maps = {0}, sums = {0};
    rewrite_forget(r, b->root);
    open_group(r, &maps, b->batch);
    for (int side = 0; side < 2; side++) open_group(r, &maps, b->groups[side]);
    maps.nests[0]->flag = b->is_interleaved;
    open_axes(r, &sums, inner->sums, inner->sum_count);
    for (int side = 0; side < 2; side++) {
        IndexList at = {0};
        add_axes(r, &at, b->batch);
        add_axes(r, &at, b->groups[side]);
        for (int i = 0; i < sums.rank; i++) VEC_PUSH(r->b.c, at, sums.axes[i]);
        rewrite_bind(r, side ? inner->right : inner->left,
                     ir_read(&r->b, operands[side], at.items));
    }
    Value *total = ir_end_grid(&r->b, &sums, rewrite_slice(r, b->root, inner->term),
                               inner->sums[0]->combines.items[0]);
    return ir_end_grid(&r->b, &maps, total, COMBINE_STACK);
}

static bool isolate(Rewriter *r, const Instr *instr) {
    const Isolator *s = r->pass;
    Isolated *isolated = map_get(&s->buried, instr);
    if (isolated) isolated->product = make_product(r, &isolated->shape);
    isolated = map_get(&s->products, instr);
    if (!isolated || !isolated->product) return false;
    IndexList at = {0};
    add_axes(r, &at, isolated->shape.batch);
    for (int side = 0; side < 2; side++) add_axes(r, &at, isolated->shape.groups[side]);
    rewrite_bind(r, instr->results.items[0], ir_read(&r->b, isolated->product, at.items));
    return true;
}

static Function *isolate_all(const Function *f, bool only_triples) {
    Isolator s = {.c = f->algebra->c, .algebra = f->algebra, .only_triples = only_triples};
    find_buried(&s, f->body);
    if (!s.any) return (Function *)f;
    Rewriter r = rewrite_begin(f, isolate, &s);
    return rewrite_end(&r);
}

Function *isolate_contractions(const Function *f) { return isolate_all(f, false); }

// The derivatives of `sum(p[n, e] * x[n, i] * w[e, i, o] for e, i)` are contractions only if the
// first product is a tensor of its own.
Function *isolate_triples(const Function *f) { return isolate_all(f, true); }
