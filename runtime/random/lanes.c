// The loops of lanes.h for any processor, and the choice of a set.
#include <math.h>

#define LANES 4
#define TARGET
#define LANES_NAME td_portable_lanes
#include "runtime/random/lanes_body.h"

static inline Floats multiply_add(Floats a, Floats b, Floats c) {
    for (int i = 0; i < LANES; i++) c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

static inline Floats square_root(Floats x) {
    for (int i = 0; i < LANES; i++) x[i] = sqrtf(x[i]);
    return x;
}

const Lanes *td_lanes(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return &td_avx2_lanes;
#endif
    return &td_portable_lanes;
}
