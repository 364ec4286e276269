// What the sorters for processors with AVX2 have in common. They move a wide lane as two halves.
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,popcnt")))
#include "runtime/sort/sorter_body.h"

enum { HALVES = BITS / 32 };

INLINE Row exchange(Row x, int flips) {
    __m256i moved = (__m256i)x;
    if (flips * HALVES & 4) moved = _mm256_permute2x128_si256(moved, moved, 1);
    switch (flips * HALVES & 3) {
    case 1: return (Row)_mm256_shuffle_epi32(moved, 0xb1);
    case 2: return (Row)_mm256_shuffle_epi32(moved, 0x4e);
    case 3: return (Row)_mm256_shuffle_epi32(moved, 0x1b);
    default: return (Row)moved;
    }
}

INLINE Row blend(Row early, Row late, int bit) {
    switch (bit * HALVES) {
    case 1: return (Row)_mm256_blend_epi32((__m256i)early, (__m256i)late, 0xaa);
    case 2: return (Row)_mm256_blend_epi32((__m256i)early, (__m256i)late, 0xcc);
    default: return (Row)_mm256_blend_epi32((__m256i)early, (__m256i)late, 0xf0);
    }
}

INLINE int deal(Row x, Number pivot, Number *low, Number *end) {
    unsigned above = (unsigned)_mm256_movemask_ps((__m256)(x > pivot));
    __m256i sources = _mm256_srlv_epi32(_mm256_set1_epi32((int)td_clear_bits_first[above]),
                                        _mm256_setr_epi32(0, 3, 6, 9, 12, 15, 18, 21));
    x = (Row)_mm256_permutevar8x32_epi32((__m256i)x, sources);
    store(low, x);
    store(end - LANES, x);
    return __builtin_popcount(above) / HALVES;
}
