// BLAKE2b without a key. Words are little-endian, as they are on every supported processor.
#include "base/digest.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK_BYTES = 128, ROUNDS = 12 };

static const uint64_t initial[8] = {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b,
                                    0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f,
                                    0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};

// The order in which each round reads a block's words, a hexadecimal digit for each.
static const uint64_t orders[10] = {0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194,
                                    0x7931dcbe265a40f8, 0x905724afe1bc683d, 0x2c6a0b834d75fe19,
                                    0xc51fed4a0763928b, 0xdb7ec13950f4862a, 0x6fe9b308c2d714a5,
                                    0xa2847615fb9e3cd0};

static uint64_t rotate(uint64_t x, int bits) { return x >> bits | x << (64 - bits); }

static inline void mix(uint64_t *a, uint64_t *b, uint64_t *c, uint64_t *d, uint64_t x, uint64_t y) {
    *a += *b + x;
    *d = rotate(*d ^ *a, 32);
    *c += *d;
    *b = rotate(*b ^ *c, 24);
    *a += *b + y;
    *d = rotate(*d ^ *a, 16);
    *c += *d;
    *b = rotate(*b ^ *c, 63);
}

// The 16 words are a 4 by 4 matrix. A round mixes its columns, and then its diagonals.
static void compress(uint64_t state[8], const uint64_t block[16], uint64_t total, bool is_last) {
    uint64_t v[16];
    memcpy(v, state, sizeof initial);
    memcpy(v + 8, initial, sizeof initial);
    v[12] ^= total;
    if (is_last) v[14] = ~v[14];
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t order = orders[round % 10];
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++, order <<= 8) {
            int slope = i / 4;
            mix(&v[i % 4], &v[4 + (i + slope) % 4], &v[8 + (i + 2 * slope) % 4],
                &v[12 + (i + 3 * slope) % 4], block[order >> 60], block[order >> 56 & 15]);
        }
    }
    for (int i = 0; i < 8; i++) state[i] ^= v[i] ^ v[8 + i];
}

Digest digest_of(const void *data, size_t bytes) {
    uint64_t state[8];
    memcpy(state, initial, sizeof state);
    state[0] ^= 0x01010000 | sizeof(Digest); // Sequential mode, and the result's length.
    size_t done = 0;
    do {
        uint64_t block[16] = {0};
        size_t count = bytes - done < BLOCK_BYTES ? bytes - done : BLOCK_BYTES;
        if (count) memcpy(block, (const char *)data + done, count);
        done += count;
        compress(state, block, done, done == bytes);
    } while (done < bytes);
    Digest digest;
    memcpy(digest.bytes, state, sizeof digest.bytes);
    return digest;
}

DigestText digest_text(Digest digest) {
    DigestText text;
    for (size_t i = 0; i < sizeof digest.bytes; i++)
        snprintf(text.chars + 2 * i, 3, "%02x", digest.bytes[i]);
    return text;
}
