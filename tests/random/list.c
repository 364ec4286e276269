// `random-programs FIRST COUNT` prints those seeds' programs, each ending in a form feed.
#include "sketch.h"

#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    if (count != 3) return 2;
    for (long seed = atol(words[1]), left = atol(words[2]); left > 0; seed++, left--) {
        Compiler *c = compiler_new();
        Sketch sketch = sketch_generate(c, (uint64_t)seed);
        printf("%s\f", sketch_text(c, &sketch));
        compiler_free(c);
    }
    return 0;
}
