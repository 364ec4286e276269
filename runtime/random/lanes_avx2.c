// The loops of lanes.h for processors with AVX2 and FMA.
#include "runtime/random/lanes.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 8
#define TARGET __attribute__((target("avx2,fma")))
#define LANES_NAME td_avx2_lanes
#include "runtime/random/lanes_body.h"

static inline TARGET Floats multiply_add(Floats a, Floats b, Floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

static inline TARGET Floats square_root(Floats x) { return _mm256_sqrt_ps(x); }
#endif
