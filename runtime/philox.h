// Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011).
#ifndef TD_RUNTIME_PHILOX_H
#define TD_RUNTIME_PHILOX_H

#include <stdint.h>

enum { PHILOX_ROUNDS = 10 };
#define PHILOX_MULTIPLIERS                                                                         \
    { 0xD2511F53U, 0xCD9E8D57U }
#define PHILOX_KEY_STEPS                                                                           \
    { 0x9E3779B9U, 0xBB67AE85U }

// Word `position % 4` of the block whose counter has `position / 4` as its low 64 bits and `stream`
// as its high ones.
static inline uint32_t philox_word(uint64_t key, uint64_t stream, uint64_t position) {
    const uint32_t multipliers[] = PHILOX_MULTIPLIERS, steps[] = PHILOX_KEY_STEPS;
    uint32_t keys[] = {(uint32_t)key, (uint32_t)(key >> 32)};
    uint32_t x[] = {(uint32_t)(position >> 2), (uint32_t)(position >> 34), (uint32_t)stream,
                    (uint32_t)(stream >> 32)};
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        uint64_t first = (uint64_t)x[0] * multipliers[0], second = (uint64_t)x[2] * multipliers[1];
        x[0] = (uint32_t)(second >> 32) ^ x[1] ^ keys[0];
        x[1] = (uint32_t)second;
        x[2] = (uint32_t)(first >> 32) ^ x[3] ^ keys[1];
        x[3] = (uint32_t)first;
        for (int i = 0; i < 2; i++) keys[i] += steps[i];
    }
    return x[position & 3];
}

#endif
