// A key's *rank* is an unsigned number of its width, with the order that the sort is to give.
#ifndef TD_RUNTIME_SORT_RANKS_H
#define TD_RUNTIME_SORT_RANKS_H

#include "runtime/abi.h"

#include <string.h>

typedef struct {
    const char *data;
    DType dtype;
    uint64_t flip; // All ones for a descending sort.
} Keys;

// NaN comes last, and the two zeros are equal.
static inline uint64_t float_rank(uint64_t bits, int width, uint64_t infinity) {
    uint64_t sign = UINT64_C(1) << (width - 1), magnitude = bits & (sign - 1);
    uint64_t negative = -(bits >> (width - 1));
    return magnitude > infinity ? 2 * sign - 1 : sign + ((magnitude ^ negative) - negative);
}

// `dtype` is a constant wherever speed matters.
static inline __attribute__((always_inline)) uint64_t rank_at(const Keys *keys, DType dtype,
                                                              int64_t at) {
    int width = 8 * dtype_bytes(dtype);
    uint64_t bits = 0;
    memcpy(&bits, keys->data + at * (width / 8), (size_t)width / 8);
    switch (dtype) {
    case DT_BOOL: bits = bits != 0; break;
    case DT_F16: bits = float_rank(bits, width, 0x7c00); break;
    case DT_BF16: bits = float_rank(bits, width, 0x7f80); break;
    case DT_F32: bits = float_rank(bits, width, 0x7f800000); break;
    case DT_F64: bits = float_rank(bits, width, UINT64_C(0x7ff) << 52); break;
    case DT_I8:
    case DT_I16:
    case DT_I32:
    case DT_I64: bits ^= UINT64_C(1) << (width - 1); break;
    default: break;
    }
    return bits ^ keys->flip >> (64 - width);
}

// Every processor has vectors of this width.
typedef int32_t FourKeys __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint32_t Ranks __attribute__((vector_size(16)));

// As rank_at, for four keys of 32 bits.
static inline Ranks four_ranks(const Keys *keys, int64_t at) {
    FourKeys bits = *(const FourKeys *)(keys->data + 4 * at);
    if (keys->dtype == DT_F32) {
        FourKeys magnitude = bits & INT32_MAX, negative = bits >> 31,
                 is_nan = magnitude > 0x7f800000;
        bits = (((magnitude ^ negative) - negative) & ~is_nan) | (is_nan & INT32_MAX);
    }
    return (Ranks)bits ^ (uint32_t)(keys->flip ^ (keys->dtype == DT_U32 ? 0 : UINT32_C(1) << 31));
}

#endif
