// A reduction down columns often follows a pass over the rows, as in `x.T @ f(x @ w)`, a
// covariance or the gradient of a norm's weights. Each band then runs that pass for its own rows
// first, so they come from memory once, and what passes between the two is never stored whole.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/uses.h"
#include "transform/chunks.h"

enum { FEWEST_BANDS = 16, MOST_BAND_ELEMENTS = 1 << 17, CACHED_ELEMENTS = 1 << 19 };

// A product's bands are fewer and taller, and it has the time to read them from the third cache.
enum { FEWEST_PRODUCTS = 8, MOST_PRODUCT_ELEMENTS = 1 << 19 };

typedef struct {
    Algebra *algebra;
    const Instr *rows, *bands;
    const Instr *anchor; // The one of those in whose place both run.
    int64_t height;
    Chunks band; // While it is being built.
} Pair;

static bool is_plain_kernel(const Instr *nest) {
    return nest->kind == IR_NEST && outermost_nest(nest) == nest && !instr_on_gpu(nest) &&
           nest->results.count && nest->indices.count == 1 && !nest->join_axis &&
           !(nest->traits & (HAS_WRITES | HAS_EFFECTS)) && !nest_scans(nest) &&
           index_is_const(nest_extent(nest));
}

static bool holds_results(ValueList values, const Instr *maker) {
    VEC_EACH (value, values)
        if (value->def == maker) return true;
    return false;
}

static bool uses_results(Compiler *c, const Instr *user, const Instr *maker) {
    return holds_results(instr_free_values(c, user), maker);
}

// Whether it needs more of the rows' results than elements of its own band.
static bool leaves_band(const void *pair, const Instr *instr) {
    const Pair *p = pair;
    Algebra *a = p->algebra;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        if (holds_results(instr->blocks[side]->yields, p->rows)) return true;
    if (!holds_results(instr->operands, p->rows)) return false;
    if (instr->kind != IR_READ) return true;
    const Index *first = index_scale(a, index_var(a, nest_axis(p->bands)), p->height);
    const Index *row = index_sub(a, instr->indices.items[0], first);
    return !index_nonnegative(a, row) ||
           !index_nonnegative(a, index_sub(a, index_const(a, p->height - 1), row));
}

// Whether the bands only read the rows' results, and each its own part of them.
static bool find_height(const Uses *uses, Pair *p) {
    ValueList used = instr_free_values(p->algebra->c, p->bands);
    VEC_EACH (result, used) {
        if (result->def != p->rows) continue;
        if (!result->type.rank) return false;
        VEC_EACH (read, uses_of(uses, result)->reads) {
            if (!instr_contains(p->bands, read->parent)) continue;
            const Index *stride =
                index_stride(p->algebra, read->indices.items[0], nest_axis(p->bands));
            if (stride && index_is_const(stride)) p->height = stride->constant;
        }
    }
    return p->height > 1 && !instr_any(p->bands, leaves_band, p) &&
           nest_extent(p->bands) == index_ceil_div(p->algebra, nest_extent(p->rows), p->height);
}

// Whether the bands read a large tensor that the rows read or make, and one band of it is small.
static bool saves_a_pass(const Pair *p) {
    Compiler *c = p->algebra->c;
    ValueList theirs = instr_free_values(c, p->rows), ours = instr_free_values(c, p->bands);
    double most = contraction_within(c, p->bands) ? MOST_PRODUCT_ELEMENTS : MOST_BAND_ELEMENTS;
    VEC_EACH (tensor, ours) {
        bool is_shared = tensor->def == p->rows;
        VEC_EACH (other, theirs) is_shared |= other == tensor;
        double elements = type_elements(tensor->type);
        if (is_shared && elements >= CACHED_ELEMENTS && elements <= most * nest_steps(p->bands))
            return true;
    }
    return false;
}

// The rows wait for the bands, or else the bands move up to the rows.
static const Instr *find_anchor(const Uses *uses, const Pair *p) {
    Compiler *c = p->algebra->c;
    bool is_between = false,
         may_wait = uses_position(uses, p->bands) < uses_deadline(uses, p->rows);
    bool may_move_up = !(p->bands->traits & MAY_FAIL);
    VEC_EACH (instr, p->rows->parent->instrs) {
        if (instr == p->bands) break;
        if (is_between) {
            bool is_ordered =
                p->rows->traits & MAY_FAIL && instr->traits & (MAY_FAIL | HAS_EFFECTS);
            may_wait &= !is_ordered && !uses_results(c, instr, p->rows);
            may_move_up &= !(instr->traits & MAY_FAIL) &&
                           (instr->kind == IR_CONST || !uses_results(c, p->bands, instr));
        }
        is_between |= instr == p->rows;
    }
    return may_wait ? p->bands : may_move_up ? p->rows : NULL;
}

static bool find_pair(const Uses *uses, const Instr *bands, Pair *p) {
    Algebra *a = uses->f->algebra;
    if (bands->kind != IR_NEST || !bands->flag || !nest_all(bands, combine_stacks) ||
        !is_plain_kernel(bands) ||
        nest_steps(bands) < (contraction_within(a->c, bands) ? FEWEST_PRODUCTS : FEWEST_BANDS))
        return false;
    ValueList used = instr_free_values(a->c, bands);
    VEC_EACH (value, used) {
        const Instr *rows = value->def;
        *p = (Pair){a, rows, bands, .height = 0};
        if (!rows || rows->parent != bands->parent || rows->flag || !is_plain_kernel(rows) ||
            contraction_within(a->c, rows) || !find_height(uses, p) || !saves_a_pass(p))
            continue;
        p->anchor = find_anchor(uses, p);
        if (p->anchor) return true;
    }
    return false;
}

static bool read_own_rows(Rewriter *r, const Instr *instr) {
    const Pair *p = r->pass;
    if (instr->kind != IR_READ || instr->operands.items[0]->def != p->rows) return false;
    IndexList at = rewrite_indices(r, instr->indices);
    at.items[0] = index_sub(p->algebra, at.items[0], p->band.first);
    rewrite_bind(r, instr->results.items[0],
                 ir_read(&r->b, rewrite_value(r, instr->operands.items[0]), at.items));
    return true;
}

static void run_pair(Rewriter *r, Pair *p) {
    Builder *b = &r->b;
    rewrite_constants(r, p->bands);
    p->band = chunks_begin(b, nest_extent(p->rows), index_const(p->algebra, p->height));
    ValueList own = chunks_reduce(r, &p->band, p->rows);
    rewrite_bind_all(r, p->rows->results, own);
    chunks_yield(b, &p->band, p->rows, own);
    rewrite_bind_axis(r, p->bands, index_var(p->algebra, nest_axis(p->band.nest)));
    rewrite_block_with(r, p->bands->blocks[0], read_own_rows, p);
    VEC_EACH (yield, p->bands->blocks[0]->yields)
        ir_yield(b, p->band.nest, rewrite_value(r, yield), COMBINE_STACK);
    ValueList results = ir_end_nest(b, p->band.nest);
    rewrite_bind_all(r, p->rows->results, results);
    if (!nest_all(p->rows, combine_collects)) chunks_finish(r, p->rows, results, &(Grid){0});
    rewrite_bind_all(r, p->bands->results,
                     (ValueList){results.items + own.count, results.count - own.count, 0});
}

static void find_pairs(const Uses *uses, const Block *block, Map *pairs) {
    Compiler *c = uses->f->algebra->c;
    // Two pairs that overlapped could each move past a nest that the other has moved.
    int free_from = 0;
    VEC_EACH (instr, block->instrs) {
        Pair p;
        if (instr->kind == IR_IF || instr->kind == IR_LOOP)
            for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
                find_pairs(uses, instr->blocks[side], pairs);
        if (!find_pair(uses, instr, &p) || uses_position(uses, p.rows) < free_from) continue;
        free_from = uses_position(uses, p.bands) + 1;
        Pair *kept = compiler_copy(c, &p, sizeof p);
        map_put(c, pairs, p.rows, kept);
        map_put(c, pairs, p.bands, kept);
    }
}

static bool is_paired(const void *pairs, const Instr *instr) { return map_get(pairs, instr); }

static void run_if_anchor(Rewriter *r, const Instr *nest) {
    Pair *p = map_get(r->pass, nest);
    if (nest == p->anchor) run_pair(r, p);
}

Function *join_bands(const Function *f) {
    Uses uses = uses_find(f);
    Map pairs = {0};
    find_pairs(&uses, f->body, &pairs);
    return pairs.count ? rewrite_where(f, is_paired, run_if_anchor, &pairs) : (Function *)f;
}
