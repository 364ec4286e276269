// A tile of a symmetric table also stands for its transpose, so it is reduced both ways. The rows
// are cut into an odd number of blocks, and each meets itself and the half that follow it in a
// circle.
#include "transform/tables/table.h"

#include <math.h>

typedef struct {
    const Index *size, *side, *blocks, *meetings;
} Circle;

static Circle choose_circle(Algebra *a, const Table *t) {
    enum { SIDE = 240, MULTIPLE = 16 };
    double blocks = 2 * round(t->found.m / SIDE / 2) + 1;
    double side = ceil(t->found.m / blocks / MULTIPLE) * MULTIPLE;
    while (fmod(ceil(t->found.m / side), 2) == 0) side++;
    int64_t count = (int64_t)ceil(t->found.m / side);
    return (Circle){nest_extent(t->found.maps[0]), index_const(a, (int64_t)side),
                    index_const(a, count), index_const(a, count / 2 + 1)};
}

static Chunks block_at(Algebra *a, const Circle *c, Instr *nest, const Index *number) {
    const Index *first = index_mul(a, number, c->side);
    return (Chunks){
        .nest = nest, .first = first, .count = index_min(a, index_sub(a, c->size, first), c->side)};
}

static void stack_partials(Builder *b, Instr *nest, const Table *t) {
    VEC_EACH (fold, t->folds)
        VEC_EACH (partial, fold->partials) {
            ir_yield(b, nest, partial, COMBINE_STACK);
            ir_yield(b, nest, fold->mirrored.items[partial_at], COMBINE_STACK);
        }
    Value **results = ir_end_nest_here(b, nest).items;
    VEC_EACH (fold, t->folds)
        for (int i = 0; i < fold->partials.count; i++) {
            fold->partials.items[i] = *results++;
            fold->mirrored.items[i] = *results++;
        }
}

// For each block and then each line, from whichever tile holds where they meet.
static Value *in_order(Builder *b, const Circle *c, Value *direct, Value *mirrored) {
    Algebra *a = b->algebra;
    const Index *sizes[] = {c->blocks, c->blocks, c->side};
    Grid grid = ir_begin_grid(b, 3, sizes);
    grid.nests[0]->flag = true;
    const Index *other = grid.axes[0], *own = grid.axes[1], *line = grid.axes[2];
    const Index *ahead = index_mod(a, index_sub(a, other, own), c->blocks);
    Instr *is_met =
        ir_begin_if(b, ir_nonnegative(b, index_offset(a, index_sub(a, c->meetings, ahead), -1)));
    Value *near = ir_read(b, direct, (const Index *[]){own, ahead, line});
    b->block = is_met->blocks[1];
    Value *far =
        ir_read(b, mirrored, (const Index *[]){other, index_sub(a, c->blocks, ahead), line});
    Value *partial = ir_end_if(b, is_met, VALUES(b->c, near), VALUES(b->c, far)).items[0];
    Value *blocks = ir_end_grid(b, &grid, partial, COMBINE_STACK);
    grid = ir_begin_grid(b, 2, (const Index *[]){c->blocks, c->size});
    const Index *at[] = {grid.axes[0], index_div(a, grid.axes[1], c->side),
                         index_mod(a, grid.axes[1], c->side)};
    return ir_end_grid(b, &grid, ir_read(b, blocks, at), COMBINE_STACK);
}

void symmetric_run_tiles(Rewriter *r, const Table *t) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Circle c = choose_circle(a, t);
    Grid grid = ir_begin_grid(b, 2, (const Index *[]){c.blocks, c.meetings});
    grid.nests[0]->flag = grid.nests[1]->flag = true;
    Tiles tiles = {.r = r, .maps = t->found.maps, .count = 2};
    tiles.chunks[0] = block_at(a, &c, grid.nests[0], grid.axes[0]);
    tiles.chunks[1] = block_at(a, &c, grid.nests[1],
                               index_mod(a, index_add(a, grid.axes[0], grid.axes[1]), c.blocks));
    Value *totals = table_make_tile(&tiles, t);
    VEC_EACH (fold, t->folds) {
        fold->partials = table_fold_tile(&tiles, totals, fold, 1, c.side);
        fold->mirrored = table_fold_tile(&tiles, totals, fold, 0, c.side);
    }
    for (int axis = 1; axis >= 0; axis--) stack_partials(b, grid.nests[axis], t);
    VEC_EACH (fold, t->folds)
        VEC_EACH (direct, fold->partials)
            fold->partials.items[direct_at] =
                in_order(b, &c, direct, fold->mirrored.items[direct_at]);
}
