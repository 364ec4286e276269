// Greedy shrinking: fewer results, then parameters in place of expressions, then plainer data and
// smaller sizes, round after round until nothing helps.
#include "sketch.h"

#include <string.h>

typedef struct {
    Compiler *c;
    Sketch best;
    int attempts_left;
    bool (*fails)(void *data, const char *text);
    void *data;
    bool improved;
} Shrinker;

// Keeps `candidate` if it is a different program that still fails.
static bool attempt(Shrinker *s, const Sketch *candidate) {
    const char *text = sketch_text(s->c, candidate);
    if (!text || !strcmp(text, sketch_text(s->c, &s->best))) return false;
    if (s->attempts_left-- <= 0 || !s->fails(s->data, text)) return false;
    s->best = *candidate;
    return s->improved = true;
}

static bool is_computed(const Sketch *sketch, int position) {
    bool needed[MAX_NODES];
    sketch_find_needed(sketch, needed);
    return needed[position] && sketch->nodes[position].expression;
}

static void return_less(Shrinker *s) {
    for (int only = 0; only < s->best.count; only++) {
        if (!is_computed(&s->best, only)) continue;
        Sketch candidate = s->best;
        for (int i = 0; i < candidate.count; i++) candidate.nodes[i].is_returned = i == only;
        if (attempt(s, &candidate)) return;
    }
    for (int i = 0; i < s->best.count; i++) {
        Sketch candidate = s->best;
        candidate.nodes[i].is_returned = false;
        attempt(s, &candidate);
    }
}

static void compute_less(Shrinker *s) {
    for (int i = s->best.count - 1; i >= 0; i--) {
        const Node *node = &s->best.nodes[i];
        if (node->is_opaque || node->is_returned || !is_computed(&s->best, i)) continue;
        Sketch candidate = s->best;
        candidate.nodes[i] = (Node){.shape = node->shape};
        attempt(s, &candidate);
    }
}

static void use_plainer_inputs(Shrinker *s) {
    Sketch candidate = s->best;
    for (int i = 0; i < candidate.count; i++) candidate.nodes[i].data = DATA_PLAIN;
    attempt(s, &candidate);
    candidate = s->best;
    for (int i = 0; i < candidate.count; i++) candidate.nodes[i].is_stored = false;
    attempt(s, &candidate);
    candidate = s->best;
    candidate.target = NULL;
    attempt(s, &candidate);
}

static void use_smaller_sizes(Shrinker *s) {
    static const int64_t ladder[] = {2, 3, 8, 9, 17, 33, 65, 257, 1025};
    for (int i = 0; i < SIZE_COUNT; i++)
        for (int rung = 0; rung < COUNT_OF(ladder) && ladder[rung] < s->best.sizes[i]; rung++) {
            Sketch candidate = s->best;
            candidate.sizes[i] = ladder[rung];
            attempt(s, &candidate);
        }
}

Sketch sketch_shrink(Compiler *c, const Sketch *sketch, int attempts,
                     bool (*fails)(void *data, const char *text), void *data) {
    Shrinker s = {c, *sketch, attempts, fails, data, true};
    while (s.improved) {
        s.improved = false;
        return_less(&s);
        compute_less(&s);
    }
    use_plainer_inputs(&s);
    use_smaller_sizes(&s);
    return s.best;
}
