// A sorting network over whole vectors, for a few words at a time.
#ifndef TD_RUNTIME_SORT_NETWORK_H
#define TD_RUNTIME_SORT_NETWORK_H

#include <stdint.h>

// A *word* is WORD_TAG plus a number of at most WORD_BITS bits. Read as a double it is positive and
// normal, so the processor's float minimum and maximum put words in order.
enum { WORD_BITS = 61, NETWORK_WORDS = 1024 };
#define WORD_TAG (UINT64_C(1) << WORD_BITS)

// Sorts up to NETWORK_WORDS words. `to` may be `from`.
typedef void Network(const uint64_t *from, uint64_t *to, int64_t count);

// The fastest that this machine can run.
Network *td_sorting_network(void);

Network td_portable_network, td_avx2_network, td_avx512_network;

#endif
