// A PTX module as it is loaded, and a kernel as it is decoded.
#pragma once

#include "ptx/lexer.h"

typedef enum { GENERIC, GLOBAL, SHARED, LOCAL, PARAM, CONSTANT, REGISTER } Space;

typedef struct {
    Text name;
    Space space;
    Type type;
    u32 alignment;
    u64 size;
    bool is_extern, has_values;
    Lexer values; // At the initialiser.
    u64 address;  // Of a module's .global or .const variable, set by the driver.
} Variable;

typedef struct {
    Text name;
    bool is_entry;
    Lexer header; // After `.entry` or `.func`.
} Routine;

typedef struct {
    char *source;
    u32 version, target; // 9.0 is 90, as is sm_90.
    VEC(Variable) variables;
    VEC(Routine) routines;
} Program;

// Reads the top level and passes over the bodies. It owns `source`, even when it fails.
bool parse_program(Program *program, char *source);
bool initial_values(const Program *program, const Variable *variable, u8 *data);
const Variable *find_variable(const Program *program, Text name);
const Routine *find_routine(const Program *program, Text name);
void free_program(Program *program);

bool at_variable(const Lexer *lexer);
Variable parse_variable(Lexer *lexer);

// An operand is a place in the warp's registers or in the kernel's constants, above three flags.
// Either holds a value for each of 32 lanes: 8 bytes if WIDE and otherwise 4, of which a narrower
// type uses the low bits. A predicate is one word, with a bit for each lane.
typedef u32 Operand;
enum { IS_CONSTANT = 1, WIDE = 2, NEGATED = 4, OPERAND_SHIFT = 3 };
enum {
    ALWAYS = 0 << OPERAND_SHIFT,
    CARRY = 4 << OPERAND_SHIFT,
    SINK = 256 << OPERAND_SHIFT,
    FIRST_REGISTER = 512,
};

typedef struct Warp Warp;
typedef struct Instruction Instruction;
typedef void Handler(Warp *w, const Instruction *i, u32 mask);
typedef u64 Scalar(const Instruction *i, u64 a, u64 b, u64 c, u64 d);

enum { MAX_OPERANDS = 14 };

struct Instruction {
    Handler *run;
    Operand guard;
    u8 type, from;  // The result's Type and the sources'.
    u8 mode, count; // These, and `flags`, mean what the handler says.
    u8 space, rounding;
    u16 flags;
    Operand op[MAX_OPERANDS];
    u32 line;
    union {
        s64 offset;
        u32 target;
        Handler *inner;
        Scalar *scalar;
    };
};

typedef enum {
    TID_X,
    TID_Y,
    TID_Z,
    NTID_X,
    NTID_Y,
    NTID_Z,
    CTAID_X,
    CTAID_Y,
    CTAID_Z,
    NCTAID_X,
    NCTAID_Y,
    NCTAID_Z,
    LANEID,
    WARPID,
    LANEMASK_EQ,
    LANEMASK_LT,
    LANEMASK_LE,
    LANEMASK_GT,
    LANEMASK_GE,
    DYNAMIC_SMEM_SIZE,
    SPECIAL_COUNT
} Special;

typedef struct {
    u32 offset, size;
} Span;

typedef struct {
    const Program *program;
    Text name;
    VEC(Instruction) code;
    VEC(u8) constants;
    Operand specials[SPECIAL_COUNT]; // 0 for those that it does not read.
    u32 register_bytes, frame_bytes;
    VEC(Span) parameters;
    u32 parameter_bytes;
    VEC(Span) shared; // Static variables, with gaps between them.
    u32 shared_bytes, dynamic_address;
    u32 max_threads, required_block[3];
    bool has_compare_and_swap;
} Kernel;

// Decodes an entry, with all its calls inlined. Gives NULL after a report.
Kernel *decode_kernel(const Program *program, const Routine *entry);
void free_kernel(Kernel *kernel);
