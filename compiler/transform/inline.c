// Computes a tensor's elements where they are read, instead of storing them.
//
// Producers are judged from the last to the first, so that each knows where its readers will end up
// and how often they will run. Blind substitution would make a softmax quadratic and a chain of
// stencils exponential, so anything but a view must pay for itself.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/join.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"

#include <math.h>

enum {
    STORE_CYCLES = 7,          // What it costs to put a vector through memory, beside loading it.
    CACHED_ELEMENTS = 1 << 20, // Beyond this it costs twice as much.
    SERIAL_CYCLES = 4,  // The most that may move into a loop that has neither lanes nor threads.
    MOST_COPIED = 400,  // Instructions, over all the copies of one producer.
    LONGEST_CHAIN = 48, // Producers inside one another in one round, which bounds the recursion.
};

// Where a producer's elements would be computed, summed over its reads.
typedef struct {
    double elements, copies;
    int position, chain;
    bool is_divided;   // Some subscript has a `//` or `%` of an axis.
    bool is_widened;   // In a reduction whose columns are several rows, as `widen columns` makes.
    bool in_scratch;   // In a block's own scratch, such as the copy that `pad windows` makes.
    bool is_serial;    // In a scan, a scatter or a loop.
    bool leaves_rows;  // Not row by row, so that what a row shares would be done for each element.
    bool in_product;   // In a contraction, or beside one that is moving in.
    bool has_masks;    // Not along a long row of a map, which is cut where a bound changes.
    bool in_tile;      // In a contraction that has been cut into tiles.
    const Instr *home; // The stored nest that gets the first copy, or NULL.
} Sites;

typedef struct {
    bool is_inlined, gets_reduction, gets_product;
    int growth; // Instructions that are moving into it.
    Sites sites;
} Decision;

typedef struct {
    Compiler *c;
    Algebra *algebra;
    InlineLevel level;
    bool only_scratch;
    Uses uses;
    Decision *decisions; // By the nest's axis.
    bool any;
} Inliner;

static Decision *decision_of(const Inliner *in, const Instr *nest) {
    return &in->decisions[value_slot(in->uses.f, nest_axis(nest))];
}

// The nest that makes the rows of `nest`, if it does nothing else.
static const Instr *row_nest(const Inliner *in, const Instr *nest) {
    const Value *row = nest->blocks[0]->yields.items[0];
    const Instr *inner = value_def(row, IR_NEST);
    bool is_own = inner && inner->parent == nest->blocks[0] && uses_of(&in->uses, row)->count == 1;
    return is_own && nest_is(inner, COMBINE_STACK) && !inner->flag ? inner : NULL;
}

// What it takes to compute one element.
typedef struct {
    double cycles, own_cycles; // The second leaves out what a whole row shares.
    double bound_cycles;       // The part of the first that only tests bounds.
    bool is_view, is_light;
} Element;

static bool computes(const Instr *instr) {
    return instr->kind != IR_CONST && instr->kind != IR_INDEX && instr->kind != IR_READ;
}

typedef struct {
    Algebra *algebra;
    const Instr *root;
    const Index *position;
    double ignored; // Reads of tensors with fewer elements do not count.
} OwnPosition;

static bool looks_elsewhere(const void *data, const Instr *instr) {
    const OwnPosition *own = data;
    if (instr->kind == IR_READ) {
        if (type_elements(instr->operands.items[0]->type) < own->ignored) return false;
        const Index *position = access_position(own->algebra, instr);
        return index_inside(index_sub(own->algebra, position, own->position), own->root);
    }
    VEC_EACH (index, instr->indices)
        if (index_inside(index, own->root)) return true;
    VEC_EACH (operand, instr->operands)
        if (!operand->def && instr_contains(own->root, operand->block)) return true;
    return false;
}

// Whether it reads only at its own position, so that the divisions of a reshape cancel.
static bool keeps_order(const Inliner *in, const Instr *root, double ignored) {
    const Index *axes[MAX_RANK];
    Type type = root->results.items[0]->type;
    int rank = 0;
    for (const Instr *nest = root; nest; nest = row_nest(in, nest)) {
        axes[rank++] = index_var(in->algebra, nest_axis(nest));
        if (nest->blocks[0]->yields.items[0] == nest_axis(nest)) return false;
    }
    if (rank != type.rank) return false;
    OwnPosition own = {in->algebra, root, index_flatten(in->algebra, axes, type.sizes, rank),
                       ignored};
    return !instr_any(root, looks_elsewhere, &own);
}

static bool is_bound(const Value *condition) {
    if (!value_op(condition, OP_AND)) return value_def(condition, IR_NONNEG);
    return is_bound(condition->def->operands.items[0]) &&
           is_bound(condition->def->operands.items[1]);
}

// Conditions on indices mostly leave the loop.
static double cycles_of(const Instr *instr, bool counts_bounds) {
    if (instr->kind == IR_IF && instr_is_light(instr)) {
        double sides[] = {0, 0};
        for (int side = 0; side < 2; side++)
            VEC_EACH (inner, instr->blocks[side]->instrs)
                sides[side] += cycles_of(inner, counts_bounds);
        return (counts_bounds || !is_bound(instr->operands.items[0])) + fmax(sides[0], sides[1]);
    }
    bool joins_bounds = instr->kind == IR_OP && value_def(VEC_LAST(instr->operands), IR_NONNEG);
    return instr->kind == IR_NONNEG || joins_bounds ? 0.25 * counts_bounds : instr_cycles(instr);
}

// False if a row shares work among its elements: merging is for that.
static bool describe(const Inliner *in, const Instr *root, Element *element) {
    *element = (Element){.is_view = true, .is_light = true};
    int reads = 0;
    for (const Instr *nest = root, *inner; nest; nest = inner) {
        inner = row_nest(in, nest);
        const Value *row = nest->blocks[0]->yields.items[0];
        if (!inner && row->type.rank && instr_contains(root, row->block)) return false;
        bool is_last = true;
        for (int axis = 0; axis < row->type.rank; axis++)
            is_last &= index_is(row->type.sizes[axis], 1);
        VEC_EACH (instr, nest->blocks[0]->instrs) {
            if (instr == inner) continue;
            bool is_light = instr_is_light(instr);
            if (!is_light && !is_last) return false;
            double cycles = cycles_of(instr, true);
            element->cycles += cycles;
            element->bound_cycles += cycles - cycles_of(instr, false);
            if (is_last) element->own_cycles += cycles;
            element->is_light &= is_light;
            element->is_view &= !computes(instr) && (reads += instr->kind == IR_READ) <= 1;
        }
    }
    return true;
}

static bool is_axis(const Value *value) {
    return !value->def && value->block->owner && value->high;
}

// A row that was made of several axes to be reduced down its columns divides once for each column.
static bool is_repeated(const Value *axis, const Instr *read) {
    const Instr *row = axis->block->owner, *fold = read->parent->owner;
    return !row->flag || fold->parent != axis->block || fold->kind != IR_NEST ||
           !nest_all(fold, combine_folds);
}

static bool divides_an_axis(const Index *x, const Instr *read, bool is_light) {
    for (int t = 0; t < x->term_count; t++)
        for (int i = 0; i < x->terms[t].degree; i++) {
            const Atom *atom = x->terms[t].atoms[i];
            if (atom->kind != ATOM_DIV && atom->kind != ATOM_MOD) continue;
            for (int v = 0; v < atom->left->value_count; v++)
                if (is_axis(atom->left->values[v]) &&
                    (!is_light || is_repeated(atom->left->values[v], read)))
                    return true;
        }
    return false;
}

// Whether different steps of the nest read different elements.
static bool reads_apart(Algebra *a, const Instr *read, const Instr *nest, const Block *from) {
    VEC_EACH (subscript, read->indices) {
        const Index *stride = index_stride(a, subscript, nest_axis(nest));
        bool alone = stride && !index_is(stride, 0);
        for (int i = 0; alone && i < subscript->value_count; i++) {
            const Value *value = subscript->values[i];
            alone = value == nest_axis(nest) || block_contains(value->block, from);
        }
        if (alone) return true;
    }
    return nest->indices.count && index_is(nest_extent(nest), 1); // A `while` has no extent.
}

// Takes on the fate of a producer that the read is in, and that is itself being inlined.
static void follow(Sites *site, const Instr *producer, const Sites *next) {
    site->elements *= next->elements / type_elements(producer->results.items[0]->type);
    site->copies *= next->copies;
    site->position = next->position;
    site->chain = next->chain + 1;
    site->is_divided |= next->is_divided;
    site->is_widened |= next->is_widened;
    site->in_scratch |= next->in_scratch;
    site->is_serial |= next->is_serial;
    site->leaves_rows |= next->leaves_rows;
    site->in_product |= next->in_product;
    site->has_masks |= next->has_masks;
    site->in_tile |= next->in_tile;
    site->home = next->home;
}

// A product makes a large right operand once for each tile of rows, and not once for each row.
static double rows_that_share(const Inliner *in, const Instr *read, const Instr *producer) {
    enum { LARGE = 1 << 18 };
    Contraction found;
    const Instr *root = read->parent->owner;
    if (in->level < INLINE_COPIES || type_elements(producer->results.items[0]->type) < LARGE)
        return 1;
    while (root && !contraction_match(in->c, root, &found)) root = root->parent->owner;
    if (!root || instr_on_gpu(root) || found.right != read->results.items[0] || found.sum_count > 1)
        return 1;
    return fmin(found.m, MOST_ROWS_IN_TILE);
}

// The long row of a map that holds the read, under bounds at most; or NULL.
static const Instr *long_row_around(const Instr *read) {
    enum { LONG_ROW = 80 };
    const Instr *row = read->parent->owner;
    while (row && row->kind == IR_IF && is_bound(row->operands.items[0])) row = row->parent->owner;
    if (!row || !nest_is(row, COMBINE_STACK) || instr_on_gpu(row)) return NULL;
    return nest_steps(row) >= LONG_ROW ? row : NULL;
}

// Whether a scatter takes it with a long row's other elements.
static bool writes_along_row(const Instr *read) {
    const Instr *row = read->parent->owner;
    if (!row || row->kind != IR_NEST || !(row->traits & HAS_WRITES) || nest_has_few_steps(row))
        return false;
    VEC_EACH (subscript, read->indices)
        if (index_inside(subscript, row) != (subscript_at == read->indices.count - 1)) return false;
    return true;
}

// A scatter that the threads will share gets lanes for light work too, from `stage scatters`.
static bool is_serial(Algebra *a, const Instr *steps, bool is_light) {
    if (steps->kind == IR_LOOP || nest_scans(steps)) return true;
    return !nest_writes_apart(a, steps) &&
           !(is_light && !block_only_nest(steps->blocks[0]) && scatter_will_be_shared(a, steps));
}

static Sites site_of(const Inliner *in, const Instr *read, const Instr *producer, bool is_light) {
    Sites site = {.elements = 1, .copies = 1, .position = uses_position(&in->uses, read)};
    VEC_EACH (subscript, read->indices) {
        site.is_divided |= divides_an_axis(subscript, read, is_light);
        const Instr *fold = read->parent->owner;
        site.is_widened |= divides_an_axis(subscript, read, false) && fold->kind == IR_NEST &&
                           index_mentions(subscript, nest_axis(fold));
    }
    const Instr *row = long_row_around(read);
    const Index *stride =
        row ? index_stride(in->algebra, access_position(in->algebra, read), nest_axis(row)) : NULL;
    // One element that stands in for those beyond a bound is read only at the row's end.
    bool is_border = stride && index_is(stride, 0) && read->parent->owner != row;
    site.has_masks = !is_border && !(stride && index_is(stride, 1));
    site.leaves_rows = !writes_along_row(read);
    bool is_one_to_one = true;
    for (const Block *block = read->parent; block != producer->parent; block = block->parent) {
        const Instr *owner = block->owner;
        if (owner->kind != IR_NEST && owner->kind != IR_LOOP) continue;
        if (owner != row || !is_border) site.elements *= nest_steps(owner);
        is_one_to_one &= reads_apart(in->algebra, read, owner, producer->parent);
        site.is_serial |= is_serial(in->algebra, owner, is_light);
        if (owner->kind == IR_NEST) site.home = owner;
        site.in_scratch |= owner->flag && owner->stays;
        site.in_tile |= owner->kind == IR_NEST && owner->flag && contraction_within(in->c, owner);
    }
    site.elements /= rows_that_share(in, read, producer);
    if (is_one_to_one)
        site.elements = fmin(site.elements, type_elements(producer->results.items[0]->type));
    for (const Block *block = read->parent; block != producer->parent; block = block->parent)
        if (block->owner->kind == IR_NEST && decision_of(in, block->owner)->is_inlined)
            follow(&site, block->owner, &decision_of(in, block->owner)->sites);
    return site;
}

static Sites all_sites(const Inliner *in, const Instr *producer, bool is_light) {
    Sites all = {0};
    VEC_EACH (read, uses_of(&in->uses, producer->results.items[0])->reads) {
        Sites site = site_of(in, read, producer, is_light);
        all.elements += site.elements;
        all.copies += site.copies;
        if (site.position > all.position) all.position = site.position;
        if (site.chain > all.chain) all.chain = site.chain;
        all.is_divided |= site.is_divided;
        all.is_widened |= site.is_widened;
        all.in_scratch |= site.in_scratch;
        all.is_serial |= site.is_serial;
        all.in_product |= site.in_product;
        all.leaves_rows |= site.leaves_rows;
        all.has_masks |= site.has_masks;
        all.in_tile |= site.in_tile;
        if (!is_light && site.home)
            all.in_product |=
                decision_of(in, site.home)->gets_product || contraction_within(in->c, site.home);
        if (!all.home) all.home = site.home;
    }
    return all;
}

// A contraction keeps its structure only under an element-wise consumer of it, or of a box in it.
static bool is_epilogue(const Inliner *in, const Instr *producer, const Sites *sites) {
    const Instr *read = uses_of(&in->uses, producer->results.items[0])->reads.items[0];
    const Instr *nest = sites->home, *last = NULL;
    if (sites->copies != 1 || sites->chain || !nest || nest->parent != producer->parent)
        return false;
    if (nest->traits & MAY_FAIL || decision_of(in, nest)->gets_reduction) return false;
    VEC_EACH (subscript, read->indices) {
        // Either may have axes of one step that the other lacks, as with a batch of one.
        if (index_is(producer->results.items[0]->type.sizes[subscript_at], 1)) continue;
        while (nest && nest_is(nest, COMBINE_STACK) && index_is(nest_extent(nest), 1))
            nest = nest_inner(nest);
        if (!nest || !nest_is(nest, COMBINE_STACK)) return false;
        const Index *corner =
            index_sub(in->algebra, subscript, index_var(in->algebra, nest_axis(nest)));
        if (index_inside(corner, sites->home)) return false;
        last = nest;
        nest = nest_inner(nest);
    }
    if (!last || read->parent != last->blocks[0]) return false;
    // A view that only adds a batch of one costs nothing as it is.
    if (index_is(nest_extent(sites->home), 1) &&
        read->parent->yields.items[0] == read->results.items[0])
        return false;
    VEC_EACH (instr, read->parent->instrs)
        if (!instr_is_light(instr)) return false;
    return true;
}

// As in `(x @ w)[:, -1]` or a diagonal. So little of it is wanted that tiles are no great loss.
static bool is_sampled(const Use *use, const Instr *producer, const Sites *sites) {
    enum { ONE_IN = 32 };
    VEC_EACH (subscript, use->reads.items[0]->indices)
        if (!index_is_bounded(subscript) && !instr_work_is_known(producer)) return false;
    return sites->copies == 1 && sites->home && !(sites->home->traits & MAY_FAIL) &&
           !instr_on_gpu(producer) &&
           ONE_IN * sites->elements <= type_elements(producer->results.items[0]->type);
}

static bool reads_much(const void *producer, const Instr *instr) {
    enum { GROWTH = 8 };
    const Value *result = ((const Instr *)producer)->results.items[0];
    return instr->kind == IR_READ &&
           GROWTH * type_elements(instr->operands.items[0]->type) > type_elements(result->type);
}

// A large table that small tensors are broadcast into, such as the differences of all pairs. It is
// copied early, while its readers can still turn out to be contractions.
static bool is_broadcast(const Instr *producer) {
    return type_elements(producer->results.items[0]->type) > CACHED_ELEMENTS &&
           !instr_any(producer, reads_much, producer);
}

static bool pays(const Inliner *in, const Instr *producer, Element element, const Sites *sites) {
    if (element.is_view) return sites->copies <= MOST_COPIED;
    // Tiles depend on the number of threads, and inlining can change a rounding.
    if (sites->in_tile) return false;
    if (in->level < (element.is_light ? INLINE_LIGHT : INLINE_ONCE)) return false;
    double serial_cycles = sites->leaves_rows ? element.cycles : element.own_cycles;
    if (sites->is_serial && serial_cycles > SERIAL_CYCLES) return false;
    if (!element.is_light && (sites->in_product || sites->in_scratch)) return false;
    if (!element.is_light && sites->home && nest_scans_columns(in->algebra, sites->home))
        return false;
    // Each copy would have to transpose an operand, and a scan cannot do so in tiles.
    if ((sites->copies > 1 || sites->is_serial) && map_has_crossed_operands(in->algebra, producer))
        return false;
    int size = instr_code_size(producer);
    if (sites->home &&
        instr_code_size(sites->home) + decision_of(in, sites->home)->growth + size > LARGEST_CODE)
        return false;
    double stored = type_elements(producer->results.items[0]->type);
    if (sites->copies == 1 && sites->elements <= 1.1 * stored) return true;
    if (in->level < INLINE_COPIES && (in->only_scratch || !is_broadcast(producer))) return false;
    if (sites->copies * size > MOST_COPIED) return false;
    // Copies of a reduction could add in different orders.
    if (!element.is_light) return false;
    double store_cycles = stored > CACHED_ELEMENTS ? 2 * STORE_CYCLES : STORE_CYCLES;
    // `tabulate terms` will take out of the copies what a broadcast's rows share.
    if (is_broadcast(producer))
        element.cycles = element.own_cycles;
    else if (!sites->has_masks)
        element.cycles -= element.bound_cycles;
    return element.cycles * (sites->elements - stored) <= store_cycles * stored + sites->elements;
}

// Work on one device's tensors never moves to another.
static bool is_read_elsewhere(const Use *use, const Instr *producer) {
    VEC_EACH (read, use->reads)
        if (outermost_nest(read) && instr_on_gpu(read) != instr_on_gpu(producer)) return true;
    return false;
}

// Such a part is made where the join wants it, and may first merge with the others.
static bool is_large_part(const Inliner *in, const Instr *producer, const Sites *sites) {
    enum { LARGE = 1 << 14 };
    if (sites->chain || !sites->home || sites->copies != 1) return false;
    // Open sizes in a loop may be so small that all its steps run as one kernel.
    bool is_large = instr_work_is_known(producer)
                        ? type_elements(producer->results.items[0]->type) >= LARGE
                        : !producer->parent->owner;
    return is_large && join_parts(in->algebra, sites->home).count;
}

static void decide(Inliner *in, const Instr *nest) {
    if (!nest_is(nest, COMBINE_STACK) || nest->flag || nest->traits & (HAS_WRITES | HAS_EFFECTS))
        return;
    if (nest->runs_whole && nest->traits & MAY_FAIL) return;
    if (in->only_scratch && outermost_nest(nest) == nest) return;
    const Use *use = uses_of(&in->uses, nest->results.items[0]);
    Element element;
    if (use->count != use->reads.count || !use->count || !describe(in, nest, &element)) return;
    if ((in->level == INLINE_VIEWS && !element.is_view) || is_read_elsewhere(use, nest)) return;
    Sites sites = all_sites(in, nest, element.is_light);
    if (sites.chain >= LONGEST_CHAIN || !pays(in, nest, element, &sites)) return;
    if (!element.is_view && is_large_part(in, nest, &sites)) return;
    if (sites.position >= uses_deadline(&in->uses, nest)) return;
    double small = sites.is_divided ? 0 : type_elements(nest->results.items[0]->type) / 8;
    if ((sites.is_divided || sites.is_widened) && !keeps_order(in, nest, small)) return;
    bool is_product = !element.is_light && contraction_within(in->c, nest);
    if (is_product && !is_epilogue(in, nest, &sites) && !is_sampled(use, nest, &sites)) return;

    decision_of(in, nest)->is_inlined = in->any = true;
    decision_of(in, nest)->sites = sites;
    if (!sites.home) return;
    Decision *home = decision_of(in, sites.home);
    home->growth += instr_code_size(nest) - nest->results.items[0]->type.rank;
    home->gets_reduction |= !element.is_light;
    home->gets_product |= is_product;
}

static void decide_block(Inliner *in, const Block *block) {
    for (int i = block->instrs.count - 1; i >= 0; i--) {
        const Instr *instr = block->instrs.items[i];
        decide(in, instr);
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            decide_block(in, instr->blocks[side]);
    }
}

static Value *compute_element(Rewriter *r, const Instr *nest, const Index *const *subscripts) {
    const Instr *inner = row_nest(r->pass, nest);
    rewrite_bind_axis(r, nest, subscripts[0]);
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (instr != inner) rewrite_instr(r, instr);
    if (inner) return compute_element(r, inner, subscripts + 1);
    return ir_read(&r->b, rewrite_value(r, nest->blocks[0]->yields.items[0]), subscripts + 1);
}

static bool inline_read(Rewriter *r, const Instr *instr) {
    const Inliner *in = r->pass;
    if (instr->kind == IR_NEST) return decision_of(in, instr)->is_inlined;
    const Instr *producer =
        instr->kind == IR_READ ? value_def(instr->operands.items[0], IR_NEST) : NULL;
    if (!producer || !decision_of(in, producer)->is_inlined) return false;
    bool was_duplicating = r->duplicating;
    r->duplicating = decision_of(in, producer)->sites.copies > 1;
    Value *element = compute_element(r, producer, rewrite_indices(r, instr->indices).items);
    rewrite_bind(r, instr->results.items[0], element);
    r->duplicating = was_duplicating;
    return true;
}

static Function *inline_round(const Function *f, InlineLevel level, bool only_scratch) {
    Inliner in = {.c = f->algebra->c,
                  .algebra = f->algebra,
                  .level = level,
                  .only_scratch = only_scratch,
                  .uses = uses_find(f),
                  .decisions = VALUE_TABLE(f, Decision)};
    decide_block(&in, f->body);
    if (!in.any) return (Function *)f;
    Rewriter r = rewrite_begin(f, inline_read, &in);
    return rewrite_end(&r);
}

static Function *inline_rounds(const Function *f, InlineLevel level, bool only_scratch) {
    for (int round = 0; round < MOST_ROUNDS; round++) {
        const Function *before = f;
        f = inline_round(f, level, only_scratch);
        if (f == before) break;
    }
    return (Function *)f;
}

Function *inline_producers(const Function *f, InlineLevel level) {
    return inline_rounds(f, level, false);
}

Function *inline_scratch(const Function *f) { return inline_rounds(f, INLINE_LIGHT, true); }
