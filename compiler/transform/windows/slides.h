// Finds maps around a window, and the element that its terms read, where that depends only on its
// place in the input and not on the window that asks for it.
#ifndef TD_TRANSFORM_WINDOWS_SLIDES_H
#define TD_TRANSFORM_WINDOWS_SLIDES_H

#include "ir/ir.h"

enum { MOST_SLIDES = 3 };

// A map, and the fold that moves along it. An element's place is `stride * map + direction * fold`.
typedef struct {
    const Instr *map, *fold;
    int stride, direction;
} Slide;

typedef struct {
    Algebra *algebra;
    Slide slides[MOST_SLIDES]; // Outermost first.
    int count;
    const Instr *channels; // A short map inside the others, or NULL.
    const Block *term;
    double terms;
    const Instr *source; // It gives the element.
    bool has_border;     // That is clamped, wrapped or guarded along the last slide.
} Slides;

// Of several such elements, it takes the first that has a border or a stride, or whose rows evict
// one another from the cache.
bool slides_find(Algebra *a, const Instr *root, Slides *s);

#endif
