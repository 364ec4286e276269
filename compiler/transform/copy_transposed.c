// An innermost loop that reads down a matrix's columns gathers every element. If it does so again
// and again, as in `x @ points.T` with few terms, or where no tile can help, as in a scatter, this
// gives it a transposed copy to read.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { FEWEST_STEPS = 32, FEWEST_REPEATS = 32, WIDEST_REPEATED = 64, LARGE = 1 << 16 };

// How often the nests around the read take it through the same elements.
static double repeats(const Instr *read, const Index *position) {
    double times = 1;
    for (const Block *block = read->parent; block->owner; block = block->parent) {
        const Instr *owner = block->owner;
        if (owner->kind == IR_NEST && !index_mentions(position, nest_axis(owner)))
            times *= nest_steps(owner);
        if (owner == outermost_nest(read)) break;
    }
    return times;
}

// The map or the scatter that takes the matrix's rows in turn, if only short nests lie within it.
static const Instr *walker_of(Algebra *a, const Instr *read) {
    for (const Block *block = read->parent; block->owner; block = block->parent) {
        const Instr *nest = block->owner;
        if (nest->kind != IR_NEST) return NULL;
        const Index *stride = index_stride(a, read->indices.items[0], nest_axis(nest));
        if (stride && index_is(stride, 1))
            return nest_all(nest, combine_stacks) && nest_steps(nest) >= FEWEST_STEPS &&
                           !index_mentions(read->indices.items[1], nest_axis(nest))
                       ? nest
                       : NULL;
        if (!nest_has_few_steps(nest) || !nest_all(nest, combine_folds)) return NULL;
    }
    return NULL;
}

static bool wants_copy(Algebra *a, const Instr *read) {
    const Instr *kernel = outermost_nest(read);
    const Value *tensor = read->kind == IR_READ ? read->operands.items[0] : NULL;
    if (!tensor || tensor->type.rank != 2 || !kernel || instr_on_gpu(kernel) ||
        instr_contains(kernel, tensor->block) || index_is(tensor->type.sizes[1], 1))
        return false;
    const Instr *walker = walker_of(a, read);
    if (!walker || walker == kernel || contraction_around(a->c, read)) return false;
    VEC_EACH (result, walker->results)
        if (result->type.rank > 1) return false;
    const Index *position = access_position(a, read);
    if (index_uses_results(position, kernel)) return false;
    double width = index_estimate(tensor->type.sizes[1]), elements = type_elements(tensor->type);
    if (walker->traits & HAS_WRITES)
        return instr_work_is_known(kernel) && elements >= LARGE && width > WIDEST_REPEATED &&
               instr_cycles(kernel) >= elements;
    return width <= WIDEST_REPEATED &&
           repeats(read, position) * nest_steps(walker) >= FEWEST_REPEATS * elements / width;
}

typedef struct {
    Algebra *algebra;
    ValueList *tensors;
} Search;

static bool note_tensor(const void *data, const Instr *instr) {
    const Search *s = data;
    if (wants_copy(s->algebra, instr))
        VEC_PUSH(s->algebra->c, *s->tensors, instr->operands.items[0]);
    return false;
}

static ValueList tensors_to_copy(Algebra *a, const Instr *kernel) {
    ValueList tensors = {0};
    if (kernel->kind == IR_NEST && outermost_nest(kernel) == kernel)
        instr_any(kernel, note_tensor, &(Search){a, &tensors});
    return tensors;
}

static bool reads_down_columns(const void *algebra, const Instr *kernel) {
    return tensors_to_copy((Algebra *)algebra, kernel).count;
}

static Value *transposed(Builder *b, Value *matrix) {
    const Index *const *sizes = matrix->type.sizes;
    Grid grid = ir_begin_grid(b, 2, (const Index *[]){sizes[1], sizes[0]});
    grid.nests[0]->flag = true;
    Value *element = ir_read(b, matrix, (const Index *[]){grid.axes[1], grid.axes[0]});
    return ir_end_grid(b, &grid, element, COMBINE_STACK);
}

static bool read_copy(Rewriter *r, const Instr *read) {
    if (!wants_copy(r->b.algebra, read)) return false;
    const Index **at = rewrite_indices(r, read->indices).items;
    Value *copy = map_get(r->pass, read->operands.items[0]);
    rewrite_bind(r, read->results.items[0], ir_read(&r->b, copy, (const Index *[]){at[1], at[0]}));
    return true;
}

static void use_copies(Rewriter *r, const Instr *kernel) {
    Map copies = {0};
    ValueList tensors = tensors_to_copy(r->b.algebra, kernel);
    VEC_EACH (tensor, tensors)
        if (!map_get(&copies, tensor))
            map_put(r->b.c, &copies, tensor, transposed(&r->b, rewrite_value(r, tensor)));
    Rewriter reader = *r;
    reader.visit = read_copy;
    reader.pass = &copies;
    rewrite_copy(&reader, kernel);
}

Function *copy_transposed(const Function *f) {
    return rewrite_where(f, reads_down_columns, use_copies, f->algebra);
}
