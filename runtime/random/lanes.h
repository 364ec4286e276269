// The loops that large draws spend their time in. Every set gives the same bits.
#ifndef TD_RUNTIME_RANDOM_LANES_H
#define TD_RUNTIME_RANDOM_LANES_H

#include <stdint.h>

// A loop works on whole vectors, so each array of words has room for this many elements past its
// end.
enum { LANES_SLACK = 8 };
enum { TWISTER_WORDS = 624, NORMAL_GROUP = 16 };

typedef struct {
    // Replaces the twister's words by the next ones.
    void (*refill)(uint32_t *words);
    void (*temper)(const uint32_t *words, int count, uint32_t *out);
    // `low + span * u`, rounded once. A float takes one word and tempers it; a double takes two
    // that are tempered already.
    void (*to_floats)(const uint32_t *words, int count, float low, float span, float *out);
    void (*to_doubles)(const uint32_t *words, int count, double low, double span, double *out);
    // Turns each group of uniform numbers into normal ones.
    void (*to_normals)(float *data, int64_t groups, float mean, float std);
} Lanes;

extern const Lanes td_portable_lanes, td_avx2_lanes;

// The fastest set that this processor runs.
const Lanes *td_lanes(void);

#endif
