// A product of narrow numbers, whose neighbouring terms share a 32-bit word. One instruction then
// multiplies all that two words hold, and adds the products.
#ifndef TD_TRANSFORM_WORDS_WORDS_H
#define TD_TRANSFORM_WORDS_WORDS_H

#include "ir/contraction.h"
#include "ir/rewrite.h"

typedef struct Words Words;
struct Words {
    Rewriter *r;
    Contraction found; // It has one sum.
    int in_word;
    Value *(*join)(const Words *w, const Value *operand, Value *const *parts); // Makes a word.
    const Index *terms, *count;
    bool right_follows_k; // As a layer's weights do. Its words then keep that layout.
};

enum { MOST_IN_WORD = 4 };

void words_count(Words *w); // Fills in the last three fields.

// These add nests to the grid: for some of the maps, whose axes they bind; and over the words.
void words_open_maps(const Words *w, Grid *grid, int first, int end);
const Index *words_open(const Words *w, Grid *grid);

// Opens an operand's maps and a nest of `depth` steps along K, in the order that suits its memory.
// Gives that nest's axis.
const Index *words_open_operand(const Words *w, Grid *grid, bool is_right, const Index *depth,
                                const char *name);

// One of an operand's terms, and one of its words, where the maps stand. Terms past the last are 0.
Value *words_term(const Words *w, const Value *operand, const Index *term);
Value *words_pack(const Words *w, const Value *operand, const Index *word);

// The left operand as M by words, or the right one as words by N or N by words.
Value *words_store(const Words *w, bool is_right);
Value *words_read(const Words *w, Value *stored, bool is_right, const Grid *maps,
                  const Index *word);

// Runs the epilogue on the new total, closes the maps and binds the old result.
void words_finish(const Words *w, Grid *maps, Value *total);

#endif
