// The sorter of narrow numbers for processors with AVX-512.
#include "runtime/sort/sorter.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define BITS 32
#define LANES 16
#define NETWORK_COUNT 1024
#define TARGET __attribute__((target("avx512f,popcnt")))
#define SORTER_NAME td_avx512_sorter_32
#include "runtime/sort/sorter_body.h"

INLINE Row lower(Row x, Row y) { return (Row)_mm512_min_epi32((__m512i)x, (__m512i)y); }
INLINE Row higher(Row x, Row y) { return (Row)_mm512_max_epi32((__m512i)x, (__m512i)y); }

INLINE Row exchange(Row x, int flips) {
    const Row lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Row)_mm512_permutexvar_epi32((__m512i)(lanes ^ flips), (__m512i)x);
}

INLINE Row blend(Row early, Row late, int bit) {
    __mmask16 mask = bit == 1 ? 0xaaaa : bit == 2 ? 0xcccc : bit == 4 ? 0xf0f0 : 0xff00;
    return (Row)_mm512_mask_blend_epi32(mask, (__m512i)early, (__m512i)late);
}

// Compressing straight into memory is very slow on some processors.
INLINE int deal(Row x, Number pivot, Number *low, Number *end) {
    __mmask16 above = _mm512_cmpgt_epi32_mask((__m512i)x, _mm512_set1_epi32(pivot));
    Row last = exchange((Row)_mm512_maskz_compress_epi32(above, (__m512i)x), LANES - 1);
    x = (Row)_mm512_mask_compress_epi32((__m512i)last, (__mmask16)~above, (__m512i)x);
    store(low, x);
    store(end - LANES, x);
    return __builtin_popcount(above);
}
#endif
