// Loading, storing and converting single elements.
//
// The two 16-bit floats are handled in software, by one pair of functions that takes the width of
// the fraction, so that rounding from f64 happens once and needs no library support.
#include "runtime/dtype.h"

#include <math.h>
#include <string.h>

static int fraction_bits(DType t) { return t == DT_F16 ? 10 : 7; }

static double half_to_double(DType t, uint16_t bits) {
    int width = fraction_bits(t), top = 0x7fff >> width, bias = top / 2;
    int exponent = (bits & 0x7fff) >> width, fraction = bits & ((1 << width) - 1);
    double magnitude;
    if (exponent == top) {
        magnitude = fraction ? NAN : INFINITY;
    } else if (exponent == 0) {
        magnitude = ldexp(fraction, 1 - bias - width);
    } else {
        magnitude = ldexp(fraction + (1 << width), exponent - bias - width);
    }
    return bits >> 15 ? -magnitude : magnitude;
}

static uint16_t half_from_double(DType t, double x) {
    int width = fraction_bits(t), top = 0x7fff >> width, bias = top / 2;
    int sign = signbit(x) ? 0x8000 : 0, infinity = top << width;
    if (isnan(x)) return (uint16_t)(sign | infinity | 1 << (width - 1));
    if (x == 0) return (uint16_t)sign;
    int exponent = ilogb(x);
    if (exponent > bias) return (uint16_t)(sign | infinity);
    if (exponent < 1 - bias) exponent = 1 - bias;
    // The leading bit adds one to the exponent field, and so does a carry from rounding.
    int significand = (int)nearbyint(ldexp(fabs(x), width - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << width) + significand));
}

// Elements in files need not be aligned.
#define LOAD(T)                                                                                    \
    ((const struct __attribute__((packed, may_alias)) { T value; } *)data)[position].value

Scalar td_element_load(DType t, const void *data, int64_t position) {
    switch (t) {
    case DT_BOOL: return (Scalar){.i = LOAD(uint8_t) != 0};
    case DT_U8: return (Scalar){.i = LOAD(uint8_t)};
    case DT_I8: return (Scalar){.i = LOAD(int8_t)};
    case DT_I16: return (Scalar){.i = LOAD(int16_t)};
    case DT_U16: return (Scalar){.i = LOAD(uint16_t)};
    case DT_I32: return (Scalar){.i = LOAD(int32_t)};
    case DT_U32: return (Scalar){.i = LOAD(uint32_t)};
    case DT_F16:
    case DT_BF16: return (Scalar){.f = half_to_double(t, LOAD(uint16_t))};
    case DT_F32: return (Scalar){.f = LOAD(float)};
    case DT_I64:
    case DT_U64:
    case DT_F64:
    case DT_STR:
    case DT_PTR: break;
    }
    return (Scalar){.i = LOAD(int64_t)};
}

#define STORE(T, x) memcpy((char *)data + position * (int64_t)sizeof(T), &(T){(T)(x)}, sizeof(T))

void td_element_store(DType t, void *data, int64_t position, Scalar value) {
    switch (t) {
    case DT_BOOL: STORE(uint8_t, value.i != 0); break;
    case DT_U8:
    case DT_I8: STORE(uint8_t, value.i); break;
    case DT_U16:
    case DT_I16: STORE(uint16_t, value.i); break;
    case DT_I32:
    case DT_U32: STORE(uint32_t, value.i); break;
    case DT_F16:
    case DT_BF16: STORE(uint16_t, half_from_double(t, value.f)); break;
    case DT_F32: STORE(float, value.f); break;
    case DT_I64:
    case DT_U64:
    case DT_F64:
    case DT_STR:
    case DT_PTR: STORE(int64_t, value.i); break;
    }
}

static int64_t saturate(double x, DType to) {
    if (isnan(x)) return 0;
    int bits = 8 * dtype_bytes(to) - dtype_is_signed(to);
    double limit = ldexp(1, bits);
    uint64_t largest = UINT64_MAX >> (64 - bits);
    if (x >= limit) return (int64_t)largest;
    if (!dtype_is_signed(to)) return x <= 0 ? 0 : (int64_t)(uint64_t)x;
    return x <= -limit ? (int64_t)~largest : (int64_t)x;
}

// For a narrower float, the bits that a double cannot hold are folded into the last one that it
// can, so that rounding the double gives what rounding the integer would.
static double integer_to_double(int64_t n, DType from, DType to) {
    bool negative = from != DT_U64 && n < 0;
    uint64_t magnitude = negative ? -(uint64_t)n : (uint64_t)n;
    if (to != DT_F64 && magnitude >> 53 && (magnitude & 0x7ff))
        magnitude = (magnitude & ~(uint64_t)0x7ff) | 0x800;
    return negative ? -(double)magnitude : (double)magnitude;
}

Scalar td_element_convert(Scalar value, DType from, DType to) {
    if (to == DT_BOOL) return (Scalar){.i = dtype_is_float(from) ? value.f != 0 : value.i != 0};
    if (dtype_is_float(from) && !dtype_is_float(to)) return (Scalar){.i = saturate(value.f, to)};
    if (!dtype_is_float(from) && dtype_is_float(to)) value.f = integer_to_double(value.i, from, to);
    int64_t element;
    td_element_store(to, &element, 0, value);
    return td_element_load(to, &element, 0);
}
