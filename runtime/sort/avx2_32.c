// The sorter of narrow numbers for processors with AVX2.
#include "runtime/sort/sorter.h"

#if defined(__x86_64__)
#define BITS 32
#define LANES 8
#define NETWORK_COUNT 512
#define SORTER_NAME td_avx2_sorter_32
#include "runtime/sort/avx2_body.h"

INLINE Row lower(Row x, Row y) { return (Row)_mm256_min_epi32((__m256i)x, (__m256i)y); }
INLINE Row higher(Row x, Row y) { return (Row)_mm256_max_epi32((__m256i)x, (__m256i)y); }
#endif
