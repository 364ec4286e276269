// Integer and logical instructions. The common ones work on all lanes at once; the others are
// functions of one lane's values.
#include "machine/warp.h"
#include "ptx/decoder.h"

#define VECTOR(name, T, Word, Result, expression)                                                  \
    static void name(Warp *w, const Instruction *i, u32 mask) {                                    \
        const Word *x = lanes(w, i->op[1]), *y = lanes(w, i->op[2]);                               \
        const Result *z = lanes(w, i->op[3]);                                                      \
        const u32 *shifts = lanes(w, i->op[2]);                                                    \
        SET_LANES(Result, i->op[0], ({                                                             \
                      T a UNUSED = x[l], b UNUSED = y[l];                                          \
                      Result c UNUSED = z[l];                                                      \
                      u32 n UNUSED = shifts[l];                                                    \
                      expression;                                                                  \
                  }));                                                                             \
    }

typedef Handler *const ByType[TYPE_COUNT];

// The low bits of these results depend on neither the sign nor the higher bits.
#define MODULAR(name, expression)                                                                  \
    VECTOR(name##_32, u32, u32, u32, expression)                                                   \
    VECTOR(name##_64, u64, u64, u64, expression)                                                   \
    static ByType name = {[B16] = name##_32, [U16] = name##_32, [S16] = name##_32,                 \
                          [B32] = name##_32, [U32] = name##_32, [S32] = name##_32,                 \
                          [B64] = name##_64, [U64] = name##_64, [S64] = name##_64};

#define TYPED(name, if_unsigned, if_signed)                                                        \
    VECTOR(name##_u16, u16, u32, u32, if_unsigned)                                                 \
    VECTOR(name##_u32, u32, u32, u32, if_unsigned)                                                 \
    VECTOR(name##_u64, u64, u64, u64, if_unsigned)                                                 \
    VECTOR(name##_s16, s16, u32, u32, if_signed)                                                   \
    VECTOR(name##_s32, s32, u32, u32, if_signed)                                                   \
    VECTOR(name##_s64, s64, u64, u64, if_signed)                                                   \
    static ByType name = {[B16] = name##_u16, [U16] = name##_u16, [S16] = name##_s16,              \
                          [B32] = name##_u32, [U32] = name##_u32, [S32] = name##_s32,              \
                          [B64] = name##_u64, [U64] = name##_u64, [S64] = name##_s64};

#define BITS(x) (sizeof(x) * 8)

MODULAR(sum, a + b)
MODULAR(difference, a - b)
MODULAR(negation, -a)
MODULAR(low_product, a *b + c)
MODULAR(conjunction, a &b)
MODULAR(disjunction, a | b)
MODULAR(exclusion, a ^ b)
MODULAR(complement, ~a)
MODULAR(left_shift, n < BITS(a) ? a << (n & (BITS(a) - 1)) : 0)
TYPED(right_shift, n < BITS(a) ? a >> (n & (BITS(a) - 1)) : 0, a >> MIN(n, BITS(a) - 1))
TYPED(minimum, MIN(a, b), MIN(a, b))
TYPED(maximum, MAX(a, b), MAX(a, b))
TYPED(magnitude, a, a < 0 ? -(u64)a : (u64)a)

VECTOR(wide_u16, u16, u32, u32, (u32)a *b + c)
VECTOR(wide_s16, s16, u32, u32, (s32)a *b + c)
VECTOR(wide_u32, u32, u32, u64, (u64)a *b + c)
VECTOR(wide_s32, s32, u32, u64, (s64)a *b + c)
static ByType wide_product = {
    [U16] = wide_u16, [S16] = wide_s16, [U32] = wide_u32, [S32] = wide_s32};

VECTOR(high_u16, u16, u32, u32, ((u32)a * b >> 16) + c)
VECTOR(high_s16, s16, u32, u32, ((s32)a * b >> 16) + c)
VECTOR(high_u32, u32, u32, u32, ((u64)a * b >> 32) + c)
VECTOR(high_s32, s32, u32, u32, ((s64)a * b >> 32) + c)
VECTOR(high_u64, u64, u64, u64, ((unsigned __int128)a * b >> 64) + c)
VECTOR(high_s64, s64, u64, u64, ((__int128)a * b >> 64) + c)
static ByType high_product = {[U16] = high_u16, [S16] = high_s16, [U32] = high_u32,
                              [S32] = high_s32, [U64] = high_u64, [S64] = high_s64};

#define SCALAR(name)                                                                               \
    static u64 name(const Instruction *i UNUSED, u64 a, u64 b UNUSED, u64 c UNUSED, u64 d UNUSED)

static u32 width(const Instruction *i) { return size_of(i->from) * 8; }
static u64 low_bits(u32 count) { return count >= 64 ? UINT64_MAX : (1ull << count) - 1; }

// PTX leaves division by zero unspecified; all ones is what GPUs give.
SCALAR(quotient) {
    if (!b) return UINT64_MAX;
    return !is_signed(i->from) ? a / b : b == UINT64_MAX ? -a : (u64)((s64)a / (s64)b);
}

SCALAR(modulus) {
    if (!b) return UINT64_MAX;
    return !is_signed(i->from) ? a % b : b == UINT64_MAX ? 0 : (u64)((s64)a % (s64)b);
}

SCALAR(saturated_sum) {
    s64 exact = i->mode ? a - b : a + b;
    return MAX(MIN(exact, INT32_MAX), INT32_MIN);
}

SCALAR(absolute_difference) {
    return c + ((is_signed(i->from) ? (s64)a < (s64)b : a < b) ? b - a : a - b);
}
SCALAR(logical_not) { return !a; }
SCALAR(population) { return __builtin_popcountll(a); }
SCALAR(leading_zeros) { return a ? __builtin_clzll(a) - (64 - width(i)) : width(i); }

SCALAR(reversal) {
    u64 reversed = 0;
    for (u32 bit = width(i); bit--; a >>= 1) reversed = reversed << 1 | (a & 1);
    return reversed;
}

SCALAR(highest_bit) {
    if (is_signed(i->from) && (s64)a < 0) a = ~a;
    if (!a) return UINT32_MAX;
    u32 position = 63 - __builtin_clzll(a);
    return i->mode ? width(i) - 1 - position : position;
}

SCALAR(extracted_field) {
    u32 start = b & 255, length = c & 255;
    if (!length) return 0;
    u64 field = is_signed(i->from) ? (u64)((s64)a >> MIN(start, 63)) : start < 64 ? a >> start : 0;
    bool negative = is_signed(i->from) && field >> (MIN(length, 64) - 1) & 1;
    return negative ? field | ~low_bits(length) : field & low_bits(length);
}

SCALAR(inserted_field) {
    u32 start = c & 255;
    if (start >= 64) return b;
    u64 field = low_bits(d & 255) << start;
    return (b & ~field) | (a << start & field);
}

SCALAR(permutation) {
    u64 bytes = b << 32 | a, result = 0;
    for (int n = 0; n < 4; n++, c >>= 4) {
        u8 byte = bytes >> (c & 7) * 8;
        result |= (u64)(c & 8 ? (byte & 128 ? 255 : 0) : byte) << n * 8;
    }
    return result;
}

SCALAR(truth_table) {
    u64 result = 0;
    for (int row = 0; row < 8; row++)
        if (d >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

enum { LEFT = 1, CLAMP = 2 };

static u32 limited(const Instruction *i, u64 n) {
    return i->mode & CLAMP ? MIN((u32)n, 32) : n & 31;
}

SCALAR(funnel) {
    u64 both = b << 32 | a;
    return i->mode & LEFT ? both << limited(i, c) >> 32 : both >> limited(i, c);
}

SCALAR(bit_mask) { return low_bits(limited(i, b)) << limited(i, a); }

SCALAR(extension) {
    u32 length = limited(i, b);
    bool negative = is_signed(i->from) && length && a >> (length - 1) & 1;
    return negative ? a | ~low_bits(length) : a & low_bits(length);
}

SCALAR(product_24) {
    s64 x = extracted_field(i, a, 0, 24, 0), y = extracted_field(i, b, 0, 24, 0);
    return (x * y >> (i->mode ? 16 : 0)) + c;
}

// dp4a has mode 0; dp2a has 1 for .lo and 2 for .hi. `type` is that of the first source.
SCALAR(dot_product) {
    u32 count = i->mode ? 2 : 4;
    Type first = i->mode ? (is_signed(i->type) ? S16 : U16) : is_signed(i->type) ? S8 : U8;
    if (i->mode == 2) b >>= 16;
    for (u32 n = 0; n < count; n++, a >>= 32 / count, b >>= 8)
        c += extend(a, first) * extend(b, is_signed(i->from) ? S8 : U8);
    return c;
}

// Instructions with a carry. A product is first left in the sink by `inner`.
enum { CARRY_IN = 1, CARRY_OUT = 2, SUBTRACTS = 4 };

static void run_carry(Warp *w, const Instruction *i, u32 mask) {
    Operand first = i->op[1], second = i->op[2];
    if (i->inner) {
        first = SINK | (first & WIDE), second = i->op[3];
        Instruction product = {.op = {first, i->op[1], i->op[2], i->op[4]}};
        i->inner(w, &product, mask);
    }
    u32 carries = i->flags & CARRY_IN ? predicate(w, CARRY) : 0, carried = 0;
    FOR_MASK(l, mask) {
        unsigned __int128 a = get_lane(w, first, l), b = get_lane(w, second, l);
        b += carries >> l & 1;
        a = i->flags & SUBTRACTS ? a - b : a + b;
        set_lane(w, i->op[0], l, (u64)a);
        carried |= (u32)(a >> width(i) & 1) << l;
    }
    if (i->flags & CARRY_OUT) set_predicate(w, CARRY, carried, mask);
}

// `mode` is a truth table, with a bit for each pair of values.
static void run_logic(Warp *w, const Instruction *i, u32 mask) {
    u32 a = predicate(w, i->op[1]), b = predicate(w, i->op[2]);
    u32 result = (i->mode & 1 ? ~a & ~b : 0) | (i->mode & 2 ? ~a & b : 0) |
                 (i->mode & 4 ? a & ~b : 0) | (i->mode & 8 ? a & b : 0);
    set_predicate(w, i->op[0], result, mask);
}

// Takes the type, and operands as in `shape`: t is of that type and u is a u32.
static void decode_shape(Decoder *d, Instruction *i, const char *shape) {
    if (!i->from) i->from = take_type(d);
    if (!i->type) i->type = i->from;
    destination(d, *shape == 't' ? i->from : U32);
    while (*++shape) source(d, *shape == 't' ? i->from : U32), i->count++;
}

static void decode_vector(Decoder *d, Instruction *i, const Opcode *opcode) {
    decode_shape(d, i, opcode->number == 1 ? "tt" : opcode->number == 2 ? "ttt" : "ttu");
    i->run = ((Handler *const *)opcode->data)[i->type];
}

static void decode_logic(Decoder *d, Instruction *i, const Opcode *opcode) {
    decode_shape(d, i, opcode->data == complement ? "tt" : "ttt");
    i->mode = opcode->number;
    i->run = i->type == PRED ? run_logic : ((Handler *const *)opcode->data)[i->type];
}

static void decode_scalar(Decoder *d, Instruction *i, const Opcode *opcode) {
    decode_shape(d, i, opcode->data);
    if (size_of(i->from) < 2 || (opcode->number && size_of(i->from) != 4)) unsupported(d);
    i->run = run_scalar;
    i->scalar = opcode->scalar;
}

static bool take_carry(Decoder *d, Instruction *i, const Opcode *opcode) {
    i->flags = opcode->number | (take(d, "cc") ? CARRY_OUT : 0);
    if (!(i->flags & (CARRY_IN | CARRY_OUT))) return false;
    if (size_of(i->from) < 4) unsupported(d);
    i->run = run_carry;
    return true;
}

static void decode_sum(Decoder *d, Instruction *i, const Opcode *opcode) {
    decode_shape(d, i, "ttt");
    i->mode = opcode->number & SUBTRACTS;
    if (i->type == S32 && take(d, "sat"))
        i->run = run_scalar, i->scalar = saturated_sum;
    else if (!take_carry(d, i, opcode))
        i->run = (i->mode ? difference : sum)[i->type];
}

// mul is mad with nothing to add.
static void decode_product(Decoder *d, Instruction *i, const Opcode *opcode) {
    int part = need_one_of(d, "lo hi wide");
    i->from = take_type(d);
    i->type = part != 3 ? i->from : size_of(i->from) == 2 ? B32 : B64;
    bool adds = opcode->name[1] == 'a';
    destination(d, i->type);
    sources(d, i->from, 2);
    if (adds) source(d, i->type);
    add_operand(d, constant(d, 0, size_of(i->type) == 8));
    Handler *product = (part == 1 ? low_product : part == 2 ? high_product : wide_product)[i->from];
    if (adds && product && part != 3 && take_carry(d, i, opcode))
        i->inner = product;
    else if (!opcode->number)
        i->run = product;
}

static void decode_product_24(Decoder *d, Instruction *i, const Opcode *opcode) {
    i->mode = need_one_of(d, "lo hi") - 1;
    decode_scalar(d, i, opcode);
}

static void decode_highest_bit(Decoder *d, Instruction *i, const Opcode *opcode) {
    i->mode = take(d, "shiftamt");
    decode_scalar(d, i, opcode);
}

static void decode_limited(Decoder *d, Instruction *i, const Opcode *opcode) {
    if (opcode->scalar == funnel) i->mode = need_one_of(d, "l r") == 1 ? LEFT : 0;
    i->mode |= need_one_of(d, "clamp wrap") == 1 ? CLAMP : 0;
    decode_scalar(d, i, opcode);
}

static void decode_dot_product(Decoder *d, Instruction *i, const Opcode *opcode) {
    if (opcode->name[2] == '2') i->mode = need_one_of(d, "lo hi");
    i->type = take_type(d);
    decode_scalar(d, i, opcode);
}

// A scalar opcode's number says that it exists only for 32 bits.
const Opcode integer_opcodes[] = {
    {"add", decode_sum, .number = 0},
    {"sub", decode_sum, .number = SUBTRACTS},
    {"addc", decode_sum, .number = CARRY_IN},
    {"subc", decode_sum, .number = SUBTRACTS | CARRY_IN},
    {"mul", decode_product, .number = 0},
    {"mad", decode_product, .number = 0},
    {"madc", decode_product, .number = CARRY_IN},
    {"and", decode_logic, conjunction, .number = 8},
    {"or", decode_logic, disjunction, .number = 14},
    {"xor", decode_logic, exclusion, .number = 6},
    {"not", decode_logic, complement, .number = 3},
    {"shl", decode_vector, left_shift, .number = 0},
    {"shr", decode_vector, right_shift, .number = 0},
    {"neg", decode_vector, negation, .number = 1},
    {"abs", decode_vector, magnitude, .number = 1},
    {"min", decode_vector, minimum, .number = 2},
    {"max", decode_vector, maximum, .number = 2},
    {"div", decode_scalar, "ttt", quotient, 0},
    {"rem", decode_scalar, "ttt", modulus, 0},
    {"sad", decode_scalar, "tttt", absolute_difference, 0},
    {"cnot", decode_scalar, "tt", logical_not, 0},
    {"popc", decode_scalar, "ut", population, 0},
    {"clz", decode_scalar, "ut", leading_zeros, 0},
    {"brev", decode_scalar, "tt", reversal, 0},
    {"bfind", decode_highest_bit, "ut", highest_bit, 0},
    {"bfe", decode_scalar, "ttuu", extracted_field, 0},
    {"bfi", decode_scalar, "tttuu", inserted_field, 0},
    {"prmt", decode_scalar, "tttt", permutation, 1},
    {"lop3", decode_scalar, "ttttt", truth_table, 1},
    {"shf", decode_limited, "tttt", funnel, 1},
    {"bmsk", decode_limited, "ttt", bit_mask, 1},
    {"szext", decode_limited, "ttt", extension, 1},
    {"mul24", decode_product_24, "ttt", product_24, 1},
    {"mad24", decode_product_24, "tttt", product_24, 1},
    {"dp4a", decode_dot_product, "tttt", dot_product, 1},
    {"dp2a", decode_dot_product, "tttt", dot_product, 1},
    {0},
};
