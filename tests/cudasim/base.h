// What every part of the simulated driver uses: short integer names, growing arrays, diagnostics.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF(text, first) __attribute__((format(printf, text, first)))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNUSED __attribute__((unused))

static inline u64 round_up(u64 n, u64 unit) { return (n + unit - 1) / unit * unit; }

// These end the process when the host has no memory: a test cannot go on without its simulator.
void *zeroed(size_t bytes);
void *resized(void *old, size_t bytes);
void *duplicate(const void *data, size_t bytes);
_Noreturn void give_up(const char *why);

#define VEC(T)                                                                                     \
    struct {                                                                                       \
        T *at;                                                                                     \
        u32 count, capacity;                                                                       \
    }
#define PUSH(vec, ...)                                                                             \
    do {                                                                                           \
        if ((vec).count == (vec).capacity) {                                                       \
            (vec).capacity = (vec).capacity * 2 + 8;                                               \
            (vec).at = resized((vec).at, (vec).capacity * sizeof *(vec).at);                       \
        }                                                                                          \
        (vec).at[(vec).count] = (__VA_ARGS__);                                                     \
        (vec).count++;                                                                             \
    } while (0)
#define VEC_EACH(item, vec)                                                                        \
    for (__typeof__((vec).at + 0) item = (vec).at; item && item < (vec).at + (vec).count; item++)

// Writes a line to stderr.
void report(const char *format, ...) PRINTF(1, 2);
