// The sorter of wide numbers for processors with AVX-512.
#include "runtime/sort/sorter.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define BITS 64
#define LANES 8
#define NETWORK_COUNT 512
#define TARGET __attribute__((target("avx512f,popcnt")))
#define SORTER_NAME td_avx512_sorter_64
#include "runtime/sort/sorter_body.h"

INLINE Row lower(Row x, Row y) { return (Row)_mm512_min_epi64((__m512i)x, (__m512i)y); }
INLINE Row higher(Row x, Row y) { return (Row)_mm512_max_epi64((__m512i)x, (__m512i)y); }

INLINE Row exchange(Row x, int flips) {
    const Row lanes = {0, 1, 2, 3, 4, 5, 6, 7};
    return (Row)_mm512_permutexvar_epi64((__m512i)(lanes ^ flips), (__m512i)x);
}

INLINE Row blend(Row early, Row late, int bit) {
    __mmask8 mask = bit == 1 ? 0xaa : bit == 2 ? 0xcc : 0xf0;
    return (Row)_mm512_mask_blend_epi64(mask, (__m512i)early, (__m512i)late);
}

// A permutation looks at the last three bits of each lane's source.
INLINE int deal(Row x, Number pivot, Number *low, Number *end) {
    __mmask8 above = _mm512_cmpgt_epi64_mask((__m512i)x, _mm512_set1_epi64(pivot));
    Row sources =
        ((Number)td_clear_bits_first[above] + (Row){0}) >> (Row){0, 3, 6, 9, 12, 15, 18, 21};
    x = (Row)_mm512_permutexvar_epi64((__m512i)sources, (__m512i)x);
    store(low, x);
    store(end - LANES, x);
    return __builtin_popcount(above);
}
#endif
