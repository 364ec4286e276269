// Loads that are whole vectors and shuffles, in place of one load for each lane: those with a short
// stride, and those from a small table.
#include "cpu/translate.h"

#include <stdlib.h>

static Vector *load_at(Vector *address, int bytes, DType t, int lanes) {
    return v_load(v_offset(address, v_index(address->e, bytes), 1), NULL, t, lanes, 1);
}

static int span_of(const Spread *a) {
    return a->before + (a->lanes - 1) * abs(a->stride) + 1 + a->after;
}

enum { PIECE = 16 };

// AVX2 is slow to move elements between the halves of a register, narrow ones most of all. So
// each half may get its own loads. Gives how many runs of lanes are loaded apart.
static int run_count(const Spread *a) {
    int bytes = dtype_bytes(a->dtype), held = PIECE / bytes, stride = abs(a->stride);
    bool gains = bytes <= 2 ? stride > 1 && stride <= held / 2 : stride == held;
    return gains && a->lowest->e->target->isa == ISA_AVX2 && a->lanes > held ? a->lanes / held : 1;
}

// So many elements from each run, end to end.
static Vector *load_from_runs(const Spread *run, int runs, int start, int width) {
    Vector *loads[MOST_LANES];
    int picks[MOST_LANES], bytes = dtype_bytes(run->dtype);
    for (int i = 0; i < runs; i++) {
        int before = (run->stride < 0 ? runs - 1 - i : i) * run->lanes * abs(run->stride);
        loads[i] = load_at(run->lowest, (before + start) * bytes, run->dtype, width);
    }
    for (int i = 0; i < runs * width; i++) picks[i] = i;
    return runs > 1 ? v_shuffle(loads, runs, picks, runs * width) : loads[0];
}

// Covers each run's span with dense loads, the last of them moved back so that it ends there.
static Vector *load_and_shuffle(const Spread *a) {
    int runs = run_count(a);
    Spread run = *a;
    run.lanes /= runs;
    int width = run.lanes / part_count(a->lowest->e, a->dtype, run.lanes);
    int stride = abs(a->stride), span = span_of(&run);
    int count = (span + width - 1) / width, overlap = count * width - span;
    Vector **loads = NEW_ARRAY(a->lowest->e->c, Vector *, count);
    for (int i = 0; i < count; i++)
        loads[i] = load_from_runs(&run, runs, i * width - (i == count - 1 ? overlap : 0), width);
    int picks[MOST_LANES];
    for (int i = 0; i < a->lanes; i++) {
        int lane = i % run.lanes;
        int element = a->before + stride * (a->stride < 0 ? run.lanes - 1 - lane : lane);
        if (element / width == count - 1) element += overlap;
        picks[i] = (element / width * runs + i / run.lanes) * width + element % width;
    }
    return v_shuffle(loads, count, picks, a->lanes);
}

// The same bits as lanes of another size.
static Vector *reinterpret(const Vector *x, DType t) {
    Vector *y = v_new(x->e, t, x->lanes * dtype_bytes(x->dtype) / dtype_bytes(t), x->count);
    for (int i = 0; i < x->count; i++)
        y->parts[i] =
            LLVMBuildBitCast(x->e->builder, x->parts[i], llvm_type(x->e, t, v_part_lanes(y)), "");
    return y;
}

// For each `held` lanes of a channel, 16 bytes that hold them, as four i32s; and where those start.
// Four such pieces are best picked out of one load.
static Vector *load_pieces(const Spread *a, int held, int *starts) {
    Translation *e = a->lowest->e;
    int stride = a->stride, span = span_of(a), count = a->lanes / held, picks[MOST_LANES];
    int width = e->target->machine.vector_bytes == 64 && span >= 64 ? 64 : PIECE;
    Vector **loads = NEW_ARRAY(e->c, Vector *, count);
    for (int piece = 0, start = 0; piece < count; piece++) {
        int first = piece * held * stride, load = piece * PIECE / width;
        if (piece * PIECE % width == 0) {
            start = first < span - width ? first : span - width;
            loads[load] = load_at(a->lowest, start, DT_I32, width / 4);
        }
        int word = (first - start < width - PIECE ? first - start : width - PIECE) / 4;
        starts[piece] = start + 4 * word;
        for (int i = 0; i < 4; i++) picks[4 * piece + i] = load * width / 4 + word + i;
    }
    return v_shuffle(loads, count * PIECE / width, picks, 4 * count);
}

// The bytes of every `step`th piece, from the one at `first`.
static Vector *some_pieces(Vector *pieces, int first, int step) {
    int picks[MOST_LANES];
    for (int i = 0; i < pieces->lanes / step; i++) picks[i] = 4 * (i / 4 * step + first) + i % 4;
    return reinterpret(v_shuffle(&pieces, 1, picks, pieces->lanes / step), DT_U8);
}

// One channel of interleaved bytes, as i16 or i32. One shuffle within each piece both picks and
// widens. Where a piece holds too few lanes, two fill 16 bytes of the result together.
static Vector *load_channel(const Spread *a, DType t) {
    Translation *e = a->lowest->e;
    int stride = a->stride, size = dtype_bytes(t), bytes = size * a->lanes;
    if (a->dtype != DT_U8 || stride < 2 || stride > 4 || span_of(a) < PIECE || bytes < PIECE ||
        e->target->isa == ISA_SSE2 || bytes > MOST_LANES)
        return NULL;
    int sides = stride > size ? 2 : 1, held = PIECE / size / sides, starts[MOST_LANES];
    Vector *pieces = load_pieces(a, held, starts),
           *zeros = v_constant(e, DT_U8, bytes, (Scalar){0});
    Vector *channel = NULL;
    for (int side = 0; side < sides; side++) {
        int picks[MOST_LANES];
        for (int i = 0; i < bytes; i++) {
            int lane = i / size, piece = lane / held;
            picks[i] = i % size || piece % sides != side
                           ? bytes + i
                           : i / PIECE * PIECE + a->before + lane * stride - starts[piece];
        }
        Vector *sources[] = {some_pieces(pieces, side, sides), zeros};
        Vector *picked = reinterpret(v_shuffle(sources, 2, picks, bytes), t);
        channel = channel ? v_or(channel, picked) : picked;
    }
    return channel;
}

Vector *v_load_spread(const Spread *a) {
    Vector *x = load_and_shuffle(a);
    x->as_i16 = load_channel(a, DT_I16);
    x->as_i32 = load_channel(a, DT_I32);
    return x;
}

// The entries of a piece of the table that the indices, each below 16, name.
static Vector *look_up_in_piece(Vector *table, int piece, Vector *indices) {
    int picks[2 * PIECE];
    for (int i = 0; i < indices->lanes; i++) picks[i] = i % PIECE;
    Vector *entries = load_at(table, PIECE * piece, DT_U8, PIECE);
    entries = v_shuffle(&entries, 1, picks, indices->lanes);
    const char *name =
        indices->lanes > PIECE ? "llvm.x86.avx2.pshuf.b" : "llvm.x86.ssse3.pshuf.b.128";
    Vector *x = v_new(table->e, DT_U8, indices->lanes, 1);
    x->parts[0] = llvm_intrinsic(table->e, name, NULL,
                                 (LLVMValueRef[]){entries->parts[0], indices->parts[0]}, 2);
    return x;
}

// Each of the indices' upper bits chooses between two halves of the pieces.
static Vector *look_up_in_pieces(Vector *table, int first, int count, Vector *indices) {
    if (count == 1)
        return look_up_in_piece(table, first, v_and(indices, v_int(indices, PIECE - 1)));
    Vector *lower = look_up_in_pieces(table, first, count / 2, indices);
    Vector *upper = look_up_in_pieces(table, first + count / 2, count / 2, indices);
    Vector *bit = v_as(DT_I8, indices);
    for (int left = count; left < PIECE; left *= 2) bit = v_add(bit, bit);
    return v_select(v_lt(bit, v_int(bit, 0)), upper, lower);
}

Vector *v_look_up(Vector *table, DType t, Vector *indices) {
    if (table->e->target->isa < ISA_AVX2 || indices->lanes < PIECE)
        return v_gather(table, NULL, t, v_convert(indices, DT_I32));
    indices = v_regroup(indices, indices->lanes > PIECE ? indices->lanes / (2 * PIECE) : 1);
    Vector *x = v_new(table->e, t, indices->lanes, indices->count);
    for (int i = 0; i < x->count; i++)
        x->parts[i] = look_up_in_pieces(table, 0, PIECE, v_part(indices, i))->parts[0];
    return v_regroup(x, part_count(table->e, t, x->lanes));
}

enum { WORDS = 8, WIDE_WORDS = 16 }; // In a register of AVX2's, and in one of AVX-512's.

// Reads nothing beyond the table's end.
static Vector *load_words(Vector *table, int first, int count, int width) {
    Vector *lanes = v_ramp(table->e, DT_I32, width, 1);
    Vector *mask = count < width ? v_lt(lanes, v_int(lanes, count)) : NULL;
    return v_load(v_offset(table, v_index(table->e, first), 4), mask, DT_F32, width, 1);
}

// A permutation heeds only an index's low bits. The wide one picks from two registers.
static Vector *permute_words(Vector *table, int first, int count, Vector *indices) {
    int width = indices->lanes;
    LLVMValueRef low = load_words(table, first, count, width)->parts[0];
    LLVMValueRef high =
        count > width ? load_words(table, first + width, count - width, width)->parts[0] : low;
    const char *name =
        width == WORDS ? "llvm.x86.avx2.permps" : "llvm.x86.avx512.vpermi2var.ps.512";
    Vector *x = v_new(table->e, DT_F32, width, 1);
    x->parts[0] =
        llvm_intrinsic(table->e, name, NULL, (LLVMValueRef[]){low, indices->parts[0], high},
                       width == WORDS ? 2 : 3);
    return x;
}

// From `count` entries that start at `first`. Each of the indices' upper bits chooses a half.
static Vector *pick_words(Vector *table, int first, int count, Vector *indices) {
    int half = indices->lanes == WORDS ? WORDS : 2 * WIDE_WORDS;
    if (count <= half) return permute_words(table, first, count, indices);
    while (2 * half < count) half *= 2;
    Vector *is_late = v_lt(v_int(indices, half - 1), v_and(indices, v_int(indices, 2 * half - 1)));
    Vector *late = pick_words(table, first + half, count - half, indices);
    return v_select(is_late, late, pick_words(table, first, half, indices));
}

// The index of an idle lane may lie anywhere.
Vector *v_pick(Vector *table, DType t, int count, Vector *indices) {
    if (table->e->target->isa < ISA_AVX2 || indices->lanes < WORDS) {
        Vector *bits = v_bits(indices);
        return v_gather(table, NULL, t,
                        v_as(indices->dtype, v_at_most(bits, v_int(bits, count - 1))));
    }
    bool is_wide = table->e->target->isa == ISA_AVX512 && indices->lanes >= WIDE_WORDS;
    indices =
        v_regroup(v_convert(indices, DT_I32), indices->lanes / (is_wide ? WIDE_WORDS : WORDS));
    Vector *x = v_new(table->e, DT_F32, indices->lanes, indices->count);
    for (int i = 0; i < x->count; i++)
        x->parts[i] = pick_words(table, 0, count, v_part(indices, i))->parts[0];
    return v_as(t, v_regroup(x, part_count(table->e, t, x->lanes)));
}
