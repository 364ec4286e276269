// Asks the processor for its level.
#include "runtime/processor.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

const char *td_isa_name(Isa isa) {
    static const char *const names[ISA_COUNT] = {"aarch64", "x86-64", "x86-64-v2", "x86-64-v3",
                                                 "x86-64-v4"};
    return names[isa];
}

#if defined(__x86_64__)
#include <cpuid.h>

#define HAS(feature) __builtin_cpu_supports(feature)

// These checks include the system's support for the wider registers. No processor has the features
// named here without the rest of their level.
static Isa best_isa(void) {
    __builtin_cpu_init(); // The host may call from a constructor that runs before libgcc's.
    if (!(HAS("ssse3") && HAS("sse4.2") && HAS("popcnt"))) return ISA_SSE2;
    if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))) return ISA_SSE4;
    bool has_avx512 =
        HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") && HAS("avx512dq") && HAS("avx512vl");
    return has_avx512 ? ISA_AVX512 : ISA_AVX2;
}

// Not every compiler's __builtin_cpu_supports knows the 256-bit form.
static bool has_vnni(Isa isa) {
    unsigned a, b, c, d;
    if (isa == ISA_AVX512) return HAS("avx512vnni");
    return isa == ISA_AVX2 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1 &&
           __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a >> 4 & 1);
}

static bool has_bf16(void) { return HAS("avx512bf16"); }

bool td_native_is_amd(void) { return __builtin_cpu_is("amd"); }
#elif defined(__aarch64__)
static Isa best_isa(void) { return ISA_PORTABLE; }
static bool has_vnni(Isa isa) { return (void)isa, false; }
static bool has_bf16(void) { return false; }
bool td_native_is_amd(void) { return false; }
#else
#error "tdc runs on x86-64 and AArch64"
#endif

// An Isa, in the low bits, then a bit for each level at which there is VNNI, and one for bf16.
enum { LEVEL_BITS = 8, BF16_BIT = LEVEL_BITS + ISA_COUNT };

static int find_abilities(void) {
    Isa best = best_isa();
    const char *limit = getenv("TD_MAX_CPU");
    for (Isa isa = ISA_SSE2; limit && isa <= best; isa++)
        if (strcmp(limit, td_isa_name(isa)) == 0) return (int)isa;
    int found = (int)best;
    for (Isa isa = ISA_AVX2; isa <= best; isa++) found |= has_vnni(isa) << (LEVEL_BITS + isa);
    return found | (best == ISA_AVX512 && has_bf16()) << BF16_BIT;
}

static int abilities(void) {
    static atomic_int known = -1;
    int found = known;
    if (found < 0) known = found = find_abilities();
    return found;
}

Isa td_native_isa(void) { return (Isa)(abilities() & ((1 << LEVEL_BITS) - 1)); }

bool td_has_byte_dots(Isa isa) { return abilities() >> (LEVEL_BITS + isa) & 1; }
bool td_has_half_dots(void) { return abilities() >> BF16_BIT & 1; }
