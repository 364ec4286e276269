// `x[m] = 2 * x[m] + y[m]`, `sum(x[m])` and `h[i[m]] += 1` need no list of the mask's positions.
// They go through all the elements instead, and branch on the mask. What it chooses may be short
// rows, such as pixels.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/masks/listing.h"

// Beyond this, lanes that the mask leaves idle would cost more than the list.
enum { MOST_CYCLES = 100 };

// A nest over the chosen elements, with the maps over them that it reads.
typedef struct {
    Algebra *algebra;
    const Index *count;
    Listing listing;
    double cycles;
    const Index *position; // While it is being rewritten, the current one among all the elements.
} Chosen;

static bool is_at_own_step(const Instr *read, const Instr *nest) {
    return read->kind == IR_READ && index_as_var(read->indices.items[0]) == nest_axis(nest);
}

static bool needs_only_positions(Chosen *c, const Instr *nest);

static bool follows_mask(Chosen *c, const Value *tensor) {
    const Instr *def = tensor->def;
    if (!def || tensor->type.sizes[0] != c->count) return false;
    Listing listing;
    if (!listing_find(c->algebra, def, &listing))
        return nest_is(def, COMBINE_STACK) && needs_only_positions(c, def);
    c->listing = listing; // Lists of one size have one count, and so one mask.
    return true;
}

typedef struct {
    Chosen *chosen;
    const Instr *nest;
    int uses; // Of its axis, less those that `follows_mask` accepts.
} Census;

static void count_use(void *data, Value *used) {
    Census *census = data;
    census->uses += used == nest_axis(census->nest);
}

static bool reads_another_list(const void *data, const Instr *read) {
    Census *census = (Census *)data;
    if (!is_at_own_step(read, census->nest)) return false;
    census->uses--;
    return !follows_mask(census->chosen, read->operands.items[0]);
}

// Whether all is light in it, but for the elements of one short row.
static bool takes_element_or_row(const Instr *nest) {
    enum { LONGEST_ROW = 8 };
    const Instr *row = block_only_nest(nest->blocks[0]);
    if (row && (!nest_all(row, combine_stacks) || !index_is_const(nest_extent(row)) ||
                nest_steps(row) > LONGEST_ROW))
        return false;
    VEC_EACH (instr, (row ? row : nest)->blocks[0]->instrs)
        if (!instr_is_light(instr)) return false;
    return true;
}

// Whether its step's number serves only to find the step's position.
static bool needs_only_positions(Chosen *c, const Instr *nest) {
    c->cycles += 1 + block_cycles(nest->blocks[0]);
    if (c->cycles > MOST_CYCLES || nest->traits & HAS_EFFECTS || !takes_element_or_row(nest))
        return false;
    Census census = {c, nest, 0};
    instr_visit_uses(nest, count_use, &census);
    return !instr_any(nest, reads_another_list, &census) && !census.uses;
}

// A list that is made once for a loop may spare each step most of the elements.
static bool find_chosen(Algebra *a, const Instr *nest, Chosen *c) {
    if (!nest || nest->kind != IR_NEST || !index_as_var(nest_extent(nest))) return false;
    *c = (Chosen){.algebra = a, .count = nest_extent(nest)};
    if (!needs_only_positions(c, nest) || !c->listing.total) return false;
    for (const Block *block = nest->parent; block != c->listing.total->parent;
         block = block->parent)
        if (block->owner->kind == IR_LOOP || block->owner->kind == IR_NEST) return false;
    return true;
}

static bool read_at_position(Rewriter *r, const Instr *read);

// Copies all but `except` for the element at the current position.
static void copy_step(Rewriter *r, const Instr *nest, const Instr *except) {
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (instr != except) rewrite_instr(r, instr);
}

static bool read_at_position(Rewriter *r, const Instr *read) {
    const Chosen *c = r->pass;
    const Value *axis = read->kind == IR_READ ? index_as_var(read->indices.items[0]) : NULL;
    const Instr *nest = axis && !axis->def ? axis->block->owner : NULL;
    if (!nest || nest->kind != IR_NEST || nest_extent(nest) != c->count) return false;
    const Instr *source = read->operands.items[0]->def;
    if (source->kind == IR_UPDATE) {
        rewrite_bind(r, read->results.items[0], ir_index(&r->b, c->position));
        return true;
    }
    copy_step(r, source, NULL);
    IndexList in_row = {read->indices.items + 1, read->indices.count - 1, 0};
    Value *row = rewrite_value(r, source->blocks[0]->yields.items[0]);
    rewrite_bind(r, read->results.items[0], ir_read(&r->b, row, rewrite_indices(r, in_row).items));
    return true;
}

// The nest in which the write sets a whole row of those that `nest` steps through, or NULL.
static const Instr *row_of(const Instr *write, const Instr *nest) {
    return write->parent->owner == nest ? NULL : write->parent->owner;
}

// Opens the branch of the mask at that position, and copies the nest's step into it.
static Instr *open_chosen(Rewriter *r, Chosen *c, const Instr *nest, const Index *position,
                          const Instr *except) {
    c->position = position;
    rewrite_forget(r, c->listing.steps);
    rewrite_bind_axis(r, c->listing.steps, position);
    Instr *branch =
        ir_begin_if(&r->b, rewrite_slice(r, c->listing.steps, c->listing.test->results.items[0]));
    Rewriter inside = rewrite_with(r, read_at_position, c);
    const Instr *row = except ? row_of(except, nest) : NULL;
    copy_step(&inside, nest, row ? row : except);
    if (row) copy_step(&inside, row, except);
    return branch;
}

static void reduce_under_mask(Rewriter *r, const Instr *old, Chosen *c) {
    Builder *b = &r->b;
    Instr *nest = ir_begin_nest(b, rewrite_index(r, nest_extent(c->listing.steps)), NULL);
    Instr *branch = open_chosen(r, c, old, index_var(b->algebra, nest_axis(nest)), NULL);
    ValueList terms = rewrite_values(r, old->blocks[0]->yields), nothing = {0};
    VEC_EACH (how, old->combines) {
        DType t = terms.items[how_at]->type.dtype;
        VEC_PUSH(b->c, nothing, ir_const(b, t, combine_identity(how, t)));
    }
    terms = ir_end_if(b, branch, terms, nothing);
    VEC_EACH (how, old->combines) ir_yield(b, nest, terms.items[how_at], how);
    rewrite_bind_all(r, old->results, ir_end_nest(b, nest));
}

// Whether the position that the write names is one from the list, or a map that copies those.
static bool writes_at_position(const Chosen *c, const Instr *nest, const Instr *write) {
    const Instr *row = row_of(write, nest);
    Type type = write->operands.items[0]->type;
    if (row && (index_as_var(VEC_LAST(write->indices)) != nest_axis(row) ||
                type.sizes[type.rank - 1] != nest_extent(row)))
        return false;
    int rank = type.rank - (row != NULL);
    const Value *position =
        index_as_var(index_flatten(c->algebra, write->indices.items, type.sizes, rank));
    const Instr *read = position ? value_def(position, IR_READ) : NULL;
    return read && value_def(read->operands.items[0], IR_UPDATE) && is_at_own_step(read, nest) &&
           index_product(c->algebra, type.sizes, rank) == nest_extent(c->listing.steps);
}

// The one write of an update that assigns to the chosen elements, or NULL.
static const Instr *find_assignment(Algebra *a, const Instr *update, Chosen *c) {
    if (update->kind != IR_UPDATE || update->blocks[0]->instrs.count != 1) return NULL;
    const Instr *nest = update->blocks[0]->instrs.items[0];
    if (!find_chosen(a, nest, c) || nest->results.count) return NULL;
    const Instr *write = block_last_writer(nest->blocks[0]);
    if (write && write->kind == IR_NEST && !write->results.count)
        write = block_last_writer(write->blocks[0]);
    if (!write || write->kind != IR_WRITE) return NULL;
    if (write->flag && write->operands.items[1]->type.dtype == DT_BOOL) return NULL;
    return writes_at_position(c, nest, write) ? write : NULL;
}

static void assign_under_mask(Rewriter *r, const Instr *update, const Instr *write, Chosen *c) {
    Builder *b = &r->b;
    Value *base = rewrite_value(r, update->operands.items[0]);
    Grid grid = ir_begin_grid(b, base->type.rank, base->type.sizes);
    Value *old = ir_read(b, base, grid.axes);
    const Instr *nest = update->blocks[0]->instrs.items[0], *row = row_of(write, nest);
    if (row) rewrite_bind_axis(r, row, grid.axes[grid.rank - 1]);
    const Index *position =
        index_flatten(b->algebra, grid.axes, base->type.sizes, grid.rank - (row != NULL));
    Instr *branch = open_chosen(r, c, nest, position, write);
    Value *value = rewrite_value(r, write->operands.items[1]);
    if (write->flag) value = ir_binary(b, OP_ADD, old, value);
    value = ir_end_if(b, branch, VALUES(b->c, value), VALUES(b->c, old)).items[0];
    rewrite_bind(r, update->results.items[0], ir_end_grid(b, &grid, value, COMBINE_STACK));
}

static bool is_reduction(Algebra *a, const Instr *nest, Chosen *c) {
    return nest->results.count && nest_all(nest, combine_folds) && !(nest->traits & HAS_WRITES) &&
           find_chosen(a, nest, c);
}

// As in `totals[bins[m]] += x[m]`. `sift scatters` will list the positions, a chunk at a time.
static bool is_scatter(Algebra *a, const Instr *nest, Chosen *c) {
    return nest->kind == IR_NEST && !nest->results.count && !block_only_nest(nest->blocks[0]) &&
           !nest_writes_apart(a, nest) && find_chosen(a, nest, c);
}

static void scatter_under_mask(Rewriter *r, const Instr *old, Chosen *c) {
    Builder *b = &r->b;
    Instr *nest = ir_begin_nest(b, rewrite_index(r, nest_extent(c->listing.steps)), NULL);
    Instr *branch = open_chosen(r, c, old, index_var(b->algebra, nest_axis(nest)), NULL);
    ir_end_if(b, branch, (ValueList){0}, (ValueList){0});
    ir_end_nest(b, nest);
}

static bool can_unlist(const void *algebra, const Instr *instr) {
    Chosen c;
    return find_assignment((Algebra *)algebra, instr, &c) ||
           is_reduction((Algebra *)algebra, instr, &c) || is_scatter((Algebra *)algebra, instr, &c);
}

static void unlist(Rewriter *r, const Instr *instr) {
    Chosen c;
    const Instr *write = find_assignment(r->b.algebra, instr, &c);
    if (write)
        assign_under_mask(r, instr, write, &c);
    else if (is_reduction(r->b.algebra, instr, &c))
        reduce_under_mask(r, instr, &c);
    else if (is_scatter(r->b.algebra, instr, &c))
        scatter_under_mask(r, instr, &c);
}

static bool is_listing(const void *algebra, const Instr *instr) {
    return listing_find((Algebra *)algebra, instr, &(Listing){0});
}

// Each use of a mask has counted it anew, so equal counts are made one first.
Function *unlist_masks(const Function *f) {
    bool has_lists = false;
    VEC_EACH (instr, f->body->instrs) has_lists |= instr_any(instr, is_listing, f->algebra);
    if (!has_lists) return (Function *)f;
    const Function *shared = share_nests(f);
    Function *unlisted = rewrite_where(shared, can_unlist, unlist, f->algebra);
    return unlisted == shared ? (Function *)f : unlisted;
}
