// A 256-bit BLAKE2b hash, for where two different inputs must never be taken for the same.
#ifndef TD_BASE_DIGEST_H
#define TD_BASE_DIGEST_H

#include <stddef.h>

typedef struct {
    unsigned char bytes[32];
} Digest;

typedef struct {
    char chars[2 * sizeof(Digest) + 1];
} DigestText;

Digest digest_of(const void *data, size_t bytes);
DigestText digest_text(Digest digest); // In lower-case hexadecimal.

#endif
