// The sorter of wide numbers for processors with AVX2.
#include "runtime/sort/sorter.h"

#if defined(__x86_64__)
#define BITS 64
#define LANES 4
#define NETWORK_COUNT 512
#define SORTER_NAME td_avx2_sorter_64
#include "runtime/sort/avx2_body.h"

INLINE Row lower(Row x, Row y) { return (Row)_mm256_min_pd((__m256d)x, (__m256d)y); }
INLINE Row higher(Row x, Row y) { return (Row)_mm256_max_pd((__m256d)x, (__m256d)y); }
#endif
