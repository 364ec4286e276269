// The steps of a sort that work on whole vectors. A sorter is for signed *numbers* of 32 or 64
// bits, and for one kind of processor.
#ifndef TD_RUNTIME_SORT_SORTER_H
#define TD_RUNTIME_SORT_SORTER_H

#include <stdbool.h>
#include <stdint.h>

// Both ends are included.
typedef struct {
    int64_t low, high;
} NumberSpan;

// How elements become numbers with the same order, and back.
typedef struct {
    bool is_float;
    int64_t flip; // The bits to invert, once the element has the order of a signed number.
} Encoding;

// A network may compare wide numbers as positive normal doubles, of which there are about so many.
#define NETWORK_SPAN (UINT64_C(0x7fd) << 52)

typedef struct {
    int bytes;
    int64_t network_count;
    uint64_t network_span;

    // Sorts up to `network_count` numbers, which lie from `low` to at most `network_span` above it.
    // `to` may be `from`.
    void (*network)(const void *from, void *to, int64_t count, int64_t low);

    // Puts those up to `pivot` before the others, and tells how many they are.
    int64_t (*partition)(const void *from, void *to, int64_t count, int64_t pivot);

    NumberSpan (*span)(const void *numbers, int64_t count); // Of at least one.

    // Whether there is a NaN or a -0. Those are out of place in the numbers' order.
    bool (*encode)(const void *from, void *to, int64_t count, Encoding encoding);
    void (*decode)(void *numbers, int64_t count, Encoding encoding);
} Sorter;

// The fastest that this machine can run, for numbers of 4 or 8 bytes.
const Sorter *td_sorter(int bytes);

extern const Sorter td_portable_sorter_32, td_avx2_sorter_32, td_avx512_sorter_32;
extern const Sorter td_portable_sorter_64, td_avx2_sorter_64, td_avx512_sorter_64;

// For each byte, the positions of its clear bits and then of its set ones, in three bits each.
extern const uint32_t td_clear_bits_first[256];

#endif
