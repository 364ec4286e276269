// Seeds the twister, and hands out its words a run at a time.
#include "runtime/random/twister.h"

void td_twister_seed(Twister *t, uint32_t seed) {
    *t = (Twister){.left = 1, .words = {seed}};
    for (uint32_t i = 1; i < TWISTER_WORDS; i++)
        t->words[i] = seed = 1812433253U * (seed ^ seed >> 30) + i;
}

int td_twister_take(Twister *t, int64_t wanted, const uint32_t **words) {
    // The second test matters only after a fork that caught another thread between the stores
    // below.
    if (t->left <= 1 || t->left + t->next > TWISTER_WORDS + 1) {
        td_lanes()->refill(t->words);
        t->left = TWISTER_WORDS + 1;
        t->next = 0;
    }
    int run = wanted < t->left ? (int)wanted : t->left - 1;
    *words = t->words + t->next;
    t->left -= run;
    t->next += run;
    return run;
}

void td_twister_draw(Twister *t, int count, uint32_t *out) {
    for (int done = 0; done < count;) {
        const uint32_t *words;
        int run = td_twister_take(t, count - done, &words);
        td_lanes()->temper(words, run, out + done);
        done += run;
    }
}
