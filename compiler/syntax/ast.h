// The syntax tree of one source file; grammar/td.ebnf is its grammar.
//
// Types, patterns and places are expressions of restricted forms, because only name resolution can
// tell a size from a type in `Pair[A, B]`. The parser has already checked each restriction:
//   pattern  NAME, WILDCARD, or a TUPLE of patterns
//   place    NAME, WILDCARD, a FIELD or INDEX of a place, or a TUPLE of places
//   type     NAME, NONE, `module.Name` (FIELD), an INDEX of a name, a TUPLE of types, or ON.
//            An item in a type's brackets is a type, a size (any expression), WILDCARD or AXES.
// Parentheses that only group leave no node. A tree is at most MAX_NESTING deep, so it is safe to
// walk by recursion.
#ifndef TD_SYNTAX_AST_H
#define TD_SYNTAX_AST_H

#include "base/diag.h"
#include "base/vec.h"

enum { MAX_NESTING = 500, MAX_TOKENS = 2000000 };

typedef struct Expr Expr;
typedef struct Stmt Stmt;
typedef VEC(Expr *) ExprList;
typedef VEC(Stmt *) StmtList;

// An absent name has a NULL `text`. Compare names with strcmp.
typedef struct {
    const char *text;
    Span at;
} Name;
typedef VEC(Name) NameList;

// Loosest first.
typedef enum {
    BINDS_OR = 1,
    BINDS_AND,
    BINDS_NOT,
    BINDS_COMPARISON,
    BINDS_BIT_OR,
    BINDS_BIT_XOR,
    BINDS_BIT_AND,
    BINDS_SHIFT,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_PREFIX,
    BINDS_POWER,
} Precedence;

#define OPERATORS(X) /* tag, spelling, precedence */                                               \
    X(OR, "or", BINDS_OR)                                                                          \
    X(AND, "and", BINDS_AND)                                                                       \
    X(NOT, "not", BINDS_NOT)                                                                       \
    X(EQ, "==", BINDS_COMPARISON)                                                                  \
    X(NE, "!=", BINDS_COMPARISON)                                                                  \
    X(LT, "<", BINDS_COMPARISON)                                                                   \
    X(LE, "<=", BINDS_COMPARISON)                                                                  \
    X(GT, ">", BINDS_COMPARISON)                                                                   \
    X(GE, ">=", BINDS_COMPARISON)                                                                  \
    X(BIT_OR, "|", BINDS_BIT_OR)                                                                   \
    X(BIT_XOR, "^", BINDS_BIT_XOR)                                                                 \
    X(BIT_AND, "&", BINDS_BIT_AND)                                                                 \
    X(SHL, "<<", BINDS_SHIFT)                                                                      \
    X(SHR, ">>", BINDS_SHIFT)                                                                      \
    X(ADD, "+", BINDS_SUM)                                                                         \
    X(SUB, "-", BINDS_SUM)                                                                         \
    X(MUL, "*", BINDS_PRODUCT)                                                                     \
    X(DIV, "/", BINDS_PRODUCT)                                                                     \
    X(FLOORDIV, "//", BINDS_PRODUCT)                                                               \
    X(MOD, "%", BINDS_PRODUCT)                                                                     \
    X(MATMUL, "@", BINDS_PRODUCT)                                                                  \
    X(NEG, "-", BINDS_PREFIX)                                                                      \
    X(INVERT, "~", BINDS_PREFIX)                                                                   \
    X(POW, "**", BINDS_POWER)

#define OPERATOR_AS_ENUM(tag, spelling, precedence) OPERATOR_##tag,
typedef enum { OPERATORS(OPERATOR_AS_ENUM) } Operator;

const char *operator_spelling(Operator op);
Precedence operator_precedence(Operator op);

// An argument of a call. Those with a name come last, and no name comes twice.
typedef struct {
    Name name;
    Expr *value;
} Argument;

// An index of index notation: `i`, or `i < extent`. Its name may be "_"; no other comes twice.
typedef struct {
    Name name;
    Expr *extent; // NULL if it is not written.
} IndexDecl;
typedef VEC(IndexDecl) IndexDeclList;

// Each kind lists the fields that it uses. A `?` marks one that may be NULL.
typedef enum {
    EXPR_INT,        // integer: the whole unsigned range; `-1` is a negation
    EXPR_FLOAT,      // real: finite
    EXPR_BOOL,       // truth
    EXPR_STRING,     // string: with its escapes decoded; valid UTF-8 without NUL
    EXPR_NONE,       // `none`
    EXPR_NAME,       // name; `cpu` and `cuda` are plain names
    EXPR_CUDA,       // integer: `cuda:1`
    EXPR_UNARY,      // op, op_at, base
    EXPR_BINARY,     // op, op_at, left, right; `and` and `or` too
    EXPR_FIELD,      // base, name: `x.f`; so `x.f(a)` is a CALL of a FIELD
    EXPR_CALL,       // base, arguments
    EXPR_INDEX,      // base, items: expressions, SLICEs and at most one ELLIPSIS
    EXPR_SLICE,      // start?, stop?, step?
    EXPR_ELLIPSIS,   // `...`
    EXPR_TUPLE,      // items: at least one
    EXPR_LIST,       // items
    EXPR_LIST_FOR,   // `[body for pattern in sequence]`
    EXPR_TENSOR_FOR, // `(body for indices)`
    EXPR_LAMBDA,     // `|items| body`, whose items are patterns
    EXPR_BLOCK,      // statements
    EXPR_IF,         // condition, body (a BLOCK), otherwise? (a BLOCK or an IF)
    EXPR_WILDCARD,   // `_`: only in patterns, places and types
    EXPR_AXES,       // name: `..B`, only in a type's brackets
    EXPR_ON,         // `base on device`, a type; the device is a NAME or a CUDA
} ExprKind;

struct Expr {
    ExprKind kind;
    Span at;
    int height;         // 1 for a leaf.
    bool parenthesised; // `at` then includes the parentheses.
    union {
        uint64_t integer;
        double real;
        bool truth;
        const char *string;
        StmtList statements;
        struct {
            Expr *start, *stop, *step;
        };
        struct {
            Expr *base, *body;
            union {
                Name name;
                VEC(Argument) arguments;
                ExprList items;
                IndexDeclList indices;
                Expr *device;
                struct {
                    Operator op;
                    Span op_at;
                    Expr *left, *right;
                };
                struct {
                    Expr *pattern, *sequence;
                };
                struct {
                    Expr *condition, *otherwise;
                };
            };
        };
    };
};

typedef enum {
    // `let` or, if is_var, `var`: target (a pattern), type?, value. `let y[i, j] = e` arrives as
    // `let y = (e for i, j)`, with is_indexed set.
    STMT_LET,
    STMT_ASSIGN,   // target (a place), value, op_at; if is_compound, `op` as in `x += 1`
    STMT_FOR,      // `for target in value body`, whose target is a pattern
    STMT_WHILE,    // `while value body`
    STMT_BREAK,    // The parser has checked that this and the next are in a loop's body, and not in
    STMT_CONTINUE, // a lambda or comprehension inside it.
    STMT_RETURN,   // value?
    STMT_EXPR,     // value
} StmtKind;

struct Stmt {
    StmtKind kind;
    Span at;
    Expr *target, *type, *value, *body;
    bool is_var, is_indexed, is_compound;
    Operator op;
    Span op_at;
};

// A function's parameter or a struct's field. No name comes twice in one item.
typedef struct {
    Name name;
    Span at;
    Expr *type;          // NULL for a parameter that has none.
    Expr *default_value; // NULL if there is none.
    bool is_inout, is_buffer;
} Member;

typedef enum {
    ITEM_IMPORT, // module, is_path, and the `name` that it is bound to
    ITEM_FROM,   // module, is_path, names
    ITEM_CONST,  // name, body
    ITEM_STRUCT, // name, names (its parameters), members
    ITEM_FN,     // name, is_exported, members, result?, body (a BLOCK)
    ITEM_TEST,   // name (the string), body (a BLOCK)
} ItemKind;

typedef struct Item {
    ItemKind kind;
    Span at;
    Name name, module;
    bool is_path; // `module` was written as a string.
    bool is_exported;
    NameList names;
    VEC(Member) members;
    Expr *result, *body;
} Item;

typedef struct {
    const Source *source;
    VEC(Item *) items;
    VEC(Span) comments; // In order, each from its `#` to the end of its line.
} SyntaxTree;

#endif
