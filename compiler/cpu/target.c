// The processors that code can be made for. LLVM aborts on a name that it does not know, so it only
// ever sees those in the tables here.
//
// Code uses the instructions of a whole x86-64 level and no others; a processor's own name adds its
// cache sizes, the speed of its divider, and VNNI.
#include "cpu/cpu.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"

#define X86_LEVEL(level, tuning)                                                                   \
    .name = (level), .triple = "x86_64-unknown-linux-gnu", .cpu = (level), .tune = (tuning)

// In the order of Isa, each with its usual caches. Gathers are only emitted where they are wanted,
// hence `fast-gather`.
static const CpuTarget levels[] = {
    {.name = "aarch64",
     .triple = "aarch64-unknown-linux-gnu",
     .cpu = "generic",
     .tune = "generic",
     .features = "+neon",
     .isa = ISA_PORTABLE,
     .machine = {16, 32, 64 << 10, 512 << 10}},
    {X86_LEVEL("x86-64", "generic"), .features = "", .isa = ISA_SSE2,
     .machine = {16, 16, 32 << 10, 256 << 10}},
    {X86_LEVEL("x86-64-v2", "generic"), .features = "", .isa = ISA_SSE4,
     .machine = {16, 16, 32 << 10, 256 << 10}},
    {X86_LEVEL("x86-64-v3", "x86-64-v3"), .features = "+fast-gather", .isa = ISA_AVX2,
     .machine = {32, 16, 32 << 10, 256 << 10}},
    {X86_LEVEL("x86-64-v4", "x86-64-v4"), .features = "", .isa = ISA_AVX512,
     .machine = {64, 32, 32 << 10, 1024 << 10}, .has_float_fields = true},
};

typedef struct {
    const char *name;
    Isa isa;
    int64_t l1_kib, l2_kib; // 0 if not known.
    bool has_byte_dots;
} Processor;

static const Processor processors[] = {
    {"nehalem", ISA_SSE4, 32, 256, false},
    {"sandybridge", ISA_SSE4, 32, 256, false},
    {"ivybridge", ISA_SSE4, 32, 256, false},
    {"haswell", ISA_AVX2, 32, 256, false},
    {"broadwell", ISA_AVX2, 32, 256, false},
    {"skylake", ISA_AVX2, 32, 256, false},
    {"alderlake", ISA_AVX2, 48, 1280, true},
    {"raptorlake", ISA_AVX2, 48, 2048, true},
    {"skylake-avx512", ISA_AVX512, 32, 1024, false},
    {"cascadelake", ISA_AVX512, 32, 1024, true},
    {"icelake-client", ISA_AVX512, 48, 512, true},
    {"icelake-server", ISA_AVX512, 48, 1280, true},
    {"tigerlake", ISA_AVX512, 48, 1280, true},
    {"sapphirerapids", ISA_AVX512, 48, 2048, true},
    {"emeraldrapids", ISA_AVX512, 48, 2048, true},
    {"graniterapids", ISA_AVX512, 48, 2048, true},
    {"znver1", ISA_AVX2, 32, 512, false},
    {"znver2", ISA_AVX2, 32, 512, false},
    {"znver3", ISA_AVX2, 32, 512, false},
    {"znver4", ISA_AVX512, 32, 1024, true},
    {"znver5", ISA_AVX512, 48, 1024, true},
};

const CpuTarget *cpu_with_byte_dots(Compiler *c, const CpuTarget *target, bool has_them) {
    CpuTarget *other = compiler_copy(c, target, sizeof *target);
    other->has_byte_dots = has_them;
    other->features = levels[target->isa].features;
    // Without `fast-dpwssd`, LLVM takes that instruction apart again.
    if (has_them)
        other->features = target->isa == ISA_AVX512 ? "+avx512vnni,+fast-dpwssd"
                                                    : "+fast-gather,+avxvnni,+fast-dpwssd";
    return other;
}

static const CpuTarget *new_target(Compiler *c, const Processor *p, bool is_amd) {
    CpuTarget *target = compiler_copy(c, &levels[p->isa], sizeof levels[p->isa]);
    target->name = p->name;
    if (p->l1_kib > 0) target->machine.l1_bytes = p->l1_kib << 10;
    if (p->l2_kib > 0) target->machine.l2_bytes = p->l2_kib << 10;
    target->divides_quickly = is_amd && p->isa == ISA_AVX2;
    return cpu_with_byte_dots(c, target, p->has_byte_dots);
}

// Intel's dot products of bf16s are no quicker than its multiply-adds.
static const CpuTarget *with_native_halves(Compiler *c, const CpuTarget *target) {
    if (!td_has_half_dots() || !td_native_is_amd()) return target;
    CpuTarget *other = compiler_copy(c, target, sizeof *target);
    other->has_half_dots = true;
    other->features =
        string_format(c, "%s%s+avx512bf16", target->features, *target->features ? "," : "");
    return other;
}

_Noreturn static void fail_unknown(Compiler *c, const char *name) {
    VEC(const char *) names = {0};
    VEC_PUSH(c, names, "native");
    for (int i = 0; i < COUNT_OF(levels); i++) VEC_PUSH(c, names, levels[i].name);
    for (int i = 0; i < COUNT_OF(processors); i++) VEC_PUSH(c, names, processors[i].name);
    Diagnostic *d = diag_new(c, (Span){0}, "unknown processor `%s`", name);
    const char *nearest = string_nearest(name, names.items, names.count);
    Text all = {0};
    VEC_EACH (known, names) text_printf(c, &all, known_at ? ", %s" : "%s", known);
    if (nearest)
        diag_hint(c, d, "did you mean `%s`?", nearest);
    else
        diag_hint(c, d, "the known ones are %s", text_string(&all));
    diag_raise(c, d);
}

const CpuTarget *cpu_target(Compiler *c, const char *name) {
    if (!name || strcmp(name, "native") == 0) {
        Processor native = {"native", td_native_isa(), sysconf(_SC_LEVEL1_DCACHE_SIZE) / 1024,
                            sysconf(_SC_LEVEL2_CACHE_SIZE) / 1024,
                            td_has_byte_dots(td_native_isa())};
        return with_native_halves(c, new_target(c, &native, td_native_is_amd()));
    }
    for (int i = 0; i < COUNT_OF(levels); i++)
        if (strcmp(name, levels[i].name) == 0) return &levels[i];
    for (const Processor *p = processors; p < processors + COUNT_OF(processors); p++)
        if (strcmp(name, p->name) == 0) return new_target(c, p, strncmp(name, "znver", 5) == 0);
    fail_unknown(c, name);
}

void cpu_check_runnable(Compiler *c, const CpuTarget *target) {
    const CpuTarget *native = &levels[td_native_isa()];
    bool has_level = strcmp(target->triple, native->triple) == 0 && target->isa <= native->isa;
    if (has_level && (!target->has_byte_dots || td_has_byte_dots(target->isa))) return;
    Diagnostic *d = diag_new(c, (Span){0}, "this machine cannot run code for `%s`", target->name);
    diag_hint(c, d, "its instructions are those of `%s`%s", native->name,
              has_level ? ", without VNNI" : "");
    diag_raise(c, d);
}
