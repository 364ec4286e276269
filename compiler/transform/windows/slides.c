#include "transform/windows/slides.h"

#include "ir/nest.h"
#include "transform/maps.h"

enum { LONGEST_SIDE = 256, LONGEST_STRIDE = 4, MOST_CHANNELS = 12, MOST_INSTRUCTIONS = 64 };

static const Instr *root_of(const Slides *s) { return s->slides[0].map; }

static bool needs_more_than_place(Algebra *a, const Slide *slide, const Index *x) {
    Value *map = nest_axis(slide->map);
    const Index *rest = index_sub(a, index_unknown(a, slide->map->parent),
                                  index_scale(a, index_var(a, map), slide->stride));
    x = index_substitute(a, x, nest_axis(slide->fold), index_scale(a, rest, slide->direction));
    return index_mentions(x, map);
}

static bool uses_axis(const Slides *s, ValueList values) {
    VEC_EACH (value, values)
        for (int i = 0; i < s->count; i++)
            if (value == nest_axis(s->slides[i].map) || value == nest_axis(s->slides[i].fold))
                return true;
    return false;
}

static bool sees_its_window(const void *slides, const Instr *instr) {
    const Slides *s = slides;
    VEC_EACH (index, instr->indices)
        for (int i = 0; i < s->count; i++)
            if (needs_more_than_place(s->algebra, &s->slides[i], index)) return true;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        if (uses_axis(s, instr->blocks[side]->yields)) return true;
    return uses_axis(s, instr->operands);
}

// Whether it, and all that it needs from inside the maps, depends only on an element's place.
static bool follows_place(const Slides *s, const Instr *instr, int *budget) {
    if (--*budget < 0 || !instr_is_light(instr) || instr_any(instr, sees_its_window, s))
        return false;
    ValueList used = instr_free_values(s->algebra->c, instr);
    VEC_EACH (value, used)
        if (value->def && instr_contains(root_of(s), value->block) &&
            !follows_place(s, value->def, budget))
            return false;
    return true;
}

// Finds the fold among those of the slides from `slide` on, and swaps it into that one.
static bool find_slide(Slides *s, Slide *slide, const Index *subscript) {
    Slide *other = slide;
    while (!index_mentions(subscript, nest_axis(other->fold)))
        if (++other == s->slides + s->count) return false;
    const Instr *fold = other->fold;
    other->fold = slide->fold;
    slide->fold = fold;
    // With a stride longer than the window, some places would be read by none.
    for (slide->stride = 1; slide->stride <= LONGEST_STRIDE && slide->stride <= nest_steps(fold);
         slide->stride++)
        for (slide->direction = 1; slide->direction >= -1; slide->direction -= 2)
            if (!needs_more_than_place(s->algebra, slide, subscript)) return true;
    return false;
}

// `jam windows` walks about as many rows again as a window has. A plain box is separated instead.
static bool rows_collide(const Slides *s, const Instr *read) {
    const Index *down =
        index_stride(s->algebra, access_position(s->algebra, read), nest_axis(root_of(s)));
    int rows = nest_steps(s->slides[0].fold) > CACHE_WAYS ? 2 * CACHE_WAYS : CACHE_WAYS;
    return s->count == 2 && s->term->yields.items[0]->def != read &&
           stride_collides(down, read->results.items[0]->type.dtype, rows);
}

static bool sets_slides(const void *slides, const Instr *read) {
    Slides *s = (Slides *)slides;
    int first = read->indices.count - s->count - (s->channels != NULL);
    if (read->kind != IR_READ || first < 0) return false;
    for (int i = 0; i < s->count; i++)
        if (!find_slide(s, &s->slides[i], read->indices.items[first + i])) return false;
    const Slide *last = &s->slides[s->count - 1];
    s->has_border =
        read->parent != s->term ||
        !index_stride(s->algebra, access_position(s->algebra, read), nest_axis(last->map));
    return s->has_border || last->stride > 1 || rows_collide(s, read);
}

static bool find_source(Slides *s) {
    VEC_EACH (instr, s->term->instrs) {
        bool is_next = s->source
                           ? instr->kind == IR_CAST && instr->operands.items[0]->def == s->source
                           : instr->results.count == 1 && instr_any(instr, sets_slides, s) &&
                                 follows_place(s, instr, &(int){MOST_INSTRUCTIONS});
        if (is_next) s->source = instr;
    }
    return s->source;
}

static bool is_side_of_window(const Instr *fold) {
    return nest_all(fold, combine_folds) && index_is_const(nest_extent(fold)) &&
           nest_extent(fold)->constant > 1 && nest_steps(fold) <= LONGEST_SIDE;
}

bool slides_find(Algebra *a, const Instr *root, Slides *s) {
    Maps all = maps_of_tensor(root);
    const Instr *const *maps = all.nests;
    int rank = all.count;
    if (!rank) return false;
    *s = (Slides){.algebra = a, .terms = 1};
    if (rank > 1 && nest_steps(maps[rank - 1]) <= MOST_CHANNELS) s->channels = maps[rank - 1];
    int sliding = rank - (s->channels != NULL);
    for (const Instr *nest = block_only_nest(maps_body(&all)); nest; nest = nest_inner(nest)) {
        if (s->count == sliding || s->count == MOST_SLIDES || !is_side_of_window(nest))
            return false;
        s->slides[s->count] = (Slide){.map = maps[s->count], .fold = nest};
        s->count++;
        s->term = nest->blocks[0];
        s->terms *= nest_steps(nest);
    }
    return s->count == sliding && find_source(s);
}
