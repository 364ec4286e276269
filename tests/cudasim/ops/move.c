// Moves, comparisons and selections, for every type.
#include "machine/floats.h"
#include "ptx/decoder.h"

static void run_move(Warp *w, const Instruction *i, u32 mask) {
    const void *from = lanes(w, i->op[1]);
    if (i->op[0] & WIDE)
        SET_LANES(u64, i->op[0], ((const u64 *)from)[l]);
    else
        SET_LANES(u32, i->op[0], ((const u32 *)from)[l]);
}

static void run_move_predicate(Warp *w, const Instruction *i, u32 mask) {
    set_predicate(w, i->op[0], predicate(w, i->op[1]), mask);
}

static void run_pack(Warp *w, const Instruction *i, u32 mask) {
    u64 whole[32] = {0}, part[32];
    for (u32 n = 0; n < i->count; n++) {
        u32 shift = n * size_of(i->from) * 8;
        get_lanes(w, i->op[1 + n], i->from, part);
        FOR_LANES(l) whole[l] |= part[l] << shift;
    }
    set_lanes(w, i->op[0], whole, mask);
}

static void run_unpack(Warp *w, const Instruction *i, u32 mask) {
    u64 whole[32];
    u32 shift = size_of(i->from) * 8;
    get_lanes(w, i->op[i->count], i->type, whole);
    for (u32 n = 0; n < i->count; n++) {
        set_lanes(w, i->op[n], whole, mask);
        FOR_LANES(l) whole[l] >>= shift;
    }
}

static void decode_parts(Decoder *d, Instruction *i, void (*each)(Decoder *, Type)) {
    Lexer ahead = d->lexer;
    for (i->count = 1; ahead.kind != TOKEN_END && !text_is(ahead.token, "}");)
        i->count += text_is(advance(&ahead), ",");
    u32 size = size_of(i->type) / i->count;
    if (!size || size * i->count != size_of(i->type)) unsupported(d);
    i->from = B8 + __builtin_ctz(size);
    operand_list(d, i->from, each);
}

static void decode_move(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    i->type = take_type(d);
    if (text_is(d->lexer.token, "{")) {
        i->run = run_unpack;
        decode_parts(d, i, destination);
        source(d, i->type);
        return;
    }
    destination(d, i->type);
    if (text_is(d->lexer.token, "{")) {
        i->run = run_pack;
        decode_parts(d, i, source);
    } else {
        i->run = i->type == PRED ? run_move_predicate : run_move;
        source(d, i->type);
    }
}

static void run_select(Warp *w, const Instruction *i, u32 mask) {
    u32 chosen = predicate(w, i->op[3]);
#define SELECT(Word)                                                                               \
    const Word *a = lanes(w, i->op[1]), *b = lanes(w, i->op[2]);                                   \
    SET_LANES(Word, i->op[0], b[l] ^ ((a[l] ^ b[l]) & -(Word)(chosen >> l & 1)))
    if (i->op[0] & WIDE) {
        SELECT(u64);
    } else {
        SELECT(u32);
    }
}

static void decode_select(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    i->type = take_type(d);
    if (i->type != PRED) i->run = run_select;
    destination(d, i->type);
    sources(d, i->type, 2);
    source(d, PRED);
}

// A comparison's mode is the set of outcomes for which it holds.
enum { LESS = 1, EQUAL = 2, MORE = 4, UNORDERED = 8 };

// Compares operands 2 and 3. For pairs of halves, `shift` picks the element.
static u32 compare(const Warp *w, const Instruction *i, u32 shift) {
    u32 less = 0, equal = 0, more = 0;
    Type type = element_of(i->from);
#define OUTCOMES(T, Word, value)                                                                   \
    {                                                                                              \
        const Word *x = lanes(w, i->op[2]), *y = lanes(w, i->op[3]);                               \
        FOR_LANES(l) {                                                                             \
            Word bits = x[l];                                                                      \
            T a = value;                                                                           \
            bits = y[l];                                                                           \
            T b = value;                                                                           \
            less |= (u32)(a < b) << l, equal |= (u32)(a == b) << l, more |= (u32)(a > b) << l;     \
        }                                                                                          \
        break;                                                                                     \
    }
    u32 exponent = !(i->flags & FTZ) ? UINT32_MAX : type == F32 ? 0x7f800000 : 0x7c00u << shift;
    switch (type) {
    case S16: OUTCOMES(s32, u32, (s16)bits)
    case S32: OUTCOMES(s32, u32, bits)
    case S64: OUTCOMES(s64, u64, bits)
    case B16:
    case U16: OUTCOMES(u32, u32, (u16)bits)
    case B32:
    case U32: OUTCOMES(u32, u32, bits)
    case B64:
    case U64: OUTCOMES(u64, u64, bits)
    case F32: OUTCOMES(float, u32, as_f32(bits & exponent ? bits : 0))
    case F64: OUTCOMES(double, u64, as_f64(bits))
    default: OUTCOMES(float, u32, widen_half(bits & exponent ? bits >> shift : 0, type))
    }
    return (i->mode & LESS ? less : 0) | (i->mode & EQUAL ? equal : 0) |
           (i->mode & MORE ? more : 0) | (i->mode & UNORDERED ? ~(less | equal | more) : 0);
}

// `count` is the position in "and or xor" of what joins the outcome to operand 4.
static u32 join(const Warp *w, const Instruction *i, u32 holds) {
    u32 other = predicate(w, i->op[4]);
    return i->count <= 1 ? holds & other : i->count == 2 ? holds | other : holds ^ other;
}

static bool is_pair(Type type) { return element_of(type) != type; }

static void run_set_predicate(Warp *w, const Instruction *i, u32 mask) {
    u32 holds = compare(w, i, 0),
        second = join(w, i, is_pair(i->from) ? compare(w, i, 16) : ~holds);
    set_predicate(w, i->op[0], join(w, i, holds), mask);
    set_predicate(w, i->op[1], second, mask);
}

static void run_set(Warp *w, const Instruction *i, u32 mask) {
    u32 low = join(w, i, compare(w, i, 0)), high = 0, truth = UINT32_MAX;
    if (is_pair(i->from)) high = join(w, i, compare(w, i, 16)), truth = 0xffff;
    if (is_float(i->type)) truth = float_bits(1, element_of(i->type), TO_NEAREST);
    SET_LANES(u32, i->op[0], (low >> l & 1 ? truth : 0) | (high >> l & 1 ? truth << 16 : 0));
}

static void decode_comparison(Decoder *d, Instruction *i, const Opcode *opcode) {
    // The first fourteen are in the order of their sets of outcomes.
    int position = need_one_of(d, "lt eq le gt ne ge num nan ltu equ leu gtu neu geu lo ls hi hs");
    static const u8 unsigned_modes[] = {LESS, LESS | EQUAL, MORE, MORE | EQUAL};
    i->mode = position <= 14 ? position : unsigned_modes[position - 15];
    i->count = take_one_of(d, "and or xor");
    i->flags = take(d, "ftz") ? FTZ : 0;
    i->type = opcode->number ? take_type(d) : PRED;
    i->from = take_type(d);
    if (size_of(i->from) < 2 || i->from == TF32 || size_of(i->type) == 8) unsupported(d);
    if (element_of(i->from) == BF16) need_target(d, 90);
    i->run = opcode->number ? run_set : run_set_predicate;
    destination(d, i->type);
    optional_predicate(d);
    sources(d, i->from, 2);
    if (i->count) source(d, PRED);
}

const Opcode move_opcodes[] = {
    {"mov", decode_move, .number = 0},
    {"selp", decode_select, .number = 0},
    {"setp", decode_comparison, .number = 0},
    {"set", decode_comparison, .number = 1},
    {0},
};
