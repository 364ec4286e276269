// Names, operands and modifiers.
#include "ptx/decoder.h"

enum { LANE_BYTES = 128, FIRST_SHARED_ADDRESS = 1024, SHARED_GAP = 256, MAX_FRAME = 512 << 10 };

void unsupported(Decoder *d) { reject(&d->lexer, "this form of the instruction"); }

static void drop_modifier(Decoder *d, u32 index) {
    d->modifier_count--;
    memmove(d->modifiers + index, d->modifiers + index + 1,
            (d->modifier_count - index) * sizeof(Text));
}

int take_one_of(Decoder *d, const char *words) {
    for (int position = 1; *words && d->modifier_count; position++) {
        Text word = {words, strchrnul(words, ' ') - words};
        for (u32 m = 0; m < d->modifier_count; m++)
            if (same_text(d->modifiers[m], word)) return drop_modifier(d, m), position;
        words += word.length + (words[word.length] == ' ');
    }
    return 0;
}

bool take(Decoder *d, const char *modifier) { return take_one_of(d, modifier); }

int need_one_of(Decoder *d, const char *words) {
    int position = take_one_of(d, words);
    if (!position) reject(&d->lexer, "the instruction needs one of: %s", words);
    return position;
}

Type take_type(Decoder *d) {
    for (u32 m = 0; m < d->modifier_count; m++) {
        Type type = type_named(d->modifiers[m]);
        if (type) return drop_modifier(d, m), type;
    }
    reject(&d->lexer, "the instruction lacks a known type");
}

void need_target(Decoder *d, u32 architecture) {
    if (d->kernel->program->target < architecture)
        reject(&d->lexer, "the instruction needs .target sm_%u or later", architecture);
}

void declare_registers(Decoder *d) {
    Lexer *lexer = &d->lexer;
    Text word = advance(lexer);
    Type type = word.length ? type_named((Text){word.at + 1, word.length - 1}) : NO_TYPE;
    if (!type) reject(lexer, "registers of type `%.*s`", TEXT(word));
    do {
        Symbol symbol = {expect_word(lexer), REGISTER, type, .first = d->registers.count};
        if (accept(lexer, "<")) {
            symbol.range = expect_literal(lexer, U32);
            if (symbol.range >> 20) reject(lexer, "too many registers");
            expect(lexer, ">");
        }
        for (u32 n = 0; n < MAX(symbol.range, 1); n++) PUSH(d->registers, 0);
        PUSH(d->symbols, symbol);
    } while (accept(lexer, ","));
    expect(lexer, ";");
}

// Each variable follows a gap, and has no more alignment than it asks for.
static Symbol place_shared(Decoder *d, const Variable *variable) {
    VEC_EACH (placed, d->shared)
        if (placed->name.at == variable->name.at) return *placed;
    Symbol symbol = {variable->name, SHARED, .is_dynamic = variable->is_extern};
    if (!symbol.is_dynamic) {
        u32 alignment = variable->alignment;
        u32 after_gap = MAX(d->shared_top + SHARED_GAP, FIRST_SHARED_ADDRESS);
        symbol.address = round_up(after_gap, 2 * alignment) + alignment;
        d->shared_top = symbol.address + variable->size;
        d->kernel->shared_bytes = round_up(d->kernel->shared_bytes, alignment) + variable->size;
        if (d->kernel->shared_bytes > 48 << 10)
            reject(&d->lexer, "more than 49152 bytes of static shared memory");
        PUSH(d->kernel->shared, (Span){symbol.address, variable->size});
    }
    PUSH(d->shared, symbol);
    return symbol;
}

// The parameters of calls live with the local variables, in the thread's frame.
Symbol place_variable(Decoder *d, const Variable *variable) {
    if (variable->space == SHARED) return place_shared(d, variable);
    Symbol symbol = {variable->name, variable->space, .address = variable->address};
    if (variable->space == LOCAL || variable->space == PARAM) {
        symbol.in_frame = true;
        symbol.address = round_up(d->frame_top, variable->alignment);
        d->frame_top = symbol.address + variable->size;
        if (d->frame_top > MAX_FRAME) reject(&d->lexer, "more than 512 KB of local memory");
        d->kernel->frame_bytes = MAX(d->kernel->frame_bytes, d->frame_top);
    } else if (!variable->address) {
        reject(&d->lexer, "a global variable inside a function");
    }
    return symbol;
}

bool find_symbol(Decoder *d, Text name, Symbol *found) {
    Text stem = name;
    while (stem.length && stem.at[stem.length - 1] >= '0' && stem.at[stem.length - 1] <= '9')
        stem.length--;
    u64 number = stem.length < name.length ? strtoull(name.at + stem.length, NULL, 10) : UINT64_MAX;
    for (u32 s = d->symbols.count; s-- > d->first_visible;) {
        const Symbol *symbol = &d->symbols.at[s];
        if (symbol->range ? number < symbol->range && same_text(symbol->name, stem)
                          : same_text(symbol->name, name)) {
            *found = *symbol;
            if (symbol->range) found->first += number;
            return true;
        }
    }
    const Variable *variable = find_variable(d->kernel->program, name);
    if (variable) *found = place_variable(d, variable);
    return variable;
}

static Operand new_register(Decoder *d, Type type) {
    u32 *top = &d->kernel->register_bytes, offset = *top;
    bool wide = size_of(type) == 8;
    if (offset >> 28) reject(&d->lexer, "too many registers");
    if (type != PRED) {
        *top += LANE_BYTES << wide;
        return offset << OPERAND_SHIFT | (wide ? WIDE : 0);
    }
    if (d->next_predicate % LANE_BYTES == 0) d->next_predicate = offset, *top += LANE_BYTES;
    d->next_predicate += sizeof(u32);
    return (d->next_predicate - sizeof(u32)) << OPERAND_SHIFT;
}

static void fill_constant(Kernel *kernel, Operand operand, u64 value) {
    void *lanes = kernel->constants.at + (operand >> OPERAND_SHIFT);
    for (int l = 0; l < 32; l++) {
        if (operand & WIDE)
            ((u64 *)lanes)[l] = value;
        else
            ((u32 *)lanes)[l] = value;
    }
}

static Operand new_constant(Decoder *d, u64 value, bool wide) {
    Kernel *kernel = d->kernel;
    Operand operand = kernel->constants.count << OPERAND_SHIFT | IS_CONSTANT | (wide ? WIDE : 0);
    kernel->constants.count += LANE_BYTES << wide;
    if (kernel->constants.count > kernel->constants.capacity) {
        kernel->constants.capacity = kernel->constants.count * 2;
        kernel->constants.at = resized(kernel->constants.at, kernel->constants.capacity);
    }
    fill_constant(kernel, operand, value);
    return operand;
}

Operand constant(Decoder *d, u64 value, bool wide) {
    Constant *cached = &d->constants[((value + wide) * 0x9e3779b97f4a7c15 >> 40) % CONSTANT_CACHE];
    if (!cached->operand || cached->value != value || !(cached->operand & WIDE) == wide)
        *cached = (Constant){value, new_constant(d, value, wide)};
    return cached->operand;
}

static Operand address_constant(Decoder *d, const Symbol *symbol, s64 offset, bool wide) {
    if (!wide && symbol->address >> 32) reject(&d->lexer, "the address needs 64 bits");
    if (!symbol->is_dynamic) return constant(d, symbol->address + offset, wide);
    Operand operand = new_constant(d, offset, wide);
    PUSH(d->dynamic_addresses, operand);
    return operand;
}

void place_dynamic_shared(Decoder *d) {
    Kernel *kernel = d->kernel;
    kernel->dynamic_address = round_up(d->shared_top + SHARED_GAP, FIRST_SHARED_ADDRESS);
    VEC_EACH (operand, d->dynamic_addresses) {
        s32 offset = *(s32 *)(kernel->constants.at + (*operand >> OPERAND_SHIFT));
        fill_constant(kernel, *operand, kernel->dynamic_address + offset);
    }
}

static Operand special_register(Decoder *d, Text name) {
    static const char *const names[SPECIAL_COUNT] = {
        "%tid.x",       "%tid.y",       "%tid.z",       "%ntid.x",      "%ntid.y",
        "%ntid.z",      "%ctaid.x",     "%ctaid.y",     "%ctaid.z",     "%nctaid.x",
        "%nctaid.y",    "%nctaid.z",    "%laneid",      "%warpid",      "%lanemask_eq",
        "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge", "%dynamic_smem_size",
    };
    if (text_is(name, "WARP_SZ")) return constant(d, 32, false);
    for (Special s = 0; s < SPECIAL_COUNT; s++) {
        if (!text_is(name, names[s])) continue;
        if (!d->kernel->specials[s]) d->kernel->specials[s] = new_register(d, U32);
        return d->kernel->specials[s];
    }
    reject(&d->lexer, "the name `%.*s`", TEXT(name));
}

static Operand register_of(Decoder *d, const Symbol *symbol, Type type) {
    if ((symbol->type == PRED) != (type == PRED) || size_of(symbol->type) < size_of(type))
        reject(&d->lexer, "a register `%.*s` has the wrong type", TEXT(symbol->name));
    Operand *operand = &d->registers.at[symbol->first];
    if (!*operand) *operand = new_register(d, symbol->type);
    return *operand;
}

static s64 optional_offset(Lexer *lexer) {
    return accept(lexer, "+") || text_is(lexer->token, "-") ? expect_literal(lexer, S64) : 0;
}

static Operand parse_source(Decoder *d, Type type) {
    Lexer *lexer = &d->lexer;
    bool wide = size_of(type) == 8;
    if (type == PRED && accept(lexer, "!")) return parse_source(d, type) ^ NEGATED;
    if (lexer->kind != TOKEN_WORD) {
        u64 value = expect_literal(lexer, type);
        return type != PRED ? constant(d, value, wide) : value ? ALWAYS : ALWAYS | NEGATED;
    }
    Text name = advance(lexer);
    Symbol symbol;
    bool found = find_symbol(d, name, &symbol);
    if (found && symbol.space == REGISTER) return register_of(d, &symbol, type);
    if (type == PRED) reject(lexer, "`%.*s` is not a predicate", TEXT(name));
    if (found) return address_constant(d, &symbol, optional_offset(lexer), wide);
    return special_register(d, name);
}

static Operand parse_destination(Decoder *d, Type type) {
    Text name = expect_word(&d->lexer);
    Symbol symbol;
    if (text_is(name, "_")) return SINK | (size_of(type) == 8 ? WIDE : 0);
    if (!find_symbol(d, name, &symbol) || symbol.space != REGISTER)
        reject(&d->lexer, "`%.*s` is not a register", TEXT(name));
    return register_of(d, &symbol, type);
}

void add_operand(Decoder *d, Operand operand) {
    if (d->operand_count == MAX_OPERANDS) reject(&d->lexer, "too many operands");
    d->instruction.op[d->operand_count++] = operand;
    accept(&d->lexer, ",");
}

static Operand exactly(Decoder *d, Operand operand, Type type) {
    if (!(operand & WIDE) == (size_of(type) == 8))
        reject(&d->lexer, "an operand has the wrong width");
    return operand;
}

void destination(Decoder *d, Type type) {
    add_operand(d, exactly(d, parse_destination(d, type), type));
}
void source(Decoder *d, Type type) { add_operand(d, exactly(d, parse_source(d, type), type)); }
void loose_destination(Decoder *d, Type type) { add_operand(d, parse_destination(d, type)); }
void loose_source(Decoder *d, Type type) { add_operand(d, parse_source(d, type)); }

void sources(Decoder *d, Type type, u32 count) {
    while (count--) source(d, type);
}

void optional_predicate(Decoder *d) {
    add_operand(d, accept(&d->lexer, "|") ? parse_destination(d, PRED) : SINK);
}

u32 operand_list(Decoder *d, Type type, void (*each)(Decoder *, Type)) {
    if (!accept(&d->lexer, "{")) return each(d, type), 1;
    u32 count = 0;
    for (; !accept(&d->lexer, "}"); count++) each(d, type);
    accept(&d->lexer, ",");
    return count;
}

s64 address_operand(Decoder *d, bool *in_frame) {
    Lexer *lexer = &d->lexer;
    Symbol symbol = {0};
    expect(lexer, "[");
    if (lexer->kind != TOKEN_WORD) {
        symbol.address = expect_literal(lexer, U64);
    } else {
        Text name = advance(lexer);
        if (!find_symbol(d, name, &symbol)) reject(lexer, "the name `%.*s`", TEXT(name));
    }
    s64 offset = optional_offset(lexer);
    expect(lexer, "]");
    if (in_frame) *in_frame = symbol.in_frame;
    add_operand(d, symbol.space == REGISTER ? register_of(d, &symbol, B32)
                                            : address_constant(d, &symbol, 0, true));
    return offset;
}
