// Instructions that the lanes of a warp, or the threads of a block, execute together.
#include "machine/warp.h"
#include "ptx/decoder.h"

enum { UP = 1, DOWN, BUTTERFLY, INDEXED };

// Operands: the value, whether its source was in range, a, b, c and the members.
static void run_shuffle(Warp *w, const Instruction *i, u32 mask) {
    mask = gather(w, i, mask, i->op[5]);
    const u32 *a = lanes(w, i->op[2]), *b = lanes(w, i->op[3]), *c = lanes(w, i->op[4]);
    u32 from[32], in_range = 0, absent = 0, mode = i->mode;
    FOR_LANES(l) {
        s32 lane = l, step = b[l] & 31, segment = c[l] >> 8 & 31;
        s32 bound = (lane & segment) | (c[l] & 31 & ~segment);
        s32 j = mode == UP          ? lane - step
                : mode == DOWN      ? lane + step
                : mode == BUTTERFLY ? lane ^ step
                                    : (lane & segment) | (step & ~segment);
        u32 valid = mode == UP ? j >= bound : j <= bound;
        from[l] = valid ? j : lane;
        in_range |= valid << l;
        absent |= (~(w->members[l] & mask) >> from[l] & 1) << l;
    }
    FOR_MASK(l, absent & mask)
    fault(w, i, l, CUDA_ERROR_ILLEGAL_INSTRUCTION,
          "wrong mask: the shuffle reads lane %u, which is not a live lane of 0x%08x", from[l],
          w->members[l]);
    SET_LANES(u32, i->op[0], a[from[l]]);
    set_predicate(w, i->op[1], in_range, mask);
}

static void decode_shuffle(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    need_one_of(d, "sync");
    need_one_of(d, "b32");
    i->mode = need_one_of(d, "up down bfly idx");
    i->run = run_shuffle;
    destination(d, B32);
    optional_predicate(d);
    sources(d, B32, 4);
}

enum { ALL = 1, ANY, UNIFORM, BALLOT };

static void run_vote(Warp *w, const Instruction *i, u32 mask) {
    mask = gather(w, i, mask, i->op[2]);
    u32 ayes = predicate(w, i->op[1]), verdicts = 0;
    FOR_MASK(l, mask) {
        u32 group = w->members[l] & mask, votes = ayes & group;
        bool verdict =
            i->mode == ANY ? votes != 0 : votes == group || (i->mode == UNIFORM && !votes);
        verdicts |= (u32)verdict << l;
        if (i->mode == BALLOT) set_lane(w, i->op[0], l, votes);
    }
    if (i->mode != BALLOT) set_predicate(w, i->op[0], verdicts, mask);
}

static void decode_vote(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    need_one_of(d, "sync");
    i->mode = need_one_of(d, "all any uni ballot");
    i->run = run_vote;
    need_one_of(d, i->mode == BALLOT ? "b32" : "pred");
    destination(d, i->mode == BALLOT ? B32 : PRED);
    source(d, PRED);
    source(d, B32);
}

static void run_match(Warp *w, const Instruction *i, u32 mask) {
    mask = gather(w, i, mask, i->op[3]);
    u64 values[32];
    get_lanes(w, i->op[2], i->type, values);
    FOR_MASK(l, mask) {
        u32 group = w->members[l] & mask, same = 0;
        FOR_LANES(other) same |= (u32)(values[other] == values[l]) << other;
        same &= group;
        set_lane(w, i->op[0], l, i->mode == ANY || same == group ? same : 0);
        set_predicate(w, i->op[1], same == group ? ALL_LANES : 0, 1u << l);
    }
}

static void decode_match(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    need_one_of(d, "sync");
    i->mode = need_one_of(d, "all any");
    i->type = need_one_of(d, "b32 b64") == 1 ? B32 : B64;
    i->run = run_match;
    loose_destination(d, B32);
    optional_predicate(d);
    source(d, i->type);
    source(d, B32);
}

static s64 reduced(int mode, s64 a, s64 b) {
    s64 results[] = {a + b, MIN(a, b), MAX(a, b), a & b, a | b, a ^ b};
    return results[mode - 1];
}

static void run_reduce(Warp *w, const Instruction *i, u32 mask) {
    mask = gather(w, i, mask, i->op[2]);
    u64 values[32];
    get_lanes(w, i->op[1], i->type, values);
    while (mask) {
        u32 first = __builtin_ctz(mask), group = w->members[first] & mask;
        s64 total = values[first];
        FOR_MASK(l, group & (group - 1)) total = reduced(i->mode, total, values[l]);
        FOR_MASK(l, group) set_lane(w, i->op[0], l, total);
        mask &= ~group;
    }
}

static void decode_reduce(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    need_target(d, 80);
    need_one_of(d, "sync");
    i->mode = need_one_of(d, "add min max and or xor");
    i->type = need_one_of(d, "s32 u32 b32") == 1 ? S32 : U32;
    i->run = run_reduce;
    destination(d, B32);
    sources(d, B32, 2);
}

static void run_active_mask(Warp *w, const Instruction *i, u32 mask) {
    SET_LANES(u32, i->op[0], mask);
}

static void decode_active_mask(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    need_one_of(d, "b32");
    i->run = run_active_mask;
    destination(d, B32);
}

static void decode_barrier(Decoder *d, Instruction *i, const Opcode *opcode) {
    if (take(d, "warp")) {
        need_one_of(d, "sync");
        i->run = run_warp_barrier;
        source(d, B32);
        return;
    }
    take(d, "cta");
    i->flags = take(d, "aligned") ? ALIGNED : opcode->number;
    i->run = run_barrier;
    if (need_one_of(d, "sync red") == 2) {
        i->mode = need_one_of(d, "popc and or");
        need_one_of(d, i->mode == BARRIER_POPC ? "u32" : "pred");
        destination(d, i->mode == BARRIER_POPC ? U32 : PRED);
    } else {
        add_operand(d, SINK);
    }
    source(d, U32);
    if (d->lexer.kind == TOKEN_NUMBER) reject(&d->lexer, "a barrier for part of a block");
    if (i->mode) source(d, PRED);
}

const Opcode collective_opcodes[] = {
    {"shfl", decode_shuffle, .number = 0},
    {"vote", decode_vote, .number = 0},
    {"match", decode_match, .number = 0},
    {"redux", decode_reduce, .number = 0},
    {"activemask", decode_active_mask, .number = 0},
    {"bar", decode_barrier, .number = ALIGNED},
    {"barrier", decode_barrier, .number = 0},
    {0},
};
