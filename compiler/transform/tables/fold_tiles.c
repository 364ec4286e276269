// A large table of scores or distances that is only reduced, along its rows or down its columns,
// need never be stored. Each tile of it is made and reduced on the spot, and the old reductions
// then run over the tiles' results.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/uses.h"
#include "transform/symmetry.h"
#include "transform/tables/table.h"

#include <math.h>

// The tiles settle the order of sums, so they never depend on the threads.
enum {
    LARGE_TABLE = 1 << 20,
    MOST_TILE_BYTES = 1 << 19,
    TILE_ROWS = 264, // Enough to repay packing the columns.
    ROW_MULTIPLE = 12,
    COLUMN_MULTIPLE = 64,
    EVEN_SHARES = 4,
    AMPLE_TILES = 32,
    // `merge bands` needs no partial results for so many rows, if they are this short.
    BANDED_ROWS = 2048,
    BANDED_COLUMNS = 1024,
};

typedef struct {
    Uses uses;
    Map folds; // By nest.
    VEC(Table *) tables;
} Folder;

static bool walks(Algebra *a, const Table *t, const Instr *read, int axis, const Instr *nest) {
    return nest->kind == IR_NEST && nest_extent(nest) == nest_extent(t->found.maps[axis]) &&
           read->indices.items[axis] == index_var(a, nest_axis(nest));
}

static bool find_fold(Algebra *a, Table *t, const Instr *read, Fold *fold) {
    const Block *home = t->found.maps[0]->parent, *block = read->parent;
    if (block->depth < home->depth + 2) return false;
    while (block->depth > home->depth + 2) block = block->parent;
    const Instr *nest = block->owner, *outer = nest->parent->owner;
    int axis = walks(a, t, read, 1, nest);
    *fold = (Fold){.table = t, .nest = nest, .outer = outer, .axis = axis};
    return walks(a, t, read, axis, nest) && walks(a, t, read, !axis, outer) &&
           nest->results.count && nest_all(nest, combine_reduces) && outer->results.count &&
           !(outer->traits & ~MAY_MISBEHAVE) && !instr_on_gpu(outer) &&
           !contraction_within(a->c, outer);
}

// Whether a tile can work out all that `instr` uses, with no more than a few scalar operations.
static bool needs_are_ready(const Uses *uses, const Fold *fold, const Instr *instr) {
    ValueList used = instr_free_values(uses->f->algebra->c, instr);
    VEC_EACH (value, used) {
        if (!value->def || value_def(value, IR_CONST)) continue;
        if (value->block != fold->outer->blocks[0]) {
            if (uses_of(uses, value)->position >= uses_position(uses, fold->table->anchor))
                return false;
        } else if (!instr_is_light(value->def) || !needs_are_ready(uses, fold, value->def)) {
            return false;
        }
    }
    return true;
}

// False if its nest also reads the table the other way round.
static bool add_fold(Compiler *c, Table *t, const Fold *fold) {
    VEC_EACH (known, t->folds)
        if (known->nest == fold->nest) return known->axis == fold->axis;
    VEC_PUSH(c, t->folds, compiler_copy(c, fold, sizeof *fold));
    return true;
}

// Whether they are its only uses.
static bool find_folds(const Folder *s, Table *t) {
    const Uses *uses = &s->uses;
    Algebra *a = uses->f->algebra;
    const Use *use = uses_of(uses, table_value(t));
    if (!use->count || use->count != use->reads.count) return false;
    VEC_EACH (read, use->reads) {
        Fold fold;
        if (!find_fold(a, t, read, &fold) || map_get(&s->folds, fold.nest) ||
            !add_fold(a->c, t, &fold))
            return false;
        if (!t->anchor || uses_position(uses, fold.outer) < uses_position(uses, t->anchor))
            t->anchor = fold.outer;
    }
    VEC_EACH (fold, t->folds)
        if (!needs_are_ready(uses, fold, fold->nest)) return false;
    return uses_position(uses, t->anchor) < uses_deadline(uses, t->found.maps[0]);
}

static bool is_large_table(Algebra *a, const Instr *nest, Contraction *found) {
    return contraction_match(a->c, nest, found) && found->map_count == 2 && !instr_on_gpu(nest) &&
           !nest->flag && index_is_const(nests_extent(a, found->maps, 2)) &&
           found->m * found->n >= LARGE_TABLE;
}

static bool suits_bands(const Table *t) {
    return !t->is_symmetric && t->folds.count == 1 && t->folds.items[0]->axis == 1 &&
           t->found.m >= BANDED_ROWS && t->found.n <= BANDED_COLUMNS;
}

// The tiles on the diagonal are made whole, which counts where they are few and have many terms.
static bool wastes_symmetry(const Table *t) {
    enum { MANY_TERMS = 256 };
    return t->is_symmetric && t->found.m < BANDED_ROWS && t->found.k > MANY_TERMS;
}

static void find_tables(Folder *s, const Block *block) {
    Algebra *a = s->uses.f->algebra;
    VEC_EACH (instr, block->instrs) {
        Contraction found;
        if (instr->kind == IR_IF || instr->kind == IR_LOOP)
            for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
                find_tables(s, instr->blocks[side]);
        if (!is_large_table(a, instr, &found)) continue;
        Table *t =
            compiler_copy(a->c, &(Table){.found = found, .major = found.n > found.m}, sizeof *t);
        t->is_symmetric = symmetry_pays(a, &found);
        if (!find_folds(s, t) || suits_bands(t) || wastes_symmetry(t)) continue;
        VEC_EACH (fold, t->folds) map_put(a->c, &s->folds, fold->nest, fold);
        VEC_PUSH(a->c, s->tables, t);
    }
}

static double even_part(double size, double parts, double multiple) {
    return ceil(size / parts / multiple) * multiple;
}

// The major axis gets a few more tiles if those then divide evenly among a few threads.
static void choose_sides(const Function *f, const Table *t, double sides[2]) {
    double bytes = fmin((double)function_l2_bytes(f) / 2, MOST_TILE_BYTES);
    double elements = bytes / dtype_bytes(t->found.total->type.dtype);
    const double sizes[] = {t->found.m, t->found.n}, multiples[] = {ROW_MULTIPLE, COLUMN_MULTIPLE};
    double rows = fmin(sizes[0], fmax(TILE_ROWS, elements / sizes[1]));
    double parts[] = {ceil(sizes[0] / rows), 1};
    parts[1] = fmax(round(sizes[0] / parts[0] * sizes[1] / elements), 1);
    while (parts[0] * parts[1] < AMPLE_TILES && fmod(parts[0] * parts[1], EVEN_SHARES))
        parts[t->major]++;
    for (int axis = 0; axis < 2; axis++)
        sides[axis] = even_part(sizes[axis], parts[axis], multiples[axis]);
}

// Ends the tiles along one axis. A fold along it stacks their results, and any other joins them.
static void end_tiles(Builder *b, const Table *t, const Chunks *chunks, int axis) {
    VEC_EACH (fold, t->folds)
        VEC_EACH (partial, fold->partials)
            if (fold->axis == axis)
                ir_yield(b, chunks->nest, partial, COMBINE_STACK);
            else
                ir_yield_piece(b, chunks->nest, partial, chunks->rows, chunks->total);
    Value **results = ir_end_nest_here(b, chunks->nest).items;
    VEC_EACH (fold, t->folds)
        for (int i = 0; i < fold->partials.count; i++) fold->partials.items[i] = *results++;
}

static void run_tiles(Rewriter *r, const Table *t) {
    double sides[2];
    choose_sides(r->from, t, sides);
    Tiles tiles = {.r = r, .maps = t->found.maps, .count = 2};
    for (int axis = t->major, cuts = 0; cuts < 2; axis = !axis, cuts++)
        tiles_cut(&tiles, axis, index_const(r->b.algebra, (int64_t)sides[axis]));
    // Whichever is outermost, the minor axis comes first in the results, and the major one last.
    tiles.chunks[t->major].nest->join_axis = 1;
    tiles.chunks[!t->major].nest->join_axis = 0;
    Value *totals = table_make_tile(&tiles, t);
    VEC_EACH (fold, t->folds)
        fold->partials = table_fold_tile(&tiles, totals, fold, fold->axis, NULL);
    end_tiles(&r->b, t, &tiles.chunks[!t->major], !t->major);
    end_tiles(&r->b, t, &tiles.chunks[t->major], t->major);
}

static bool fold_or_finish(Rewriter *r, const Instr *instr) {
    const Folder *s = r->pass;
    VEC_EACH (table, s->tables) {
        if (table->anchor != instr) continue;
        rewrite_locate(r, table->found.maps[0]);
        (table->is_symmetric ? symmetric_run_tiles : run_tiles)(r, table);
    }
    const Fold *fold = map_get(&s->folds, instr);
    if (!fold) return false;
    const Index *at[] = {rewrite_axis(r, fold->outer), rewrite_axis(r, fold->outer)};
    bool has_tiles_last = !fold->table->is_symmetric && fold->axis == fold->table->major;
    chunks_finish_along(r, instr, fold->partials, at, has_tiles_last);
    return true;
}

Function *fold_tiles(const Function *f) {
    bool any = false;
    VEC_EACH (instr, f->body->instrs) any |= contraction_within(f->algebra->c, instr);
    if (!any) return (Function *)f;
    Folder s = {.uses = uses_find(f)};
    find_tables(&s, f->body);
    if (!s.tables.count) return (Function *)f;
    Rewriter r = rewrite_begin(f, fold_or_finish, &s);
    return rewrite_end(&r);
}
