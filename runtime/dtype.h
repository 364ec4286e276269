// Element types, declared once for the runtime and the compiler.
#ifndef TD_RUNTIME_DTYPE_H
#define TD_RUNTIME_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { KIND_BOOL, KIND_SIGNED, KIND_UNSIGNED, KIND_FLOAT, KIND_ADDRESS } DTypeKind;

// The last three are never a tensor's elements: only generated code has them.
#define DTYPES(X) /* tag, name, bytes, kind */                                                     \
    X(BOOL, "bool", 1, KIND_BOOL)                                                                  \
    X(U8, "u8", 1, KIND_UNSIGNED)                                                                  \
    X(I8, "i8", 1, KIND_SIGNED)                                                                    \
    X(I16, "i16", 2, KIND_SIGNED)                                                                  \
    X(I32, "i32", 4, KIND_SIGNED)                                                                  \
    X(I64, "i64", 8, KIND_SIGNED)                                                                  \
    X(U32, "u32", 4, KIND_UNSIGNED)                                                                \
    X(U64, "u64", 8, KIND_UNSIGNED)                                                                \
    X(F16, "f16", 2, KIND_FLOAT)                                                                   \
    X(BF16, "bf16", 2, KIND_FLOAT)                                                                 \
    X(F32, "f32", 4, KIND_FLOAT)                                                                   \
    X(F64, "f64", 8, KIND_FLOAT)                                                                   \
    X(STR, "str", 8, KIND_ADDRESS)                                                                 \
    X(PTR, "ptr", 8, KIND_ADDRESS)                                                                 \
    X(U16, "u16", 2, KIND_UNSIGNED)

#define DTYPE_AS_ENUM(tag, name, bytes, kind) DT_##tag,
#define DTYPE_AS_NAME(tag, name, bytes, kind) name,
#define DTYPE_AS_BYTES(tag, name, bytes, kind) bytes,
#define DTYPE_AS_KIND(tag, name, bytes, kind) kind,

typedef enum { DTYPES(DTYPE_AS_ENUM) } DType;
enum { ELEMENT_DTYPE_COUNT = DT_STR, MAX_RANK = 16 };

static inline const char *dtype_name(DType t) {
    static const char *const names[] = {DTYPES(DTYPE_AS_NAME)};
    return names[t];
}

static inline int dtype_bytes(DType t) {
    static const int bytes[] = {DTYPES(DTYPE_AS_BYTES)};
    return bytes[t];
}

static inline DTypeKind dtype_kind(DType t) {
    static const DTypeKind kinds[] = {DTYPES(DTYPE_AS_KIND)};
    return kinds[t];
}

static inline bool dtype_is_float(DType t) { return dtype_kind(t) == KIND_FLOAT; }
static inline bool dtype_is_half(DType t) { return t == DT_F16 || t == DT_BF16; }
static inline bool dtype_is_signed(DType t) { return dtype_kind(t) == KIND_SIGNED; }
static inline bool dtype_is_integer(DType t) {
    return dtype_kind(t) == KIND_SIGNED || dtype_kind(t) == KIND_UNSIGNED;
}

static inline DType unsigned_dtype(int bytes) {
    return bytes == 1 ? DT_U8 : bytes == 2 ? DT_U16 : bytes == 4 ? DT_U32 : DT_U64;
}
static inline DType signed_dtype(int bytes) {
    return bytes == 1 ? DT_I8 : bytes == 2 ? DT_I16 : bytes == 4 ? DT_I32 : DT_I64;
}

// One value of any type, widened: bools and integers in `i` (sign- or zero-extended, as the type
// says), every float in `f`, strings and tensors in `p`.
typedef union {
    int64_t i;
    double f;
    void *p;
} Scalar;

// Conversions between a stored element and its widened form. Storing a float rounds to nearest
// even.
Scalar td_element_load(DType t, const void *data, int64_t position);
void td_element_store(DType t, void *data, int64_t position, Scalar value);

// The language's conversion: floats round once, float to integer truncates and saturates with NaN
// giving 0, integers wrap, and anything but zero is true.
Scalar td_element_convert(Scalar value, DType from, DType to);

#endif
