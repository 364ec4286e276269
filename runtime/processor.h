// Which instructions this machine has.
#ifndef TD_RUNTIME_PROCESSOR_H
#define TD_RUNTIME_PROCESSOR_H

#include <stdbool.h>

// The instructions that generated code may use. Each x86-64 level includes those before it;
// portable code has nothing of x86 in it, and serves AArch64.
typedef enum { ISA_PORTABLE, ISA_SSE2, ISA_SSE4, ISA_AVX2, ISA_AVX512 } Isa;
enum { ISA_COUNT = ISA_AVX512 + 1 };

// As `--cpu` takes it, such as "x86-64-v3".
const char *td_isa_name(Isa isa);

// The best that this machine can run, or the level that TD_MAX_CPU names if that is lower. It is
// found once.
Isa td_native_isa(void);

// Whether it has VNNI's dot products on the vectors of a level that it can run. No level includes
// them, so TD_MAX_CPU rules them out.
bool td_has_byte_dots(Isa isa);
bool td_has_half_dots(void); // Likewise, AVX-512's dot products of bf16s.

// Call td_native_isa first.
bool td_native_is_amd(void);

#endif
