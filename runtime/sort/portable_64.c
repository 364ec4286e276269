// The sorter of wide numbers for any processor.
#define BITS 64
#define LANES 2
#define NETWORK_COUNT 128
#define SORTER_NAME td_portable_sorter_64
#include "runtime/sort/portable_body.h"

#if defined(__x86_64__)
#include <emmintrin.h>
INLINE Row lower(Row x, Row y) { return (Row)_mm_min_pd((__m128d)x, (__m128d)y); }
INLINE Row higher(Row x, Row y) { return (Row)_mm_max_pd((__m128d)x, (__m128d)y); }
#else
INLINE Row lower(Row x, Row y) { return choose(x < y, x, y); }
INLINE Row higher(Row x, Row y) { return choose(x < y, y, x); }
#endif
