// The network for processors with AVX-512.
#include "runtime/sort/network.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 8
#define TARGET __attribute__((target("avx512f")))
#define NETWORK_NAME td_avx512_network
#include "runtime/sort/network_body.h"

// Integers are compared more quickly than doubles are, in the same order.
INLINE Row lower(Row x, Row y) { return (Row)_mm512_min_epi64((__m512i)x, (__m512i)y); }
INLINE Row higher(Row x, Row y) { return (Row)_mm512_max_epi64((__m512i)x, (__m512i)y); }

INLINE Row exchange(Row x, int flips) {
    return _mm512_permutexvar_pd(_mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7) ^ flips, x);
}

INLINE Row blend(Row early, Row late, int bit) {
    return _mm512_mask_blend_pd(bit == 1 ? 0xaa : bit == 2 ? 0xcc : 0xf0, early, late);
}
#endif
