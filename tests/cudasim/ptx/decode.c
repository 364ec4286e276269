// The statements of a kernel: scopes, labels, branches and calls. Calls are inlined, so that a
// warp reconverges by running the lanes with the lowest program counter first.
#include "machine/warp.h"
#include "ptx/decoder.h"

enum { MAX_CALL_DEPTH = 32, MAX_ARGUMENTS = 64, MAX_PARAMETER_BYTES = 32764 };

static const Text RETURN_LABEL = {"(return)", 8};

static void decode_scope(Decoder *d);

static void emit(Decoder *d) { PUSH(d->kernel->code, d->instruction); }

static void emit_jump(Decoder *d, Text label) {
    PUSH(d->jumps, (Label){label, d->kernel->code.count, d->instruction.line});
    d->instruction.run = run_branch;
    emit(d);
}

// Settles the jumps from `first_jump` on that go to the labels from `first_label` on.
static void resolve_jumps(Decoder *d, u32 first_label, u32 first_jump) {
    if (d->labels.count == first_label) return;
    u32 kept = first_jump;
    for (u32 j = first_jump; j < d->jumps.count; j++) {
        Label jump = d->jumps.at[j];
        u32 l = first_label;
        while (l < d->labels.count && !same_text(d->labels.at[l].name, jump.name)) l++;
        if (l < d->labels.count)
            d->kernel->code.at[jump.pc].target = d->labels.at[l].pc;
        else
            d->jumps.at[kept++] = jump;
    }
    d->jumps.count = kept;
    d->labels.count = first_label;
}

static void decode_body(Decoder *d) {
    u32 first_label = d->labels.count, first_jump = d->jumps.count;
    decode_scope(d);
    PUSH(d->labels, (Label){RETURN_LABEL, d->kernel->code.count, 0});
    resolve_jumps(d, first_label, first_jump);
    if (d->jumps.count == first_jump) return;
    d->lexer.line = d->jumps.at[first_jump].line;
    reject(&d->lexer, "there is no label `%.*s`", TEXT(d->jumps.at[first_jump].name));
}

typedef struct {
    Symbol at[MAX_ARGUMENTS];
    u32 count, bound;
} Arguments;

static void parse_arguments(Decoder *d, Arguments *arguments) {
    if (!accept(&d->lexer, "(")) return;
    while (!accept(&d->lexer, ")")) {
        if (arguments->count == MAX_ARGUMENTS) reject(&d->lexer, "too many arguments");
        Symbol *symbol = &arguments->at[arguments->count++];
        if (!find_symbol(d, expect_word(&d->lexer), symbol) || !symbol->in_frame)
            reject(&d->lexer, "an argument that is not a .param variable");
        accept(&d->lexer, ",");
    }
    accept(&d->lexer, ",");
}

// The callee's parameters become other names for the caller's variables.
static void bind_arguments(Decoder *d, Arguments *arguments) {
    if (!accept(&d->lexer, "(")) return;
    while (!accept(&d->lexer, ")")) {
        if (arguments->bound == arguments->count) reject(&d->lexer, "a call lacks an argument");
        Symbol symbol = arguments->at[arguments->bound++];
        symbol.name = parse_variable(&d->lexer).name;
        PUSH(d->symbols, symbol);
        accept(&d->lexer, ",");
    }
}

static void inline_call(Decoder *d, const Routine *callee, Arguments *arguments) {
    if (++d->depth > MAX_CALL_DEPTH) reject(&d->lexer, "recursion");
    Lexer caller = d->lexer;
    u32 first_visible = d->first_visible;
    d->first_visible = d->symbols.count;
    d->lexer = callee->header;
    d->lexer.escape = caller.escape;
    bind_arguments(d, arguments);
    expect_word(&d->lexer);
    bind_arguments(d, arguments);
    accept(&d->lexer, ".noreturn");
    decode_body(d);
    d->symbols.count = d->first_visible;
    d->first_visible = first_visible;
    d->lexer = caller;
    d->depth--;
}

static void decode_call(Decoder *d) {
    take(d, "uni");
    if (d->modifier_count) unsupported(d);
    Arguments arguments = {.count = 0};
    parse_arguments(d, &arguments);
    Text name = expect_word(&d->lexer);
    accept(&d->lexer, ",");
    parse_arguments(d, &arguments);
    if (text_is(name, "__assertfail")) {
        d->instruction.run = run_assert_failure;
        emit(d);
        return;
    }
    const Routine *callee = find_routine(d->kernel->program, name);
    if (!callee || callee->is_entry) reject(&d->lexer, "a call of `%.*s`", TEXT(name));
    u32 skip = d->kernel->code.count;
    d->instruction.run = run_branch;
    d->instruction.guard ^= NEGATED;
    emit(d);
    inline_call(d, callee, &arguments);
    d->kernel->code.at[skip].target = d->kernel->code.count;
}

// brx.idx is followed by one branch for each entry of its table, and picks among those.
static void decode_indexed_branch(Decoder *d) {
    need_one_of(d, "idx");
    source(d, U32);
    Text name = expect_word(&d->lexer);
    u32 t = d->tables.count;
    while (t && !same_text(d->tables.at[t - 1].name, name)) t--;
    if (!t) reject(&d->lexer, "there is no table `%.*s`", TEXT(name));
    u32 pc = d->kernel->code.count;
    d->instruction.run = run_indexed_branch;
    emit(d);
    Lexer labels = d->tables.at[t - 1].labels;
    d->instruction.guard = ALWAYS | NEGATED;
    do emit_jump(d, expect_word(&labels));
    while (accept(&labels, ","));
    d->kernel->code.at[pc].target = d->kernel->code.count - pc - 1;
}

static bool decode_control(Decoder *d, Text name) {
    if (text_is(name, "bra")) {
        emit_jump(d, expect_word(&d->lexer));
    } else if (text_is(name, "ret") && d->depth) {
        emit_jump(d, RETURN_LABEL);
    } else if (text_is(name, "ret") || text_is(name, "exit") || text_is(name, "trap")) {
        d->instruction.run = text_is(name, "trap") ? run_trap : run_exit;
        emit(d);
    } else if (text_is(name, "brx")) {
        decode_indexed_branch(d);
    } else if (text_is(name, "call")) {
        decode_call(d);
    } else {
        return false;
    }
    return true;
}

static const Opcode *find_opcode(const Decoder *d, Text name) {
    bool on_floats = d->modifier_count && is_float(type_named(d->modifiers[d->modifier_count - 1]));
    const Opcode *tables[] = {move_opcodes, on_floats ? float_opcodes : integer_opcodes,
                              memory_opcodes, convert_opcodes, collective_opcodes};
    for (u32 t = 0; t < COUNT(tables); t++)
        for (const Opcode *opcode = tables[t]; opcode->name; opcode++)
            if (text_is(name, opcode->name)) return opcode;
    return NULL;
}

// Gives what comes before the first dot.
static Text split_modifiers(Decoder *d, Text word) {
    d->modifier_count = 0;
    const char *end = word.at + word.length, *dot = memchr(word.at, '.', word.length);
    Text name = {word.at, (dot ? dot : end) - word.at};
    while (dot) {
        const char *start = dot + 1;
        dot = memchr(start, '.', end - start);
        if (d->modifier_count == MAX_MODIFIERS) reject(&d->lexer, "too many modifiers");
        d->modifiers[d->modifier_count++] = (Text){start, (dot ? dot : end) - start};
    }
    return name;
}

static void decode_instruction(Decoder *d, Text word) {
    Text name = split_modifiers(d, word);
    if (decode_control(d, name)) {
        take(d, "uni");
    } else {
        const Opcode *opcode = find_opcode(d, name);
        if (!opcode) reject(&d->lexer, "the instruction `%.*s`", TEXT(word));
        opcode->decode(d, &d->instruction, opcode);
        if (!d->instruction.run) unsupported(d);
        emit(d);
    }
    if (d->modifier_count) reject(&d->lexer, "the modifier `.%.*s`", TEXT(d->modifiers[0]));
    expect(&d->lexer, ";");
}

static void decode_label_or_instruction(Decoder *d) {
    Lexer *lexer = &d->lexer;
    d->instruction = (Instruction){.line = lexer->line, .guard = ALWAYS};
    d->operand_count = 0;
    if (accept(lexer, "@")) {
        source(d, PRED);
        d->instruction.guard = d->instruction.op[--d->operand_count];
    }
    Text word = expect_word(lexer);
    if (!accept(lexer, ":")) {
        decode_instruction(d, word);
    } else if (accept(lexer, ".branchtargets")) {
        PUSH(d->tables, (BranchTable){word, *lexer});
        skip_past(lexer, ";");
    } else {
        PUSH(d->labels, (Label){word, d->kernel->code.count, lexer->line});
    }
}

static void decode_statement(Decoder *d) {
    Lexer *lexer = &d->lexer;
    if (text_is(lexer->token, "{")) {
        decode_scope(d);
    } else if (lexer->kind != TOKEN_DIRECTIVE) {
        if (!accept(lexer, ";")) decode_label_or_instruction(d);
    } else if (text_is(lexer->token, ".loc")) {
        skip_line(lexer);
    } else if (accept(lexer, ".reg")) {
        declare_registers(d);
    } else if (accept(lexer, ".pragma")) {
        skip_past(lexer, ";");
    } else {
        Variable variable = parse_variable(lexer);
        Symbol symbol = place_variable(d, &variable);
        PUSH(d->symbols, symbol);
        expect(lexer, ";");
    }
}

static void decode_scope(Decoder *d) {
    u32 symbols = d->symbols.count, labels = d->labels.count, jumps = d->jumps.count;
    u32 frame_top = d->frame_top;
    expect(&d->lexer, "{");
    while (!accept(&d->lexer, "}")) decode_statement(d);
    resolve_jumps(d, labels, jumps);
    d->symbols.count = symbols;
    d->frame_top = frame_top;
}

static void decode_parameters(Decoder *d) {
    Kernel *kernel = d->kernel;
    if (!accept(&d->lexer, "(")) return;
    while (!accept(&d->lexer, ")")) {
        Variable variable = parse_variable(&d->lexer);
        u32 offset = round_up(kernel->parameter_bytes, variable.alignment);
        kernel->parameter_bytes = offset + variable.size;
        if (kernel->parameter_bytes > MAX_PARAMETER_BYTES)
            reject(&d->lexer, "more than %d bytes of parameters", MAX_PARAMETER_BYTES);
        PUSH(kernel->parameters, (Span){offset, variable.size});
        PUSH(d->symbols, (Symbol){variable.name, PARAM, .address = offset});
        accept(&d->lexer, ",");
    }
}

static void parse_extents(Lexer *lexer, u32 extents[3]) {
    for (int axis = 0; axis < 3; axis++)
        extents[axis] = !axis || accept(lexer, ",") ? expect_literal(lexer, U32) : 1;
}

static void decode_tuning(Decoder *d) {
    Lexer *lexer = &d->lexer;
    while (lexer->kind == TOKEN_DIRECTIVE) {
        u32 extents[3];
        if (accept(lexer, ".maxntid")) {
            parse_extents(lexer, extents);
            d->kernel->max_threads = extents[0] * extents[1] * extents[2];
        } else if (accept(lexer, ".reqntid")) {
            parse_extents(lexer, d->kernel->required_block);
        } else if (accept(lexer, ".minnctapersm") || accept(lexer, ".maxnreg")) {
            expect_literal(lexer, U32);
        } else if (accept(lexer, ".pragma")) {
            skip_past(lexer, ";");
        } else {
            reject(lexer, "the directive `%.*s`", TEXT(lexer->token));
        }
    }
}

static bool try_decoding(Decoder *d) {
    jmp_buf escape;
    if (setjmp(escape)) return false;
    d->lexer.escape = &escape;
    expect_word(&d->lexer);
    decode_parameters(d);
    decode_tuning(d);
    decode_body(d);
    d->instruction = (Instruction){.run = run_exit, .guard = ALWAYS, .line = d->lexer.line};
    emit(d);
    place_dynamic_shared(d);
    return true;
}

Kernel *decode_kernel(const Program *program, const Routine *entry) {
    Kernel *kernel = zeroed(sizeof *kernel);
    *kernel = (Kernel){.program = program, .name = entry->name, .register_bytes = FIRST_REGISTER};
    Decoder d = {.lexer = entry->header, .kernel = kernel};
    bool decoded = try_decoding(&d);
    void *arrays[] = {d.symbols.at, d.registers.at, d.shared.at, d.dynamic_addresses.at,
                      d.labels.at,  d.jumps.at,     d.tables.at};
    for (u32 a = 0; a < COUNT(arrays); a++) free(arrays[a]);
    if (decoded) return kernel;
    free_kernel(kernel);
    return NULL;
}

void free_kernel(Kernel *kernel) {
    if (!kernel) return;
    free(kernel->code.at);
    free(kernel->constants.at);
    free(kernel->parameters.at);
    free(kernel->shared.at);
    free(kernel);
}
