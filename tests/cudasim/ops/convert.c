// cvt. `mode` is 0, or one more than the Rounding with which a float becomes a whole number.
#include "machine/floats.h"
#include "ptx/decoder.h"

static u64 largest(Type type) { return UINT64_MAX >> (64 - size_of(type) * 8 + is_signed(type)); }

static void run_integer_to_integer(Warp *w, const Instruction *i, u32 mask) {
    u64 values[32], high = largest(i->type);
    get_lanes(w, i->op[1], i->from, values);
    if (i->flags & SAT) {
        s64 low = is_signed(i->type) ? (s64)~high : 0;
        FOR_LANES(l) {
            bool negative = is_signed(i->from) && (s64)values[l] < 0;
            values[l] = negative ? (u64)MAX((s64)values[l], low) : MIN(values[l], high);
        }
    }
    u64 sign = is_signed(i->type) ? high + 1 : 0;
    FOR_LANES(l) values[l] = ((values[l] & (high | sign)) ^ sign) - sign;
    set_lanes(w, i->op[0], values, mask);
}

static void get_floats(const Warp *w, const Instruction *i, Operand operand, double values[32]) {
    u64 bits[32];
    get_lanes(w, operand, i->from, bits);
    if (i->from == F32 && i->flags & FTZ) FOR_LANES(l) bits[l] = flush_f32(bits[l]);
    if (i->from == F64)
        FOR_LANES(l) values[l] = as_f64(bits[l]);
    else if (i->from == F32)
        FOR_LANES(l) values[l] = as_f32(bits[l]);
    else
        FOR_LANES(l) values[l] = widen_half(bits[l], i->from);
    switch (i->mode - 1) {
    case TO_NEAREST: FOR_LANES(l) values[l] = nearbyint(values[l]); break;
    case TO_ZERO: FOR_LANES(l) values[l] = trunc(values[l]); break;
    case DOWNWARD: FOR_LANES(l) values[l] = floor(values[l]); break;
    case UPWARD: FOR_LANES(l) values[l] = ceil(values[l]); break;
    }
}

// Keeps a sticky bit for what does not fit, so that rounding the result again is rounding once.
static double to_odd(u64 magnitude) {
    return (double)(magnitude >> 53 ? (magnitude & ~0x7ffull) | (magnitude & 0x7ff ? 0x800 : 0)
                                    : magnitude);
}

static void get_integers(const Warp *w, const Instruction *i, double values[32]) {
    u64 bits[32];
    get_lanes(w, i->op[1], i->from, bits);
    if (size_of(i->from) < 8 || (i->from == S64 && i->type == F64))
        FOR_LANES(l) values[l] = (double)(s64)bits[l];
    else if (i->type == F64)
        FOR_LANES(l) values[l] = bits[l] ? (double)bits[l] : 0;
    else
        FOR_LANES(l)
    values[l] = i->from == S64 && (s64)bits[l] < 0 ? -to_odd(-bits[l]) : to_odd(bits[l]);
}

static void round_floats(const Instruction *i, double values[32], u64 bits[32], u32 mask) {
    Type type = element_of(i->type);
    if (i->flags & SAT) FOR_LANES(l) values[l] = values[l] > 0 ? MIN(values[l], 1) : 0;
    if (i->flags & RELU) FOR_LANES(l) values[l] = values[l] <= 0 ? 0 : values[l];
    if (i->flags & SATFINITE) {
        double limit = float_value(float_bits(0x1p200, type, TO_ZERO), type);
        FOR_LANES(l) values[l] = fabs(values[l]) > limit ? copysign(limit, values[l]) : values[l];
    }
    if (type == F64)
        FOR_LANES(l) bits[l] = f64_bits(values[l]);
    else if (type == F32)
        FOR_LANES(l) bits[l] = f32_bits((float)values[l]);
    else
        FOR_LANES(l) bits[l] = mask >> l & 1 ? float_bits(values[l], type, i->rounding) : 0;
    if (type == F32 && i->flags & FTZ) FOR_LANES(l) bits[l] = flush_f32(bits[l]);
}

static void run_to_float(Warp *w, const Instruction *i, u32 mask) {
    double values[32];
    u64 bits[32], low[32];
    if (is_float(i->from))
        get_floats(w, i, i->op[1], values);
    else
        get_integers(w, i, values);
    round_floats(i, values, bits, mask);
    if (i->count == 2) {
        get_floats(w, i, i->op[2], values);
        round_floats(i, values, low, mask);
        FOR_LANES(l) bits[l] = bits[l] << 16 | low[l];
    }
    set_lanes(w, i->op[0], bits, mask);
}

// It saturates. A NaN gives 0, except the top bit alone from f64 or into 64 bits.
static void run_float_to_integer(Warp *w, const Instruction *i, u32 mask) {
    double values[32];
    u64 bits[32], high = largest(i->type), low = is_signed(i->type) ? ~high : 0;
    u32 size = size_of(i->type);
    u64 for_nan = i->from == F64 || size == 8 ? extend(1ull << (size * 8 - 1), i->type) : 0;
    get_floats(w, i, i->op[1], values);
    FOR_LANES(l) {
        double x = values[l];
        bits[l] = x != x                  ? for_nan
                  : x >= (double)high     ? high
                  : x <= (double)(s64)low ? low
                  : x < 0                 ? (u64)(s64)x
                                          : (u64)x;
    }
    set_lanes(w, i->op[0], bits, mask);
}

static void take_rounding(Decoder *d, Instruction *i) {
    int rounding = take_one_of(d, i->type == TF32 ? ROUNDINGS " rna" : ROUNDINGS);
    if (rounding)
        i->rounding = rounding - 1;
    else if (!is_float(i->from) || size_of(element_of(i->type)) < size_of(i->from))
        reject(&d->lexer, "the conversion needs a rounding modifier");
    else if (i->type == i->from)
        i->mode = take_one_of(d, "rni rzi rmi rpi");
}

static void check_target(Decoder *d, const Instruction *i) {
    if (element_of(i->type) == BF16) need_target(d, i->from == F32 ? 80 : 90);
    if (i->from == BF16) need_target(d, i->type == F32 ? 80 : 90);
    if (i->type == TF32 || i->count == 2 || i->flags & RELU) need_target(d, 80);
}

static void decode_convert(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    i->type = take_type(d);
    i->from = take_type(d);
    if (i->type == PRED || i->from == PRED || i->from == TF32 || element_of(i->from) != i->from)
        unsupported(d);
    i->count = element_of(i->type) == i->type ? 1 : 2;
    i->flags = (take(d, "ftz") ? FTZ : 0) | (take(d, "sat") ? SAT : 0);
    if (is_half(i->type) || i->type == TF32)
        i->flags |= (take(d, "relu") ? RELU : 0) | (take(d, "satfinite") ? SATFINITE : 0);
    check_target(d, i);
    if (is_float(i->type)) {
        take_rounding(d, i);
        i->run = run_to_float;
        if (i->type >= F32) apply_rounding(i);
    } else if (is_float(i->from)) {
        i->mode = need_one_of(d, "rni rzi rmi rpi");
        i->run = run_float_to_integer;
    } else {
        i->run = run_integer_to_integer;
    }
    loose_destination(d, i->type);
    for (u32 n = 0; n < i->count; n++) loose_source(d, i->from);
}

const Opcode convert_opcodes[] = {{"cvt", decode_convert, .number = 0}, {0}};
