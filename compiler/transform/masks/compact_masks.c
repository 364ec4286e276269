// A mask's positions come as a scan and a scatter. Here one pass counts each chunk of the mask, and
// a second lists a chunk's positions. A lone reader runs on that list at once.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/uses.h"
#include "transform/chunks.h"
#include "transform/masks/listing.h"
#include "transform/masks/sieve.h"

enum { CHUNK = 2048 };

typedef struct {
    Listing listing;
    const Instr *last, *read; // The update; or else its one reader, with the read in that.
    Value *counts, *ends;     // For each chunk: how many it has, and with all those before it.
} Compaction;

typedef struct {
    Algebra *algebra;
    Uses uses;
    Map found; // By `total` and by `last`.
} Compactor;

// The read, if all that uses the positions is one map of single elements over them.
static const Instr *only_read(const Compactor *s, const Value *positions) {
    const Use *use = uses_of(&s->uses, positions);
    if (use->count != 1 || use->reads.count != 1) return NULL;
    const Instr *read = use->reads.items[0], *map = read->parent->owner;
    if (!map || !nest_is(map, COMBINE_STACK) || map->parent != positions->block ||
        map->traits & (HAS_WRITES | HAS_EFFECTS) || map->results.items[0]->type.rank != 1)
        return NULL;
    return nest_extent(map) == positions->type.sizes[0] &&
                   index_as_var(read->indices.items[0]) == nest_axis(map)
               ? read
               : NULL;
}

static void find_compactions(Compactor *s, const Block *block) {
    Compiler *c = s->algebra->c;
    VEC_EACH (instr, block->instrs) {
        Compaction k = {0};
        if (listing_find(s->algebra, instr, &k.listing) && !map_get(&s->found, k.listing.total)) {
            k.read = only_read(s, instr->results.items[0]);
            k.last = k.read ? k.read->parent->owner : instr;
            if (map_get(&s->found, k.last)) continue;
            Compaction *kept = compiler_copy(c, &k, sizeof k);
            map_put(c, &s->found, k.listing.total, kept);
            map_put(c, &s->found, k.last, kept);
        }
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            find_compactions(s, instr->blocks[side]);
    }
}

static Chunks begin_chunks(Rewriter *r, const Compaction *k) {
    return chunks_begin(&r->b, rewrite_index(r, nest_extent(k->listing.total)),
                        index_const(r->b.algebra, CHUNK));
}

// 1 or 0, for the mask's element at a step of the chunk.
static Value *is_chosen(Rewriter *r, const Compaction *k, const Chunks *chunks, const Index *step,
                        DType t) {
    const Instr *cast = k->listing.total->blocks[0]->yields.items[0]->def;
    rewrite_forget(r, k->listing.total);
    rewrite_bind_axis(r, k->listing.total, index_add(r->b.algebra, chunks->first, step));
    return ir_cast(&r->b, rewrite_slice(r, k->listing.total, cast->operands.items[0]), t);
}

static Value *combine_all(Builder *b, Value *vector, Combine how) {
    Grid grid = ir_begin_grid(b, 1, vector->type.sizes);
    return ir_end_grid(b, &grid, ir_read(b, vector, grid.axes), how);
}

static void count_chunks(Rewriter *r, Compaction *k) {
    Builder *b = &r->b;
    Chunks chunks = begin_chunks(r, k);
    Grid steps = ir_begin_grid(b, 1, &chunks.count);
    Value *count =
        ir_end_grid(b, &steps, is_chosen(r, k, &chunks, steps.axes[0], DT_I32), COMBINE_SUM);
    ir_yield(b, chunks.nest, ir_cast(b, count, DT_I64), COMBINE_STACK);
    k->counts = ir_end_nest(b, chunks.nest).items[0];
    k->ends = combine_all(b, k->counts, COMBINE_CUMSUM);
    rewrite_bind(r, k->listing.total->results.items[0], combine_all(b, k->counts, COMBINE_SUM));
}

// The steps of the chunk that are chosen, and then numbers that mean nothing.
static Value *list_chosen(Rewriter *r, const Compaction *k, const Chunks *chunks) {
    Sieve sieve = sieve_begin(&r->b, chunks->count);
    Value *mask = sieve_end(&r->b, &sieve, is_chosen(r, k, chunks, sieve.step, DT_U8));
    return sieve_list(&r->b, mask);
}

static Value *element_at(Rewriter *r, const Compaction *k, const Index *place, Value *position) {
    if (!k->read) return position;
    rewrite_bind_axis(r, k->last, place);
    rewrite_bind(r, k->read->results.items[0], position);
    VEC_EACH (instr, k->last->blocks[0]->instrs)
        if (instr != k->read) rewrite_instr(r, instr);
    return rewrite_value(r, k->last->blocks[0]->yields.items[0]);
}

static void write_listed(Rewriter *r, const Compaction *k, const Chunks *chunks, Instr *update,
                         const Index *start, const Index *count) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Value *chosen = list_chosen(r, k, chunks);
    Grid grid = ir_begin_grid(b, 1, (const Index *[]){index_min(a, count, chunks->rows)});
    const Index *step = index_var(a, ir_cast(b, ir_read(b, chosen, grid.axes), DT_I64));
    const Index *place = index_add(a, start, grid.axes[0]);
    Value *element = element_at(r, k, place, ir_index(b, index_add(a, chunks->first, step)));
    ir_write(b, update, &place, element, false)->is_distinct = true;
    ir_end_grid(b, &grid, NULL, COMBINE_STACK);
}

// A GPU's threads need no list: a scan tells each where its element goes.
static void write_ranked(Rewriter *r, const Compaction *k, const Chunks *chunks, Instr *update,
                         const Index *start) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Grid steps = ir_begin_grid(b, 1, &chunks->count);
    steps.nests[0]->stays = steps.nests[0]->flag = true;
    Value *ranks =
        ir_end_grid(b, &steps, is_chosen(r, k, chunks, steps.axes[0], DT_I32), COMBINE_CUMSUM);
    steps = ir_begin_grid(b, 1, &chunks->count);
    Instr *is_wanted = ir_begin_if(b, is_chosen(r, k, chunks, steps.axes[0], DT_BOOL));
    const Index *rank = index_var(a, ir_cast(b, ir_read(b, ranks, steps.axes), DT_I64));
    const Index *place = index_offset(a, index_add(a, start, rank), -1);
    Value *element =
        element_at(r, k, place, ir_index(b, index_add(a, chunks->first, steps.axes[0])));
    ir_write(b, update, &place, element, false)->is_distinct = true;
    ir_end_if(b, is_wanted, (ValueList){0}, (ValueList){0});
    ir_end_grid(b, &steps, NULL, COMBINE_STACK);
}

static void write_chunks(Rewriter *r, const Compaction *k) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Value *result = k->last->results.items[0];
    bool is_on_gpu = instr_on_gpu(k->last);
    Instr *update =
        ir_begin_update(b, (is_on_gpu ? ir_blank : ir_zeros)(b, rewrite_type(r, result->type)));
    Chunks chunks = begin_chunks(r, k);
    const Index *chunk = index_var(a, nest_axis(chunks.nest));
    const Index *count = index_var(a, ir_read(b, k->counts, &chunk));
    const Index *start = index_sub(a, index_var(a, ir_read(b, k->ends, &chunk)), count);
    if (is_on_gpu)
        write_ranked(r, k, &chunks, update, start);
    else
        write_listed(r, k, &chunks, update, start, count);
    ir_end_nest(b, chunks.nest);
    rewrite_bind(r, result, ir_end_update(b, update));
}

static bool takes_part(const void *compactor, const Instr *instr) {
    return map_get(&((const Compactor *)compactor)->found, instr) != NULL;
}

static void compact(Rewriter *r, const Instr *instr) {
    Compaction *k = map_get(&((Compactor *)r->pass)->found, instr);
    if (instr == k->listing.total)
        count_chunks(r, k);
    else
        write_chunks(r, k);
}

Function *compact_masks(const Function *f) {
    if (!function_holds(f, IR_UPDATE)) return (Function *)f;
    Compactor s = {.algebra = f->algebra, .uses = uses_find(f)};
    find_compactions(&s, f->body);
    return rewrite_where(f, takes_part, compact, &s);
}
