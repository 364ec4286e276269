// Naming processors, emitting for those that may not run here, and failing cleanly.
#include "cpu_harness.h"

#include <elf.h>
#include <stdlib.h>

static void expect_error(void (*body)(Bench *b), const char *words) {
    char *errors = try_bench(NULL, body);
    cr_assert_not_null(errors, "no error about \"%s\"", words);
    cr_expect_not_null(strstr(errors, words), "%s", errors);
    free(errors);
}

static void name_a_near_miss(Bench *b) { cpu_target(b->c, "haswel"); }
static void name_nonsense(Bench *b) { cpu_target(b->c, "+avx,\n"); }

Test(cpu_targets, unknown_names_are_errors) {
    expect_error(name_a_near_miss, "did you mean `haswell`?");
    expect_error(name_nonsense, "unknown processor");
}

static void run_both_architectures(Bench *b) {
    cpu_check_runnable(b->c, cpu_target(b->c, "x86-64"));
    cpu_check_runnable(b->c, cpu_target(b->c, "aarch64"));
}

Test(cpu_targets, foreign_code_is_refused) {
    expect_error(run_both_architectures, "cannot run code for");
}

static void mix_types(Bench *b) {
    b->target = cpu_target(b->c, NULL);
    begin_case(b);
    OP(b, ADD, b->number, constant(b, DT_F32, 8, (Scalar){0}));
    compile_bench(b);
}

static void branch_on_a_number(Bench *b) {
    b->target = cpu_target(b->c, NULL);
    begin_case(b);
    EFFECT(b, IF, b->number);
    compile_bench(b);
}

static void call_the_unknown(Bench *b) {
    b->target = cpu_target(b->c, NULL);
    begin_case(b);
    STEP(b, RUNTIME, DT_I64, 1, b->number)->name = "td_rt_absent";
    compile_bench(b);
}

static void load_half_an_object(Bench *b) {
    begin_routine(b, ROUTINE_HOST);
    CpuCode *code = cpu_compile(b->c, &b->module, cpu_target(b->c, NULL), "bench", 1);
    code->objects.items[0].size /= 2;
    cpu_load(b->c, code);
}

Test(cpu_targets, faults_become_diagnostics) {
    expect_error(mix_types, "operands differ: i64x1 and f32x8");
    expect_error(branch_on_a_number, "cannot generate code");
    expect_error(call_the_unknown, "td_rt_absent");
    expect_error(load_half_an_object, "cannot load compiled code");
}

static bool is_expected(const char *symbol) {
    static const char *const expected[] = {"",    "sin",  "cos",
                                           "tan", "fmod", "_GLOBAL_OFFSET_TABLE_"};
    for (int i = 0; i < COUNT_OF(expected); i++)
        if (strcmp(symbol, expected[i]) == 0) return true;
    return strncmp(symbol, "bench_", 6) == 0;
}

static void check_symbols(Bench *b, CpuObject object) {
    const char *bytes = compiler_copy(b->c, object.bytes, object.size); // For its alignment.
    const Elf64_Ehdr *header = (const void *)bytes;
    const Elf64_Shdr *sections = (const void *)(bytes + header->e_shoff);
    size_t seen = 0;
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB) continue;
        const Elf64_Sym *symbols = (const void *)(bytes + table->sh_offset);
        for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++, seen++) {
            const char *name = bytes + sections[table->sh_link].sh_offset + symbols[i].st_name;
            if (symbols[i].st_shndx == SHN_UNDEF)
                cr_expect(is_expected(name), "%s code needs %s", b->target->name, name);
        }
    }
    cr_expect_gt(seen, 1);
}

static void add_masked_accesses(Bench *b, DType t, int lanes) {
    begin_case(b);
    Step *mask = load(b, b->buffers[1], DT_BOOL, lanes),
         *indices = load(b, b->buffers[2], DT_I32, lanes);
    EFFECT(b, SCATTER, b->buffers[3], mask, indices,
           numbered(STEP(b, LOAD, t, lanes, b->buffers[0], mask), 1));
    numbered(EFFECT(b, STORE, b->buffers[3], mask,
                    STEP(b, GATHER, t, lanes, b->buffers[0], mask, indices)),
             1);
}

static void check_emission(Bench *b) {
    static const DType types[] = {DT_I32, DT_I64, DT_F32, DT_F64};
    for (int lanes = 1; lanes <= 16; lanes *= 16) {
        for (int op = 0; op < op_count; op++)
            for (int i = 0; i < COUNT_OF(types); i++)
                if (op_accepts(op, types[i])) add_op_case(b, op, types[i], lanes, NULL);
        for (DType t = 0; t < (DType)ELEMENT_DTYPE_COUNT; t++) {
            add_masked_accesses(b, t, lanes);
            for (DType half = DT_F16; half <= DT_BF16; half++) {
                add_cast_case(b, t, half, lanes);
                add_cast_case(b, half, t, lanes);
            }
        }
    }
    add_dispatching_host(b);
    const CpuCode *code = cpu_compile(b->c, &b->module, b->target, "bench", 2);
    VEC_EACH (object, code->objects) check_symbols(b, object);
}

Test(cpu_targets, objects_need_only_libm) { on_levels(check_emission, false); }

static void check_texts(Bench *b) {
    add_op_case(b, OP_ADD, DT_F32, 16, NULL);
    add_dispatching_host(b);
    const CpuTarget *target = cpu_target(b->c, "icelake-server");
    cr_expect_not_null(strstr(cpu_llvm_text(b->c, &b->module, target), "fadd <16 x float>"));
    cr_expect_not_null(strstr(cpu_assembly(b->c, &b->module, target), "%zmm"));
}

Test(cpu_targets, texts_show_the_full_width) { on_target(NULL, check_texts); }
