// The forms that random programs are made of. A new form is one more row in rules.c.
//
// A *signature* reads `T[m,k] T[k,n] -> T[m,n] | k-1`: operands, result, and sizes that must not be
// negative. A lower-case letter is a size, `..` any axes, and `~` axes that broadcast to those.
// `T` is an element type that the rule accepts, `S` the type of its sum and `U` any type. A result
// of `?` has no shape that the generator knows, and two results are the parts of a pair.
//
// In a *template*:
//   $0 $1    an operand                    #m       the size m
//   $T $U    the element types             $k       a constant of type T
//   $b       an operator from T to T       $c       a comparison
//   $f(x)    a function of x from T to T   $[a;b]   either a or b
//            (x goes in as it stands, so a sum or product needs its own parentheses)
//   $r(...)  sum, min or max, giving T
#ifndef TESTS_RANDOM_RULES_H
#define TESTS_RANDOM_RULES_H

#include <stdbool.h>

enum { BOOLS = 1, INTEGERS = 2, FLOATS = 4, BITS = 3, NUMBERS = 6, ALL_TYPES = 7 };

typedef struct {
    int types;
    const char *signature, *template;
    const char *work; // Its cost, where that is more than the product of its sizes.
    bool may_fail;
    bool draws; // Index notation cannot hold it.
} Rule;

// The generator picks a family by weight, and then any of its rules.
typedef struct {
    int weight;
    const Rule *rules;
    int count;
} Family;

extern const Family families[];
extern const int family_count;

// What `$f` stands for, by kind of type; `$x` is the argument.
extern const char *const bool_function, *const integer_function, *const float_function;

#endif
