// Operations on single elements, shared by the tensor IR and the kernel IR.
//
// All operands have one type, except a select's condition. The builder widens f16 and bf16 first,
// so nothing but `select` and conversions ever sees them.
#ifndef TD_IR_OP_H
#define TD_IR_OP_H

#include "runtime/dtype.h"

enum {
    ON_BOOL = 1,
    ON_INT = 2,
    ON_FLOAT = 4,
    ON_NUMBER = 6,
    ON_BITS = 3,
    ON_ANY = 7,
    ON_I32 = 8,
    ON_F32 = 16
};

// Integers wrap. `floordiv` and `mod` round down; they never trap, and give 0 for an integer
// divisor of 0, which the program has checked beforehand. A shift by a count outside the type's
// width shifts everything out. `min` and `max` pass NaN on. `round` goes to even. An integer `pow`
// with a negative exponent gives 0. `fma` rounds once where the target has the instruction.
// `dot_pairs` takes each operand as two i16s, multiplies them in pairs, and adds the products.
// `dot_bytes` does that with four u8s and four i8s, and adds its third operand too.
// `pair_halves` makes an f32 whose bits are two bf16s, the first the lower. It is no number, so it
// is never folded. `dot_halves` multiplies two such in pairs, and adds the products to its third
// operand. It may take subnormal numbers for zero.
#define OPS(X) /* tag, name, arity, operand types, gives bool, cost in cycles a vector */          \
    X(ADD, "add", 2, ON_NUMBER, false, 1)                                                          \
    X(SUB, "sub", 2, ON_NUMBER, false, 1)                                                          \
    X(MUL, "mul", 2, ON_NUMBER, false, 1)                                                          \
    X(DIV, "div", 2, ON_FLOAT, false, 10)                                                          \
    X(FLOORDIV, "floordiv", 2, ON_NUMBER, false, 30)                                               \
    X(MOD, "mod", 2, ON_NUMBER, false, 30)                                                         \
    X(POW, "pow", 2, ON_NUMBER, false, 60)                                                         \
    X(FMA, "fma", 3, ON_FLOAT, false, 1)                                                           \
    X(NEG, "neg", 1, ON_NUMBER, false, 1)                                                          \
    X(ABS, "abs", 1, ON_NUMBER, false, 1)                                                          \
    X(MIN, "min", 2, ON_ANY, false, 2)                                                             \
    X(MAX, "max", 2, ON_ANY, false, 2)                                                             \
    X(AND, "and", 2, ON_BITS, false, 1)                                                            \
    X(OR, "or", 2, ON_BITS, false, 1)                                                              \
    X(XOR, "xor", 2, ON_BITS, false, 1)                                                            \
    X(NOT, "not", 1, ON_BITS, false, 1)                                                            \
    X(SHL, "shl", 2, ON_INT, false, 1)                                                             \
    X(SHR, "shr", 2, ON_INT, false, 1)                                                             \
    X(DOT_PAIRS, "dot_pairs", 2, ON_I32, false, 1)                                                 \
    X(DOT_BYTES, "dot_bytes", 3, ON_I32, false, 1)                                                 \
    X(PAIR_HALVES, "pair_halves", 2, ON_F32, false, 1)                                             \
    X(DOT_HALVES, "dot_halves", 3, ON_F32, false, 1)                                               \
    X(EQ, "eq", 2, ON_ANY, true, 1)                                                                \
    X(NE, "ne", 2, ON_ANY, true, 1)                                                                \
    X(LT, "lt", 2, ON_ANY, true, 1)                                                                \
    X(LE, "le", 2, ON_ANY, true, 1)                                                                \
    X(SELECT, "select", 3, ON_ANY, false, 1)                                                       \
    X(FLOOR, "floor", 1, ON_FLOAT, false, 1)                                                       \
    X(CEIL, "ceil", 1, ON_FLOAT, false, 1)                                                         \
    X(ROUND, "round", 1, ON_FLOAT, false, 1)                                                       \
    X(SQRT, "sqrt", 1, ON_FLOAT, false, 12)                                                        \
    X(RSQRT, "rsqrt", 1, ON_FLOAT, false, 8)                                                       \
    X(EXP, "exp", 1, ON_FLOAT, false, 12)                                                          \
    X(EXP2, "exp2", 1, ON_FLOAT, false, 12)                                                        \
    X(EXPM1, "expm1", 1, ON_FLOAT, false, 16)                                                      \
    X(LOG, "log", 1, ON_FLOAT, false, 16)                                                          \
    X(LOG2, "log2", 1, ON_FLOAT, false, 16)                                                        \
    X(LOG1P, "log1p", 1, ON_FLOAT, false, 24)                                                      \
    X(SIN, "sin", 1, ON_FLOAT, false, 20)                                                          \
    X(COS, "cos", 1, ON_FLOAT, false, 20)                                                          \
    X(TAN, "tan", 1, ON_FLOAT, false, 30)                                                          \
    X(ASIN, "asin", 1, ON_FLOAT, false, 30)                                                        \
    X(ACOS, "acos", 1, ON_FLOAT, false, 30)                                                        \
    X(ATAN, "atan", 1, ON_FLOAT, false, 24)                                                        \
    X(ATAN2, "atan2", 2, ON_FLOAT, false, 30)                                                      \
    X(SINH, "sinh", 1, ON_FLOAT, false, 30)                                                        \
    X(COSH, "cosh", 1, ON_FLOAT, false, 24)                                                        \
    X(TANH, "tanh", 1, ON_FLOAT, false, 20)                                                        \
    X(ERF, "erf", 1, ON_FLOAT, false, 20)

#define OP_AS_ENUM(tag, name, arity, types, gives_bool, cost) OP_##tag,
typedef enum { OPS(OP_AS_ENUM) } Op;

typedef struct {
    const char *name;
    int arity, types;
    bool gives_bool;
    int cost;
} OpInfo;

extern const OpInfo op_info[];
extern const int op_count;

// Whether it takes dozens of instructions, as `exp` does.
static inline bool op_is_long(Op op) { return op >= OP_EXP || op == OP_POW; }

static inline bool op_adds_dot(Op op) { return op == OP_DOT_BYTES || op == OP_DOT_HALVES; }
static inline bool op_folds(Op op) { return op != OP_PAIR_HALVES && op != OP_DOT_HALVES; }

static inline bool op_divides(Op op) { return op == OP_DIV || op == OP_SQRT || op == OP_RSQRT; }

bool op_accepts(Op op, DType t);

// The plain meaning of `op` on operands of type `t`: for constant folding and the evaluator. It
// must be one that folds.
Scalar op_evaluate(Op op, DType t, const Scalar *operands);

#endif
