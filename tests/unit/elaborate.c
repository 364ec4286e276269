// What the checker tells a host, which no td program can see: signatures, the order of an entry's
// parameters and results, and where its instructions are placed.
#include <criterion/criterion.h>
#include <string.h>

#include "base/source.h"
#include "elaborate/elaborate.h"
#include "ir/verify.h"

static Compiler *c;

static void start(void) { c = compiler_new(); }
static void stop(void) { compiler_free(c); }
TestSuite(elaborate, .init = start, .fini = stop);

// The first function of `text`, compiled for its declared types.
typedef struct {
    const char *text;
    DeviceKind default_device;
    const Signature *signature;
    Entry entry;
} Trial;

static void read_signature(Trial *trial, Program **program) {
    Algebra *algebra = NEW(c, Algebra);
    algebra->c = c;
    *program = program_load(algebra, source_from_text(c, "t.td", trial->text, strlen(trial->text)));
    program_check(*program, trial->default_device);
    trial->signature = program_function(*program, 0);
}

static void only_read(void *data) { read_signature(data, &(Program *){NULL}); }

static void compile(void *data) {
    Trial *trial = data;
    Program *program;
    read_signature(trial, &program);
    VEC(Tree *) arguments = {0};
    VEC_EACH (parameter, trial->signature->parameters) VEC_PUSH(c, arguments, parameter.declared);
    trial->entry =
        elaborate_entry(program, trial->signature, arguments.items, trial->default_device);
    ir_verify(trial->entry.function, "elaborate");
}

static Trial attempt(void (*work)(void *data), const char *text, DeviceKind default_device) {
    Trial trial = {.text = text, .default_device = default_device};
    bool succeeded = compiler_try(c, work, &trial);
    cr_assert(succeeded, "%s", diag_report(c));
    return trial;
}

static const Tree *declared(const Trial *trial, int position) {
    return trial->signature->parameters.items[position].declared;
}

static DeviceKind result_placement(const Trial *trial, int position) {
    const Placement *placement =
        trial->entry.function->body->yields.items[position]->def->placement;
    return placement ? placement->kind : DEVICE_CPU;
}

static int count_instrs(const Trial *trial, InstrKind kind) {
    int count = 0;
    VEC_EACH (instr, trial->entry.function->body->instrs) count += instr->kind == kind;
    return count;
}

Test(elaborate, a_signature_says_what_is_left_open) {
    Trial trial = attempt(
        only_read, "export fn f(a, b: T[..B], inout c: list[u8[N]], d: list[str, 2] = none) {}",
        DEVICE_CPU);
    cr_expect(trial.signature->is_exported);
    cr_expect_eq(declared(&trial, 0)->kind, TREE_ANY);
    cr_expect(declared(&trial, 1)->any_dtype && declared(&trial, 1)->rank == -1);
    cr_expect(declared(&trial, 2)->open_length && trial.signature->parameters.items[2].is_inout);
    cr_expect(declared(&trial, 2)->element->dtype == DT_U8 &&
              declared(&trial, 2)->element->rank == 1);
    cr_expect(declared(&trial, 3)->children.count == 2 &&
              trial.signature->parameters.items[3].has_default);
}

Test(elaborate, sizes_come_before_each_tensor_and_take_their_declared_names) {
    Trial trial =
        attempt(compile, "fn f(a: f32[M, N], s: f32, b: f32[N]) { a * s + b }", DEVICE_CPU);
    static const char *const names[] = {"M", "N", "a", "s", "N", "b"};
    ValueList params = trial.entry.function->body->params;
    cr_assert_eq(params.count, COUNT_OF(names));
    for (int i = 0; i < params.count; i++) cr_expect_str_eq(params.items[i]->name, names[i]);
    cr_expect_eq(declared(&trial, 2)->position, 4);
    cr_expect_eq(params.items[5]->type.sizes[0], params.items[2]->type.sizes[1]);
    cr_expect_eq(count_instrs(&trial, IR_CHECK), 1);
}

Test(elaborate, inout_parameters_are_writable_and_follow_the_result) {
    Trial trial =
        attempt(compile, "fn f(x: f32[2], inout y: f32[2]) { y += x; (1, x) }", DEVICE_CPU);
    const Function *f = trial.entry.function;
    cr_assert_eq(f->writable.count, 1);
    cr_expect_str_eq(f->writable.items[0]->name, "y");
    cr_expect_eq(trial.entry.result->children.items[0]->dtype, DT_I64);
    cr_expect_null(trial.entry.final_values[0]);
    cr_expect_eq(trial.entry.final_values[1]->position, 2);
}

Test(elaborate, a_new_tensor_goes_where_a_later_statement_uses_it) {
    Trial trial = attempt(compile,
                          "fn f(x: f32[N] on cuda) { let (a, b) = (ones([N]), zeros([N]))\n"
                          "  (a, b, a + x) }",
                          DEVICE_CPU);
    cr_expect_eq(result_placement(&trial, 0), DEVICE_CUDA);
    cr_expect_eq(result_placement(&trial, 1), DEVICE_CPU);
    cr_expect_eq(trial.entry.result->children.items[0]->device, DEVICE_CUDA);
}

Test(elaborate, what_nothing_decides_goes_to_the_default_device) {
    Trial trial = attempt(compile, "fn f() { (ones([2]), zeros([2], device=cpu)) }", DEVICE_CUDA);
    cr_expect_eq(result_placement(&trial, 0), DEVICE_CUDA);
    cr_expect_eq(result_placement(&trial, 1), DEVICE_CPU);
}

Test(elaborate, only_a_change_of_device_copies) {
    Trial idle = attempt(compile, "fn f(x: f32[N]) { (x.cpu(), ones([N]).to(cpu)) }", DEVICE_CPU);
    cr_expect_eq(count_instrs(&idle, IR_TRANSFER), 0);
    Trial late = attempt(compile, "fn f(x: f32[N] on cuda) { let a = ones([N]); (a.cpu(), a + x) }",
                         DEVICE_CPU);
    cr_expect_eq(count_instrs(&late, IR_TRANSFER), 1);
}
