// The sorter of narrow numbers for any processor.
#define BITS 32
#define LANES 4
#define NETWORK_COUNT 256
#define SORTER_NAME td_portable_sorter_32
#include "runtime/sort/portable_body.h"

INLINE Row lower(Row x, Row y) { return choose(x < y, x, y); }
INLINE Row higher(Row x, Row y) { return choose(x < y, y, x); }
