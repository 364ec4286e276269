// An image with its few channels last has them side by side in each row. A window that treats all
// channels alike takes a row's pixels and channels as one axis, which has whole vectors, and whose
// rows `jam windows` can then take together. Reshaping the result costs nothing.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { MOST_CHANNELS = 12, FEWEST_PIXELS = 16, FEWEST_TERMS = 8 };

typedef struct {
    Algebra *algebra;
    const Instr *maps[3]; // The rows, if there are any, and then the pixels and the channels.
    int rank;
} Image;

static bool tells_channels_apart(const void *data, const Instr *instr) {
    const Image *image = data;
    const Instr *const *pixels = image->maps + image->rank - 2;
    if (instr->kind == IR_READ) {
        const Index *position = access_position(image->algebra, instr);
        const Index *stride = joint_stride(image->algebra, position, pixels, 2);
        return !stride || !(index_is(stride, 0) || index_is(stride, 1));
    }
    VEC_EACH (index, instr->indices)
        if (index_mentions(index, nest_axis(pixels[0])) ||
            index_mentions(index, nest_axis(pixels[1])))
            return true;
    return false;
}

static bool has_large_window(const Instr *channels) {
    double terms = 1;
    for (const Instr *fold = block_only_nest(channels->blocks[0]);
         fold && nest_all(fold, combine_folds); fold = nest_inner(fold))
        terms *= nest_steps(fold);
    return terms >= FEWEST_TERMS;
}

static bool find_image(Algebra *a, const Instr *root, Image *image) {
    if (!nest_is(root, COMBINE_STACK) || root->traits & ~MAY_MISBEHAVE) return false;
    *image = (Image){.algebra = a, .rank = root->results.items[0]->type.rank};
    if (image->rank < 2 || image->rank > COUNT_OF(image->maps)) return false;
    const Instr *map = root;
    for (int i = 0; i < image->rank; i++, map = nest_inner(map)) {
        if (!map || !nest_is(map, COMBINE_STACK) || map->flag || map->stays || map->join_axis ||
            index_inside(nest_extent(map), root))
            return false;
        image->maps[i] = map;
    }
    const Instr *pixels = image->maps[image->rank - 2], *channels = image->maps[image->rank - 1];
    return index_is_const(nest_extent(channels)) && nest_extent(channels)->constant > 0 &&
           nest_steps(channels) <= MOST_CHANNELS && nest_steps(pixels) >= FEWEST_PIXELS &&
           has_large_window(channels) && !instr_any(pixels, tells_channels_apart, image) &&
           !contraction_within(a->c, root) && !contraction_around(a->c, root);
}

bool has_channels_to_join(const void *algebra, const Instr *root) {
    return find_image((Algebra *)algebra, root, &(Image){0});
}

static void join(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Image image;
    find_image(a, root, &image);
    Type type = rewrite_type(r, root->results.items[0]->type);
    int last = image.rank - 2; // Of the joined axes.
    const Index *sizes[] = {type.sizes[0], NULL}, *at[COUNT_OF(image.maps)];
    sizes[last] = index_product(a, type.sizes + last, 2);
    Grid grid = ir_begin_grid(b, last + 1, sizes);
    at[0] = grid.axes[0];
    index_unflatten(a, grid.axes[last], type.sizes + last, 2, at + last);
    rewrite_forget(r, root);
    for (int i = 0; i < image.rank; i++) rewrite_bind_axis(r, image.maps[i], at[i]);
    Value *element = rewrite_slice(r, root, image.maps[last + 1]->blocks[0]->yields.items[0]);
    Value *joined = ir_end_grid(b, &grid, element, COMBINE_STACK);
    grid = ir_begin_grid(b, image.rank, type.sizes);
    at[0] = grid.axes[0];
    at[last] = index_flatten(a, grid.axes + last, type.sizes + last, 2);
    rewrite_bind(r, root->results.items[0],
                 ir_end_grid(b, &grid, ir_read(b, joined, at), COMBINE_STACK));
}

Function *join_channels(const Function *f) {
    return rewrite_cpu_where(f, has_channels_to_join, join, f->algebra);
}
