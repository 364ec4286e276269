typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16, f16, bf16;
typedef short i16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long long u64;
typedef long long i64;
typedef float f32;
typedef double f64;
typedef char *ptr;
#define INLINE static __device__ __forceinline__

extern __shared__ __align__(16) char td_shared[];

// The threads of this one's team, as bits of its warp.
INLINE u32 td_team(int size) { return ((1u << size) - 1) << (threadIdx.x & (32 - size)); }

INLINE f32 td_as_f32(u32 bits) { return __uint_as_float(bits); }

INLINE f64 td_as_f64(u64 bits) { return __longlong_as_double(bits); }

template <class T> INLINE T td_min(T x, T y) { return y != y || y < x ? y : x; }
#if __CUDA_ARCH__ >= 800
INLINE f32 td_min(f32 x, f32 y) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}
#endif

template <class T> INLINE T td_max(T x, T y) { return y != y || x < y ? y : x; }
#if __CUDA_ARCH__ >= 800
INLINE f32 td_max(f32 x, f32 y) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}
#endif

template <class U, class T> INLINE T td_abs(T x) { return x < 0 ? -(U)x : (U)x; }

template <class U, class T> INLINE T td_shl(T x, T n) {
    return (U)n < 8 * sizeof(T) ? (U)x << n : 0;
}

template <class U, class T> INLINE T td_shr(T x, T n) {
    return (U)n < 8 * sizeof(T) ? T(x >> n) : T(x < 0 ? -1 : 0);
}

// One unsigned division. Complementing a negative quotient before and after rounds it down.
template <class U, class T> INLINE T td_floordiv(T x, T y) {
    U flip = (y < 0 ? x > 0 : x < 0) ? ~U(0) : 0;
    U top = y < 0 ? -(U)x : (U)x, bottom = y < 0 ? -(U)y : (U)y;
    return y == 0 ? 0 : (top ^ flip) / bottom ^ flip;
}

template <class U, class T> INLINE T td_mod(T x, T y) {
    return y == 0 ? 0 : (U)x - (U)y * (U)td_floordiv<U>(x, y);
}

template <class U, class T> INLINE T td_pow(T x, T y) {
    U power = y >= 0, base = x;
    for (U bits = y < 0 ? 0 : y; bits; bits >>= 1, base *= base)
        if (bits & 1) power *= base;
    return power;
}

template <class T> INLINE T td_float_mod(T x, T y) {
    T rest = fmod(x, y);
    if (rest == 0) return copysign(T(0), y);
    return (rest < 0) != (y < 0) ? rest + y : rest;
}

// Through the exact remainder, because x / y may round up to a whole number.
static __device__ __noinline__ f64 td_float_floordiv(f64 x, f64 y) {
    if (y == 0) return x / y;
    f64 rest = fmod(x, y);
    f64 quotient = rint((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0));
    return quotient == 0 ? copysign(0.0, x / y) : quotient;
}

INLINE i32 td_to_i32(f32 x) { return x == x ? __float2int_rz(x) : 0; }
INLINE i32 td_to_i32(f64 x) { return x == x ? __double2int_rz(x) : 0; }

INLINE u32 td_to_u32(f32 x) { return x > 0 ? __float2uint_rz(x) : 0; }
INLINE u32 td_to_u32(f64 x) { return x > 0 ? __double2uint_rz(x) : 0; }

INLINE i64 td_to_i64(f32 x) { return x == x ? __float2ll_rz(x) : 0; }
INLINE i64 td_to_i64(f64 x) { return x == x ? __double2ll_rz(x) : 0; }

INLINE u64 td_to_u64(f32 x) { return x > 0 ? __float2ull_rz(x) : 0; }
INLINE u64 td_to_u64(f64 x) { return x > 0 ? __double2ull_rz(x) : 0; }

template <class T> INLINE u8 td_to_u8(T x) { return min(max(td_to_i32(x), 0), 255); }

template <class T> INLINE i8 td_to_i8(T x) { return min(max(td_to_i32(x), -128), 127); }

template <class T> INLINE i16 td_to_i16(T x) { return min(max(td_to_i32(x), -32768), 32767); }

INLINE f32 td_from_f16(f16 x) {
    f32 y;
    asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
    return y;
}

INLINE f16 td_to_f16(f32 x) {
    f16 y;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
    return y;
}

INLINE f16 td_f64_to_f16(f64 x) {
    f16 y;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(y) : "d"(x));
    return y;
}

INLINE f32 td_from_bf16(bf16 x) { return td_as_f32((u32)x << 16); }

INLINE bf16 td_to_bf16(f32 x) {
#if __CUDA_ARCH__ >= 800
    bf16 y;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
    return y;
#else
    u32 bits = __float_as_uint(x);
    return x == x ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fff;
#endif
}

INLINE f32 td_odd_of(f32 x, f32 y) { return __float_as_uint(x) & 1 ? x : y; }

// An inexact result is the odd neighbour. Rounding that to bf16 gives what rounding x would.
INLINE f32 td_round_to_odd(f64 x) { return td_odd_of(__double2float_rd(x), __double2float_ru(x)); }
INLINE f32 td_round_to_odd(i64 x) { return td_odd_of(__ll2float_rd(x), __ll2float_ru(x)); }
INLINE f32 td_round_to_odd(u64 x) { return td_odd_of(__ull2float_rd(x), __ull2float_ru(x)); }
INLINE f32 td_round_to_odd(i32 x) { return td_odd_of(__int2float_rd(x), __int2float_ru(x)); }
INLINE f32 td_round_to_odd(u32 x) { return td_odd_of(__uint2float_rd(x), __uint2float_ru(x)); }
