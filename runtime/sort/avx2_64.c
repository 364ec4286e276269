// The network for processors with AVX2.
#include "runtime/sort/network.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 4
#define TARGET __attribute__((target("avx2")))
#define NETWORK_NAME td_avx2_network
#include "runtime/sort/network_body.h"

INLINE Row lower(Row x, Row y) { return _mm256_min_pd(x, y); }
INLINE Row higher(Row x, Row y) { return _mm256_max_pd(x, y); }
#endif
