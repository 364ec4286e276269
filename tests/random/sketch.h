// A random program before it is text: a list of named values, each a parameter or an expression of
// earlier ones. Sizes and expressions are td source, so the shrinker edits only this list.
#ifndef TESTS_RANDOM_SKETCH_H
#define TESTS_RANDOM_SKETCH_H

#include "base/text.h"
#include "runtime/dtype.h"

#define SIZE_NAMES "MNKL"
// The message of an assertion that must hold. The size of the gap follows it.
#define DERIVATIVES_DISAGREE "vjp and jvp disagree by "
enum { SIZE_COUNT = 4, SKETCH_RANK = 5, MAX_NODES = 96 };

// What a parameter holds. Plain numbers are small multiples of 1/4, whose sums and products are
// exact; rough ones use every bit; wild ones are plain with NaN, infinities and extreme integers.
typedef enum { DATA_PLAIN, DATA_ROUGH, DATA_WILD } DataKind;
extern const char *const data_kind_names[3];

typedef struct {
    DType dtype;
    int rank;
    const char *sizes[SKETCH_RANK]; // Arithmetic on the size names.
} Shape;

// The value called `vN`, where N is its position.
typedef struct {
    Shape shape;
    const char *expression; // NULL for a parameter.
    DataKind data;
    bool is_opaque;   // A tree, or sized by data: `shape` says nothing.
    bool is_returned; // Everything that no returned value needs is left out.
    bool may_fail;    // Returned whenever it is needed, since an unused element's check may go.
    bool is_stored;   // If returned, it goes into the `inout` parameter `target` instead.
    int target;
} Node;

typedef struct {
    Node nodes[MAX_NODES];
    int count;
    int64_t sizes[SIZE_COUNT];
    const char *target; // A head comment (see trial.h), or NULL for this machine.
} Sketch;

// The value of integers and size names joined by + - * // and parentheses.
int64_t sketch_size(const Sketch *sketch, const char *size);

// Sets `needed[i]` for each value that the program uses.
void sketch_find_needed(const Sketch *sketch, bool needed[MAX_NODES]);

// The program, under comments that describe its inputs (see trial.h). NULL if it returns nothing or
// a parameter's size is negative.
const char *sketch_text(Compiler *c, const Sketch *sketch);

// The same seed always gives the same sketch.
Sketch sketch_generate(Compiler *c, uint64_t seed);

// The smallest variation found, in at most `attempts` tries, whose text still `fails`.
Sketch sketch_shrink(Compiler *c, const Sketch *sketch, int attempts,
                     bool (*fails)(void *data, const char *text), void *data);

// The next number from the stream `state`.
uint64_t random_next(uint64_t *state);

#endif
