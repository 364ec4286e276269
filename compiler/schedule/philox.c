// Lowers a Philox word. Where the lanes want neighbouring words, each block is computed once and
// all four of its words are used.
#include "schedule/lower.h"

#include "runtime/philox.h"

enum { WORDS = 4 };

// Each word lies in the low half of a u64, which is what a widening multiply takes. The high half
// is left dirty until it matters.
static void compute_blocks(Emitter *e, Step *key, Step *stream, Step *block, Step **words) {
    const uint32_t multipliers[] = PHILOX_MULTIPLIERS, steps[] = PHILOX_KEY_STEPS;
    Step *keys[] = {key, emit_with(e, OP_SHR, key, 32)};
    Step *x[] = {block, emit_with(e, OP_SHR, block, 32), stream, emit_with(e, OP_SHR, stream, 32)};
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        Step *products[2];
        for (int at = 0; at < WORDS; at += 2)
            products[at / 2] =
                emit_with(e, OP_MUL, emit_with(e, OP_AND, x[at], UINT32_MAX), multipliers[at / 2]);
        for (int at = 0; at < WORDS; at += 2) {
            Step *product = products[!at];
            Step *round_key = emit_with(e, OP_ADD, keys[at / 2], (int64_t)steps[at / 2] * round);
            Step *mixed = emit_binary(e, OP_XOR, x[at + 1], round_key);
            x[at] = emit_binary(e, OP_XOR, emit_with(e, OP_SHR, product, 32), mixed);
            x[at + 1] = product;
        }
    }
    for (int i = 0; i < WORDS; i++) words[i] = emit_splat(e, x[i], block->lanes);
}

static Step *any_words(Emitter *e, Step *key, Step *stream, Step *position) {
    Step *words[WORDS];
    compute_blocks(e, key, stream, emit_with(e, OP_SHR, emit_cast(e, position, DT_U64), 2), words);
    Step *which = emit_with(e, OP_AND, position, WORDS - 1), *word = words[0];
    for (int i = 1; i < WORDS; i++)
        word = emit_select(e, emit_with(e, OP_EQ, which, i), words[i], word);
    return emit_cast(e, word, DT_U32);
}

// The lane that computes a block. A register's first blocks take its even lanes and the others the
// odd ones, so that putting their words in order moves nothing across 16 bytes, which is slow.
static int lane_of_block(int block, int width) {
    int within = block % width;
    return block - within + (within < width / 2 ? 2 * within : 2 * within - width + 1);
}

// Stores `count` blocks in order.
static void store_blocks(Lowering *l, Step *key, Step *stream, Step *first, int count,
                         Step *address) {
    Emitter *e = l->e;
    int width = l->planner.machine->vector_bytes / dtype_bytes(DT_U64), picks[MOST_LANES];
    if (width > count) width = count;
    Step *words[WORDS], *pairs[2], *blocks = emit_iota(e, DT_U64, count);
    for (int block = 0; block < count; block++) picks[lane_of_block(block, width)] = block;
    if (count > 1) blocks = emit_shuffle(e, blocks, blocks, picks, count);
    compute_blocks(e, key, stream, emit_binary(e, OP_ADD, first, blocks), words);
    for (int at = 0; at < WORDS; at += 2) {
        Step *low = emit_with(e, OP_AND, words[at], UINT32_MAX);
        pairs[at / 2] = emit_binary(e, OP_OR, low, emit_with(e, OP_SHL, words[at + 1], 32));
    }
    if (count == 1) {
        for (int i = 0; i < 2; i++) emit_store_slot(e, address, i, pairs[i]);
        return;
    }
    for (int i = 0; i < 2 * count; i++) picks[i] = lane_of_block(i / 2, width) + i % 2 * count;
    emit_store(e, address, NULL, emit_shuffle(e, pairs[0], pairs[1], picks, 2 * count));
}

// Words that are `stride` apart. A run that starts inside a block reaches into one more.
static Step *nearby_words(Lowering *l, Step *key, Step *stream, const Index *position, int stride) {
    Emitter *e = l->e;
    int lanes = l->lanes.count, count = lanes * stride / WORDS;
    // The two words of a 64-bit number then ask for the very same blocks.
    int64_t phase = position->constant & (stride - 1);
    Step *start = lower_first_lane(l, index_offset(l->algebra, position, -phase));
    // A lane that is masked off may lie before word 0, so this shift keeps the sign.
    Step *first = emit_cast(e, emit_with(e, OP_SHR, start, 2), DT_U64);
    Step *skipped = emit_with(e, OP_AND, start, WORDS - 1);
    Step *scratch = emit_stack(e, (count + INT64_C(1)) * WORDS * dtype_bytes(DT_U32));
    store_blocks(l, key, stream, first, count, scratch);
    Region is_unaligned = emit_if(e, emit_with(e, OP_NE, skipped, 0));
    Step *last = emit_offset(e, scratch, emit_int(e, (int64_t)count * WORDS), DT_U32);
    store_blocks(l, key, stream, emit_with(e, OP_ADD, first, count), 1, last);
    emit_end(e, is_unaligned);
    Step *words =
        emit_load(e, DT_U32, lanes,
                  emit_offset(e, scratch, emit_with(e, OP_ADD, skipped, phase), DT_U32), NULL);
    words->number = stride;
    return words;
}

void lower_philox(Lowering *l, const Instr *instr) {
    Step *key = lower_value(l, instr->operands.items[0]),
         *stream = lower_value(l, instr->operands.items[1]);
    const Index *position = instr->indices.items[0];
    const Index *stride = index_varies(l, position) ? lane_stride(l, position) : NULL;
    // A GPU's lanes are separate values, among which its compiler finds the equal blocks itself.
    bool is_nearby = stride && (index_is(stride, 1) || index_is(stride, 2)) && !l->gpu &&
                     l->lanes.count >= WORDS && key->lanes == 1 && stream->lanes == 1;
    *scalar_of(l, instr->results.items[0]) =
        is_nearby ? nearby_words(l, key, stream, position, (int)stride->constant)
                  : any_words(l->e, key, stream, lower_index(l, position));
}
