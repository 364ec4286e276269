#include "runtime/sort/sorter.h"

#include "runtime/processor.h"

const Sorter *td_sorter(int bytes) {
#if defined(__x86_64__)
    if (td_native_isa() >= ISA_AVX512)
        return bytes == 4 ? &td_avx512_sorter_32 : &td_avx512_sorter_64;
    if (td_native_isa() >= ISA_AVX2) return bytes == 4 ? &td_avx2_sorter_32 : &td_avx2_sorter_64;
#endif
    return bytes == 4 ? &td_portable_sorter_32 : &td_portable_sorter_64;
}

// A set bit goes behind the set bits below it and all the clear ones.
#define SET_BELOW(byte, bit) __builtin_popcount((byte) & ((1u << (bit)) - 1))
#define PLACE(byte, bit)                                                                           \
    ((byte) >> (bit)&1 ? 8 - SET_BELOW(byte, 8) + SET_BELOW(byte, bit) : (bit)-SET_BELOW(byte, bit))
#define PUT(byte, bit) ((uint32_t)(bit) << 3 * PLACE(byte, bit))
#define ENTRY(n) (PUT(n, 1) | PUT(n, 2) | PUT(n, 3) | PUT(n, 4) | PUT(n, 5) | PUT(n, 6) | PUT(n, 7))
#define FOUR(n) ENTRY(n), ENTRY((n) + 1), ENTRY((n) + 2), ENTRY((n) + 3)
#define SIXTEEN(n) FOUR(n), FOUR((n) + 4), FOUR((n) + 8), FOUR((n) + 12)
#define SIXTY_FOUR(n) SIXTEEN(n), SIXTEEN((n) + 16), SIXTEEN((n) + 32), SIXTEEN((n) + 48)

const uint32_t td_clear_bits_first[256] = {SIXTY_FOUR(0), SIXTY_FOUR(64), SIXTY_FOUR(128),
                                           SIXTY_FOUR(192)};
