// What an opcode's decoder works with. It takes the modifiers and operands that it understands;
// any that are left over make the instruction unsupported.
#pragma once

#include "ptx/program.h"

typedef struct {
    Text name;
    Space space;
    Type type;
    u32 range;   // The 9 of `%r<9>`, or 0.
    u32 first;   // A register's index in Decoder.registers.
    u64 address; // A variable's.
    bool in_frame, is_dynamic;
} Symbol;

typedef struct {
    Text name;
    u32 pc, line;
} Label;

typedef struct {
    Text name;
    Lexer labels;
} BranchTable;

typedef struct {
    u64 value;
    Operand operand;
} Constant;

enum { MAX_MODIFIERS = 12, CONSTANT_CACHE = 512 };

typedef struct {
    Lexer lexer;
    Kernel *kernel;

    Instruction instruction;
    u32 operand_count;
    Text modifiers[MAX_MODIFIERS];
    u32 modifier_count;

    VEC(Symbol) symbols;
    u32 first_visible; // An inlined function does not see its caller's names.
    u32 depth;
    VEC(Operand) registers; // Each gets its place when it is first used.
    u32 next_predicate, frame_top, shared_top;
    VEC(Symbol) shared;
    VEC(Operand) dynamic_addresses; // Constants that wait for the end of static shared memory.
    Constant constants[CONSTANT_CACHE];
    VEC(Label) labels;
    VEC(Label) jumps; // Those whose label has not been seen.
    VEC(BranchTable) tables;
} Decoder;

typedef struct Opcode Opcode;
struct Opcode {
    const char *name;
    void (*decode)(Decoder *d, Instruction *i, const Opcode *opcode);
    const void *data;
    Scalar *scalar;
    int number;
};

// Each ends with an empty entry.
extern const Opcode integer_opcodes[], float_opcodes[], move_opcodes[], convert_opcodes[],
    memory_opcodes[], collective_opcodes[];

// Modifiers.
bool take(Decoder *d, const char *modifier);
int take_one_of(Decoder *d, const char *words); // Its position from 1, or 0. Spaces separate them.
int need_one_of(Decoder *d, const char *words);
Type take_type(Decoder *d);
void need_target(Decoder *d, u32 architecture);
_Noreturn void unsupported(Decoder *d);

// Operands. Each is added to the instruction, and a comma after it is passed.
void add_operand(Decoder *d, Operand operand);
void destination(Decoder *d, Type type);
void source(Decoder *d, Type type);
void sources(Decoder *d, Type type, u32 count);
void optional_predicate(Decoder *d); // The `|p` after a destination.
// The operands of ld, st and cvt may be wider than their type.
void loose_destination(Decoder *d, Type type);
void loose_source(Decoder *d, Type type);
// `{a, b}` or a single operand. Gives the count.
u32 operand_list(Decoder *d, Type type, void (*each)(Decoder *, Type));
s64 address_operand(Decoder *d, bool *in_frame); // Adds the base, and gives the offset.
Operand constant(Decoder *d, u64 value, bool wide);

// Names.
void declare_registers(Decoder *d);
Symbol place_variable(Decoder *d, const Variable *variable);
bool find_symbol(Decoder *d, Text name, Symbol *found);
void place_dynamic_shared(Decoder *d);
