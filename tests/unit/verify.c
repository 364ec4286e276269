// The verifier and the evaluator must notice IR that a faulty pass has damaged.
#include "ir/verify.h"
#include "ir/build.h"
#include "tests/evaluator/evaluate.h"

#include <criterion/criterion.h>
#include <string.h>

static Compiler *c;

static void start(void) { c = compiler_new(); }
static void stop(void) { compiler_free(c); }
TestSuite(verify, .init = start, .fini = stop);

// The sum of -x[i] over a vector of 3, and its parts.
typedef struct {
    Function *f;
    Instr *nest, *read, *negation;
} Sample;

static Sample sample(void) {
    Algebra *a = NEW(c, Algebra);
    a->c = c;
    Builder b = ir_new_function(a, "f");
    const Index *three = index_const(a, 3);
    Value *x = ir_param(&b, ir_type(c, DT_F32, 1, &three), "x");
    Instr *nest = ir_begin_nest(&b, three, "i");
    const Index *i = index_var(a, nest_axis(nest));
    Value *element = ir_read(&b, x, &i), *negated = ir_unary(&b, OP_NEG, element);
    ir_yield(&b, nest, negated, COMBINE_SUM);
    ir_return(&b, ir_end_nest(&b, nest));
    return (Sample){b.function, nest, element->def, negated->def};
}

static void verify(void *f) { ir_verify(f, "faulty"); }

static void evaluate(void *f) {
    Array x = {DT_F32, 1, {3}, (Scalar[]){{.f = 1}, {.f = 2}, {.f = 4}}};
    cr_assert_eq(ir_evaluate(f, &x, 100).results[0].elements[0].f, -7);
}

static void expect_error(void (*work)(void *f), Function *f, const char *text) {
    cr_assert_not(compiler_try(c, work, f));
    cr_assert(strstr(diag_report(c), text), "%s", diag_report(c));
}

Test(verify, accepts_sound_ir) {
    Sample s = sample();
    cr_assert(compiler_try(c, verify, s.f) && compiler_try(c, evaluate, s.f), "%s", diag_report(c));
}

Test(verify, names_the_pass_that_let_a_value_leave_its_block) {
    Sample s = sample();
    s.f->body->yields.items[0] = s.read->results.items[0];
    expect_error(verify, s.f, "after the pass 'faulty'");
}

Test(verify, rejects_a_use_before_the_definition) {
    Sample s = sample();
    s.nest->blocks[0]->instrs.items[0] = s.negation;
    s.nest->blocks[0]->instrs.items[1] = s.read;
    expect_error(verify, s.f, "uses");
}

Test(verify, rejects_an_operation_on_a_wrong_type) {
    Sample s = sample();
    s.negation->op = OP_NOT;
    expect_error(verify, s.f, "applies not to f32");
}

Test(verify, rejects_a_read_without_subscripts) {
    Sample s = sample();
    s.read->indices.count = 0;
    expect_error(verify, s.f, "wrong number of indices");
}

Test(verify, evaluator_rejects_an_unchecked_read_out_of_range) {
    Sample s = sample();
    s.read->indices.items[0] = index_offset(s.f->algebra, s.read->indices.items[0], 1);
    expect_error(evaluate, s.f, "an unchecked read at 3 of 3");
}
