// Seeds the twister, and hands out its words a run at a time.
#include "runtime/random/twister.h"

void td_twister_seed(Twister *t, uint32_t seed) {
    *t = (Twister){.left = 1, .words = {seed}};
    for (uint32_t i = 1; i < TWISTER_WORDS; i++)
        t->words[i] = seed = 1812433253U * (seed ^ seed >> 30) + i;
}

void td_twister_draw(Twister *t, int count, uint32_t *out) {
    const Lanes *lanes = td_lanes();
    // The counters are stored only when they agree, in case another thread forks meanwhile.
    int unused = t->left - 1, next = t->next;
    while (count > 0) {
        if (!unused) {
            lanes->refill(t->words);
            unused = TWISTER_WORDS;
            next = 0;
        }
        int run = count < unused ? count : unused;
        lanes->temper(t->words + next, run, out);
        out += run;
        count -= run;
        unused -= run;
        next += run;
    }
    t->left = unused + 1;
    t->next = next;
}
