// An image with its few channels last has them side by side in each row. Where all channels are
// treated alike, this takes a row's pixels and channels as one axis. That has whole vectors, can be
// cut at a border, and suits `jam windows`. Reshaping the result costs nothing.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "transform/maps.h"
#include "transform/windows/interior.h"

enum { MOST_AXES = 3, MOST_CHANNELS = 12, FEWEST_PIXELS = 16, FEWEST_TERMS = 8 };

typedef struct {
    Algebra *algebra;
    Maps maps;             // The rows, if there are any, and then the pixels and the channels.
    const Index *position; // Along the new axis.
} Image;

static const Instr *const *pixels_and_channels(const Image *image) {
    return image->maps.nests + image->maps.count - 2;
}

static bool tests_pixel(const void *data, const Instr *instr) {
    const Image *image = data;
    const Instr *pixels = pixels_and_channels(image)[0], *channels = pixels_and_channels(image)[1];
    if (instr->kind != IR_NONNEG) return false;
    const Index *x = instr->indices.items[0];
    const Index *stride = index_stride(image->algebra, x, nest_axis(pixels));
    return stride && index_is_const(stride) && stride->constant && index_is_bounded(x) &&
           !index_inside(x, channels) && !index_uses_results(x, pixels);
}

static bool tells_channels_apart(const void *data, const Instr *instr) {
    const Image *image = data;
    const Instr *const *pixels = pixels_and_channels(image);
    if (instr->kind == IR_READ) {
        const Index *position = access_position(image->algebra, instr);
        const Index *stride = joint_stride(image->algebra, position, pixels, 2);
        return !stride || !(index_is(stride, 0) || index_is(stride, 1));
    }
    if (tests_pixel(image, instr)) return false;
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
    *image = (Image){.algebra = a, .maps = maps_of_tensor(root)};
    if (image->maps.count < 2 || image->maps.count > MOST_AXES) return false;
    const Instr *pixels = pixels_and_channels(image)[0], *channels = pixels_and_channels(image)[1];
    return index_is_const(nest_extent(channels)) && nest_extent(channels)->constant > 0 &&
           nest_steps(channels) <= MOST_CHANNELS && nest_steps(pixels) >= FEWEST_PIXELS &&
           (has_large_window(channels) || instr_any(pixels, tests_pixel, image)) &&
           !instr_any(pixels, tells_channels_apart, image) && !contraction_within(a->c, root) &&
           !contraction_around(a->c, root);
}

bool has_channels_to_join(const void *algebra, const Instr *root) {
    return find_image((Algebra *)algebra, root, &(Image){0});
}

static bool test_position(Rewriter *r, const Instr *instr) {
    const Image *image = r->pass;
    if (!tests_pixel(image, instr)) return false;
    const Instr *const *pixels = pixels_and_channels(image);
    const Index *bound = condition_on_channels(r, pixels[0], instr->indices.items[0],
                                               image->position, nest_extent(pixels[1])->constant);
    rewrite_bind(r, instr->results.items[0], ir_nonnegative(&r->b, bound));
    return true;
}

static Value *copy_element(Rewriter *r, Image *image, const Index *const *at) {
    Rewriter copier = rewrite_with(r, test_position, image);
    for (int i = 0; i < image->maps.count; i++) {
        rewrite_bind_axis(&copier, image->maps.nests[i], at[i]);
        VEC_EACH (instr, image->maps.nests[i]->blocks[0]->instrs)
            if (i + 1 == image->maps.count || instr != image->maps.nests[i + 1])
                rewrite_instr(&copier, instr);
    }
    return rewrite_value(r, maps_body(&image->maps)->yields.items[0]);
}

static void join(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Image image;
    find_image(a, root, &image);
    Type type = rewrite_type(r, root->results.items[0]->type);
    int last = image.maps.count - 2; // Of the joined axes.
    const Index *sizes[] = {type.sizes[0], NULL}, *at[MOST_AXES];
    sizes[last] = index_product(a, type.sizes + last, 2);
    Grid grid = ir_begin_grid(b, last + 1, sizes);
    at[0] = grid.axes[0];
    index_unflatten(a, grid.axes[last], type.sizes + last, 2, at + last);
    // Or else light work would move back into the reshape. `jam windows` wants plain rows.
    grid.nests[0]->flag = !has_large_window(image.maps.nests[last + 1]);
    image.position = grid.axes[last];
    Value *element = copy_element(r, &image, at);
    Value *joined = ir_end_grid(b, &grid, element, COMBINE_STACK);
    grid = ir_begin_grid(b, image.maps.count, type.sizes);
    at[0] = grid.axes[0];
    at[last] = index_flatten(a, grid.axes + last, type.sizes + last, 2);
    rewrite_bind(r, root->results.items[0],
                 ir_end_grid(b, &grid, ir_read(b, joined, at), COMBINE_STACK));
}

Function *join_channels(const Function *f) {
    return rewrite_cpu_where(f, has_channels_to_join, join, f->algebra);
}
