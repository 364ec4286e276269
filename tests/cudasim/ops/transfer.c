// Loads, stores, atomics, fences and address spaces.
#include "machine/access.h"
#include "machine/floats.h"
#include "machine/races.h"
#include "ptx/decoder.h"

enum { IS_STRONG = 1, RELEASES = 2, NONCOHERENT = 4, OF_CALL = 8 };

// The address is operand 0, and the values follow it.
static void begin(Access *a, Warp *w, const Instruction *i, Use use) {
    begin_access(a, w, i->space, use, size_of(i->type) * i->count, i->op[0], i->offset);
    a->is_strong = i->flags & IS_STRONG;
    a->is_noncoherent = i->flags & NONCOHERENT;
    a->is_uncounted = i->flags & OF_CALL;
    if (i->flags & RELEASES) release_writes(w->block);
    if (a->is_strong && use != STORE) w->block->has_acquired = true;
}

static void run_load(Warp *w, const Instruction *i, u32 mask) {
    Access a;
    begin(&a, w, i, LOAD);
    perform(w, i, &a, mask);
    u32 size = size_of(i->type);
    for (u32 n = 0; n < i->count; n++) {
        Operand to = i->op[1 + n];
        u8 *registers = lanes(w, to);
        if (size == 4 && !(to & WIDE)) {
            FOR_MASK(l, mask) memcpy(registers + l * 4, a.data[l] + n * 4, 4);
        } else if (size == 8) {
            FOR_MASK(l, mask) memcpy(registers + l * 8, a.data[l] + n * 8, 8);
        } else {
            u32 spare = 32 - size * 8, word;
            FOR_MASK(l, mask) {
                memcpy(&word, a.data[l] + n * size, 4);
                word <<= spare;
                set_lane(w, to, l, is_signed(i->type) ? (u64)((s32)word >> spare) : word >> spare);
            }
        }
    }
}

// All lanes read the same parameter, whose bounds and alignment the decoder has checked.
static void run_load_parameter(Warp *w, const Instruction *i, u32 mask) {
    u64 value = 0;
    memcpy(&value, w->block->launch->parameters + i->offset, size_of(i->type));
    value = extend(value, i->type);
    if (i->op[1] & WIDE)
        SET_LANES(u64, i->op[1], value);
    else
        SET_LANES(u32, i->op[1], value);
}

static void run_store(Warp *w, const Instruction *i, u32 mask) {
    Access a;
    begin(&a, w, i, STORE);
    u32 size = size_of(i->type);
    // Each element may spill over the place of the next, which is written after it.
    for (u32 n = 0; n < i->count; n++) {
        const u8 *registers = lanes(w, i->op[1 + n]);
        u32 stride = i->op[1 + n] & WIDE ? 8 : 4;
        if (size == 8)
            FOR_LANES(l) memcpy(a.data[l] + n * 8, registers + l * 8, 8);
        else
            FOR_LANES(l) memcpy(a.data[l] + n * size, registers + l * stride, 4);
    }
    perform(w, i, &a, mask);
}

static Space take_space(Decoder *d) {
    static const Space spaces[] = {GENERIC,  GLOBAL, SHARED, LOCAL, PARAM,
                                   CONSTANT, SHARED, PARAM,  PARAM};
    return spaces[take_one_of(
        d, "global shared local param const shared::cta param::entry param::func")];
}

static void take_ordering(Decoder *d, Instruction *i) {
    int ordering = take_one_of(d, "weak volatile relaxed acquire release acq_rel");
    if (ordering > 1) i->flags |= IS_STRONG;
    if (ordering > 4) i->flags |= RELEASES;
    take_one_of(d, "cta gpu sys");
}

// Gives whether a cache policy follows the operands.
static bool take_cache_hints(Decoder *d, Instruction *i) {
    if (take_one_of(d, "cv ca cg cs lu wb wt") == 1) i->flags |= IS_STRONG;
    take_one_of(
        d, "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate");
    take_one_of(d, "L2::evict_normal L2::evict_first L2::evict_last");
    take_one_of(d, "L2::64B L2::128B L2::256B");
    return take(d, "L2::cache_hint");
}

static void drop_source(Decoder *d, Type type) {
    source(d, type);
    d->instruction.op[--d->operand_count] = 0;
}

// Parses `[address]` as operand 0, wherever it stands.
static void decode_address(Decoder *d, Instruction *i) {
    bool in_frame;
    i->offset = address_operand(d, &in_frame);
    Operand base = i->op[d->operand_count - 1];
    memmove(i->op + 1, i->op, (d->operand_count - 1) * sizeof(Operand));
    i->op[0] = base;
    if (i->space == PARAM && in_frame) i->space = LOCAL, i->flags |= OF_CALL;
}

static void simplify_parameter(Decoder *d, Instruction *i) {
    if (i->space != PARAM || i->count != 1 || !(i->op[0] & IS_CONSTANT)) return;
    u64 offset = i->offset + *(u64 *)(d->kernel->constants.at + (i->op[0] >> OPERAND_SHIFT));
    if (offset >> 32 || offset % size_of(i->type) ||
        offset + size_of(i->type) > d->kernel->parameter_bytes)
        return;
    i->offset = offset;
    i->run = run_load_parameter;
}

static void decode_transfer(Decoder *d, Instruction *i, const Opcode *opcode) {
    bool loads = opcode->number == LOAD;
    i->type = take_type(d);
    i->space = take_space(d);
    i->count = 1 << take_one_of(d, "v2 v4 v8");
    if (loads && take(d, "nc")) i->flags |= NONCOHERENT;
    take_ordering(d, i);
    bool has_policy = take_cache_hints(d, i);
    u32 size = size_of(i->type) * i->count;
    if (!size || size > MAX_ACCESS) unsupported(d);
    if (size > 16) need_target(d, 100);
    if (!loads) decode_address(d, i);
    if (operand_list(d, i->type, loads ? loose_destination : loose_source) != i->count)
        unsupported(d);
    if (loads) decode_address(d, i);
    if (has_policy) drop_source(d, B64);
    i->run = loads ? run_load : run_store;
    if (loads) simplify_parameter(d, i);
}

#define ATOMICS "add and or xor exch cas inc dec min max"
enum { ADD = 1, AND, OR, XOR, EXCHANGE, COMPARE_AND_SWAP, INCREMENT, DECREMENT, MINIMUM, MAXIMUM };

// An f32 sum in global memory flushes subnormals; one in shared memory does not.
static u64 float_sum(Type type, u64 a, u64 b, Space space) {
    Type element = element_of(type);
    if (element != type)
        return float_sum(element, a >> 16, b >> 16, space) << 16 | float_sum(element, a, b, space);
    if (type == F32 && space == GLOBAL)
        return flush_f32(f32_bits(as_f32(flush_f32(a)) + as_f32(flush_f32(b))));
    return float_bits(float_value(a, type) + float_value(b, type), type, TO_NEAREST);
}

// Operands: the address, the old value, and one or two sources.
static u64 updated(Warp *w, const Instruction *i, u32 lane, u64 old, Space space) {
    u64 a = extend(old, i->type), b = extend(get_lane(w, i->op[2], lane), i->type);
    bool less = is_signed(i->type) ? (s64)a < (s64)b : a < b;
    switch (i->mode) {
    case ADD: return is_float(i->type) ? float_sum(i->type, a, b, space) : a + b;
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    case EXCHANGE: return b;
    case COMPARE_AND_SWAP: return a == b ? get_lane(w, i->op[3], lane) : a;
    case INCREMENT: return less ? a + 1 : 0;
    case DECREMENT: return !a || a > b ? b : a - 1;
    case MINIMUM: return less ? a : b;
    default: return less ? b : a;
    }
}

static void run_atomic(Warp *w, const Instruction *i, u32 mask) {
    Access a;
    begin(&a, w, i, UPDATE);
    a.update = updated;
    perform(w, i, &a, mask);
    FOR_MASK(l, mask) {
        u64 old;
        memcpy(&old, a.data[l], sizeof old);
        set_lane(w, i->op[1], l, old);
    }
    w->block->launch->counts.atomics += __builtin_popcount(mask);
}

static void decode_atomic(Decoder *d, Instruction *i, const Opcode *opcode) {
    i->type = take_type(d);
    i->space = take_space(d);
    i->mode = need_one_of(d, ATOMICS);
    i->count = 1;
    i->flags = IS_STRONG;
    take_ordering(d, i);
    bool has_policy = take(d, "L2::cache_hint");
    if (is_half(i->type)) need_one_of(d, "noftz");
    if (element_of(i->type) == BF16) need_target(d, 90);
    if (size_of(i->type) < 2 || (is_float(i->type) && i->mode != ADD)) unsupported(d);
    d->kernel->has_compare_and_swap |= i->mode == COMPARE_AND_SWAP;
    if (opcode->number)
        destination(d, i->type);
    else
        add_operand(d, SINK);
    decode_address(d, i);
    sources(d, i->type, i->mode == COMPARE_AND_SWAP ? 2 : 1);
    if (has_policy) drop_source(d, B64);
    i->run = run_atomic;
}

static void run_fence(Warp *w, const Instruction *i UNUSED, u32 mask UNUSED) {
    release_writes(w->block);
}

static void run_nothing(Warp *w UNUSED, const Instruction *i UNUSED, u32 mask UNUSED) {}

// A fence for one block publishes nothing to the others.
static void decode_fence(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    bool only_acquires = take_one_of(d, "acquire sc acq_rel release") == 1;
    i->run = need_one_of(d, "cta gl gpu sys") == 1 || only_acquires ? run_nothing : run_fence;
}

static void decode_prefetch(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    take_space(d);
    need_one_of(d, "L1 L2 L2::evict_last L2::evict_normal");
    address_operand(d, NULL);
    i->run = run_nothing;
}

static void decode_sleep(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    source(d, take_type(d));
    i->run = run_nothing;
}

static void run_add_window(Warp *w, const Instruction *i, u32 mask) {
    const u64 *address = lanes(w, i->op[1]);
    SET_LANES(u64, i->op[0], address[l] + i->offset);
}

static void run_is_in_space(Warp *w, const Instruction *i, u32 mask) {
    u32 result = 0;
    FOR_MASK(l, mask) {
        u64 address = get_lane(w, i->op[1], l);
        bool inside =
            i->space == GLOBAL ? address < WINDOW_BASE : address >> 32 == WINDOW(i->space) >> 32;
        result |= (u32)inside << l;
    }
    set_predicate(w, i->op[0], result, mask);
}

static void decode_cvta(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    Space space = take_space(d);
    need_one_of(d, "u64");
    u64 window = space == GLOBAL || space == CONSTANT ? 0 : WINDOW(space);
    i->offset = take(d, "to") ? -window : window;
    if (space != GENERIC) i->run = run_add_window;
    destination(d, U64);
    source(d, U64);
}

static void decode_isspacep(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    i->space = take_space(d);
    if (i->space != GENERIC && i->space != CONSTANT) i->run = run_is_in_space;
    destination(d, PRED);
    source(d, U64);
}

const Opcode memory_opcodes[] = {
    {"ld", decode_transfer, .number = LOAD},    {"ldu", decode_transfer, .number = LOAD},
    {"st", decode_transfer, .number = STORE},   {"cvta", decode_cvta, .number = 0},
    {"isspacep", decode_isspacep, .number = 0}, {"atom", decode_atomic, .number = 1},
    {"red", decode_atomic, .number = 0},        {"membar", decode_fence, .number = 0},
    {"fence", decode_fence, .number = 0},       {"prefetch", decode_prefetch, .number = 0},
    {"nanosleep", decode_sleep, .number = 0},   {0},
};
