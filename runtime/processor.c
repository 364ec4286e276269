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

bool td_native_is_amd(void) { return __builtin_cpu_is("amd"); }
#elif defined(__aarch64__)
static Isa best_isa(void) { return ISA_PORTABLE; }
bool td_native_is_amd(void) { return false; }
#else
#error "tdc runs on x86-64 and AArch64"
#endif

static Isa allowed_isa(void) {
    Isa best = best_isa();
    const char *limit = getenv("TD_MAX_CPU");
    for (Isa isa = ISA_SSE2; limit && isa < best; isa++)
        if (strcmp(limit, td_isa_name(isa)) == 0) return isa;
    return best;
}

Isa td_native_isa(void) {
    static atomic_int known = -1;
    int isa = known;
    if (isa < 0) known = isa = allowed_isa();
    return (Isa)isa;
}
