// The top level of a PTX module.
#include "ptx/program.h"

static const char *const spaces[] = {
    [GLOBAL] = ".global", [SHARED] = ".shared",  [LOCAL] = ".local",
    [PARAM] = ".param",   [CONSTANT] = ".const",
};

static Space space_at(const Lexer *lexer) {
    for (Space space = GLOBAL; space <= CONSTANT; space++)
        if (text_is(lexer->token, spaces[space])) return space;
    return GENERIC;
}

bool at_variable(const Lexer *lexer) { return space_at(lexer) != GENERIC; }

static void parse_attributes(Lexer *lexer, Variable *variable) {
    bool of_pointee = false;
    while (lexer->kind == TOKEN_DIRECTIVE) {
        Text word = advance(lexer);
        Type type = type_named((Text){word.at + 1, word.length - 1});
        if (type) {
            variable->type = type;
        } else if (text_is(word, ".align")) {
            u32 alignment = expect_literal(lexer, U32);
            if (!of_pointee) variable->alignment = alignment;
        } else if (text_is(word, ".ptr")) {
            of_pointee = true;
            if (at_variable(lexer)) advance(lexer);
        } else {
            reject(lexer, "the attribute `%.*s`", TEXT(word));
        }
    }
}

Variable parse_variable(Lexer *lexer) {
    Variable variable = {.space = space_at(lexer)};
    if (!variable.space) reject(lexer, "expected a variable at `%.*s`", TEXT(lexer->token));
    advance(lexer);
    parse_attributes(lexer, &variable);
    variable.size = size_of(variable.type);
    if (!variable.size) reject(lexer, "a variable needs a type with a size");
    variable.alignment = MAX(variable.alignment, variable.size);
    variable.name = expect_word(lexer);
    while (accept(lexer, "[")) {
        variable.size *= lexer->kind == TOKEN_NUMBER ? (u32)expect_literal(lexer, U32) : 0;
        if (variable.size >> 30) reject(lexer, "the variable is too large");
        expect(lexer, "]");
    }
    return variable;
}

static void parse_global(Program *program, Lexer *lexer, bool is_extern) {
    Variable variable = parse_variable(lexer);
    variable.is_extern = is_extern;
    variable.has_values = accept(lexer, "=");
    variable.values = *lexer;
    if (variable.space == LOCAL || variable.space == PARAM ||
        (is_extern && variable.space != SHARED))
        reject(lexer, "this kind of variable at the top level");
    if (text_is(lexer->token, "{")) skip_braces(lexer);
    skip_past(lexer, ";");
    PUSH(program->variables, variable);
}

static void parse_routine(Program *program, Lexer *lexer, bool is_entry) {
    Routine routine = {.is_entry = is_entry, .header = *lexer};
    if (accept(lexer, "(")) skip_past(lexer, ")");
    routine.name = expect_word(lexer);
    while (lexer->kind != TOKEN_END && !text_is(lexer->token, "{")) {
        if (accept(lexer, ";")) return;
        if (accept(lexer, ".pragma"))
            skip_past(lexer, ";");
        else
            advance(lexer);
    }
    skip_braces(lexer);
    PUSH(program->routines, routine);
}

static void parse_header(Program *program, Lexer *lexer) {
    char *end;
    expect(lexer, ".version");
    program->version = strtoul(advance(lexer).at, &end, 10) * 10;
    if (*end == '.') program->version += strtoul(end + 1, NULL, 10);
    expect(lexer, ".target");
    Text target = expect_word(lexer);
    if (strncmp(target.at, "sm_", 3)) reject(lexer, "the target `%.*s`", TEXT(target));
    program->target = strtoul(target.at + 3, NULL, 10);
    while (accept(lexer, ",")) expect_word(lexer);
    expect(lexer, ".address_size");
    expect(lexer, "64");
}

static void parse_item(Program *program, Lexer *lexer) {
    bool is_extern = accept(lexer, ".extern");
    if (!accept(lexer, ".visible")) accept(lexer, ".weak");
    if (text_is(lexer->token, ".file")) {
        skip_line(lexer);
    } else if (accept(lexer, ".section")) {
        advance(lexer);
        skip_braces(lexer);
    } else if (accept(lexer, ".pragma")) {
        skip_past(lexer, ";");
    } else if (accept(lexer, ".entry")) {
        parse_routine(program, lexer, true);
    } else if (accept(lexer, ".func")) {
        parse_routine(program, lexer, false);
    } else {
        parse_global(program, lexer, is_extern);
    }
}

bool parse_program(Program *program, char *source) {
    *program = (Program){.source = source};
    jmp_buf escape;
    if (setjmp(escape)) return false;
    Lexer lexer = start_lexer(source, &escape);
    parse_header(program, &lexer);
    while (lexer.kind != TOKEN_END) parse_item(program, &lexer);
    return true;
}

static u64 parse_value(const Program *program, Lexer *lexer, Type type) {
    if (lexer->kind != TOKEN_WORD) return expect_literal(lexer, type);
    bool wrapped = accept(lexer, "generic") && accept(lexer, "(");
    const Variable *variable = find_variable(program, expect_word(lexer));
    if (!variable || !variable->address) reject(lexer, "the address of anything but a global");
    if (wrapped) expect(lexer, ")");
    return variable->address + (accept(lexer, "+") ? expect_literal(lexer, S64) : 0);
}

bool initial_values(const Program *program, const Variable *variable, u8 *data) {
    if (!variable->has_values) return true;
    jmp_buf escape;
    if (setjmp(escape)) return false;
    Lexer lexer = variable->values;
    lexer.escape = &escape;
    bool is_list = accept(&lexer, "{");
    u64 filled = 0, size = size_of(variable->type);
    do {
        u64 value = parse_value(program, &lexer, variable->type);
        if (filled + size > variable->size) reject(&lexer, "too many initial values");
        memcpy(data + filled, &value, size);
        filled += size;
    } while (accept(&lexer, ","));
    expect(&lexer, is_list ? "}" : ";");
    return true;
}

const Variable *find_variable(const Program *program, Text name) {
    VEC_EACH (variable, program->variables)
        if (same_text(variable->name, name)) return variable;
    return NULL;
}

const Routine *find_routine(const Program *program, Text name) {
    VEC_EACH (routine, program->routines)
        if (same_text(routine->name, name)) return routine;
    return NULL;
}

void free_program(Program *program) {
    free(program->source);
    free(program->variables.at);
    free(program->routines.at);
}
