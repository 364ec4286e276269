#include "transform/masks/sieve.h"

enum { GROUP = 8 };

Sieve sieve_begin(Builder *b, const Index *steps) {
    Algebra *a = b->algebra;
    Sieve sieve = {ir_begin_nest(b, index_scale(a, index_ceil_div(a, steps, GROUP), GROUP), NULL),
                   NULL, NULL};
    sieve.nest->flag = true;
    sieve.step = index_var(a, nest_axis(sieve.nest));
    const Index *room = index_offset(a, index_sub(a, steps, sieve.step), -1);
    sieve.is_inside = ir_begin_if(b, ir_nonnegative(b, room));
    return sieve;
}

Value *sieve_end(Builder *b, const Sieve *sieve, Value *is_chosen) {
    ValueList beyond = VALUES(b->c, ir_int(b, DT_U8, 0));
    Value *byte = ir_end_if(b, sieve->is_inside, VALUES(b->c, is_chosen), beyond).items[0];
    ir_yield(b, sieve->nest, byte, COMBINE_STACK);
    return ir_end_nest(b, sieve->nest).items[0];
}

// A group's bytes as one number, which LLVM makes a single load.
static Value *group_word(Builder *b, Value *bytes, const Index *first) {
    Value *word = ir_int(b, DT_U64, 0);
    for (int i = 0; i < GROUP; i++) {
        Value *byte = ir_read(b, bytes, (const Index *[]){index_offset(b->algebra, first, i)});
        Value *moved =
            ir_binary(b, OP_SHL, ir_cast(b, byte, DT_U64), ir_int(b, DT_U64, (int64_t)8 * i));
        word = ir_binary(b, OP_OR, word, moved);
    }
    return word;
}

// A product gathers the word's bytes in its highest one, each times a byte of `weights`.
static const Index *weigh_bytes(Builder *b, Value *word, int64_t weights) {
    Value *product = ir_binary(b, OP_MUL, word, ir_int(b, DT_U64, weights));
    return index_var(b->algebra,
                     ir_cast(b, ir_binary(b, OP_SHR, product, ir_int(b, DT_U64, 56)), DT_I64));
}

// A row for each pattern of bits, which starts with the places of those that are set.
static Value *table_of_places(Builder *b) {
    uint8_t *places = NEW_ARRAY(b->c, uint8_t, GROUP << GROUP);
    for (int bits = 0; bits < 1 << GROUP; bits++)
        for (int i = 0, next = bits * GROUP; i < GROUP; i++)
            if (bits >> i & 1) places[next++] = (uint8_t)i;
    const Index *sizes[] = {index_const(b->algebra, 1 << GROUP), index_const(b->algebra, GROUP)};
    return ir_table(b, ir_type(b->c, DT_U8, 2, sizes), places);
}

Value *sieve_list(Builder *b, Value *mask) {
    const int64_t as_bits = 0x0102040810204080, as_count = 0x0101010101010101;
    Algebra *a = b->algebra;
    const Index *groups = index_div(a, mask->type.sizes[0], index_const(a, GROUP));
    Value *table = table_of_places(b);
    Instr *update = ir_begin_update(b, ir_zeros(b, (Type){DT_I32, 1, mask->type.sizes}));
    Instr *loop = ir_begin_loop(b, groups);
    const Index *next =
        index_var(a, ir_carry(b, loop, ir_int(b, DT_I64, 0), ir_scalar_type(DT_I64)));
    const Index *first = index_scale(a, index_var(a, nest_axis(loop)), GROUP);
    Value *word = group_word(b, mask, first);
    Grid row = ir_begin_grid(b, 1, table->type.sizes + 1);
    Value *place = ir_read(b, table, (const Index *[]){weigh_bytes(b, word, as_bits), row.axes[0]});
    Value *step =
        ir_binary(b, OP_ADD, ir_cast(b, ir_index(b, first), DT_I32), ir_cast(b, place, DT_I32));
    ir_write(b, update, (const Index *[]){index_add(a, next, row.axes[0])}, step, false);
    ir_end_grid(b, &row, NULL, COMBINE_STACK);
    next = index_add(a, next, weigh_bytes(b, word, as_count));
    ir_end_loop(b, loop, ir_bool(b, true), VALUES(b->c, ir_index(b, next)));
    return ir_end_update(b, update);
}
