// The network for any processor, and the choice of one.
#include "runtime/processor.h"

#define LANES 2
#define TARGET
#define NETWORK_NAME td_portable_network
#include "runtime/sort/network_body.h"

#if defined(__x86_64__)
#include <emmintrin.h>
INLINE Row lower(Row x, Row y) { return _mm_min_pd(x, y); }
INLINE Row higher(Row x, Row y) { return _mm_max_pd(x, y); }
#else
INLINE Row lower(Row x, Row y) { return (Row){fmin(x[0], y[0]), fmin(x[1], y[1])}; }
INLINE Row higher(Row x, Row y) { return (Row){fmax(x[0], y[0]), fmax(x[1], y[1])}; }
#endif

Network *td_sorting_network(void) {
#if defined(__x86_64__)
    if (td_native_isa() >= ISA_AVX512) return td_avx512_network;
    if (td_native_isa() >= ISA_AVX2) return td_avx2_network;
#endif
    return td_portable_network;
}
