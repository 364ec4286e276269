// The start of an argsort. Keys that beat the last of the best so far wait in a list, which is
// sorted and cut back whenever it is full. Soon nearly every key loses at once.
#include "runtime/sort/ranks.h"

enum { SHORTEST_LIST = 128, BLOCK = 16, SKIPPED_LISTS = 4 };

// Equal keys are always listed in the order of their positions, which keeps the sort stable.
typedef struct {
    Worker *worker;
    const char *site;
    Keys keys;
    int64_t *positions, *order;
    char *listed; // Their keys, while they are sorted.
    int64_t count, room, wanted;
    uint64_t bar; // The rank to get below.
} List;

static int64_t cut_back(List *l) {
    int64_t bytes = dtype_bytes(l->keys.dtype);
    for (int64_t i = 0; i < l->count; i++) {
        const char *key = l->keys.data + l->positions[i] * bytes;
        if (bytes == 4)
            memcpy(l->listed + 4 * i, key, 4);
        else
            memcpy(l->listed + bytes * i, key, (size_t)bytes);
    }
    if (td_rt_argsort(l->worker, l->site, l->listed, l->keys.dtype, l->count, l->keys.flip != 0,
                      l->order))
        return 1;
    l->count = l->wanted;
    for (int64_t i = 0; i < l->count; i++) l->order[i] = l->positions[l->order[i]];
    memcpy(l->positions, l->order, (size_t)l->count * sizeof *l->order);
    l->bar = rank_at(&l->keys, l->keys.dtype, l->positions[l->count - 1]);
    return 0;
}

static inline __attribute__((always_inline)) bool block_loses(const Keys *keys, DType dtype,
                                                              int64_t at, uint64_t bar) {
    typedef uint64_t Halves __attribute__((vector_size(16)));
    if (dtype_bytes(dtype) != 4) return false;
    FourKeys wins = {0};
#pragma GCC unroll 4
    for (int i = 0; i < BLOCK; i += 4) wins |= four_ranks(keys, at + i) < (uint32_t)bar;
    return !(((Halves)wins)[0] | ((Halves)wins)[1]);
}

// Lists keys from `at` on while a block of them has room, and tells where it stopped.
static inline __attribute__((always_inline)) int64_t list_as(List *l, DType dtype, int64_t at,
                                                             int64_t end) {
    const Keys keys = {l->keys.data, dtype, l->keys.flip};
    int64_t count = l->count, *positions = l->positions, most = l->room - BLOCK;
    uint64_t bar = l->bar;
    while (at < end && count <= most) {
        int64_t stop = at + BLOCK < end ? at + BLOCK : end;
        if (stop == at + BLOCK && block_loses(&keys, dtype, at, bar)) at = stop;
        for (; at < stop; at++) {
            positions[count] = at;
            count += rank_at(&keys, dtype, at) < bar;
        }
    }
    l->count = count;
    return at;
}

static int64_t list_winners(List *l, int64_t at, int64_t end) {
    switch (l->keys.dtype) {
#define LIST_AS(tag, name, bytes, kind)                                                            \
    case DT_##tag: return list_as(l, DT_##tag, at, end);
        DTYPES(LIST_AS)
    }
    return end;
}

int64_t td_rt_argsort_first(Worker *worker, const char *site, const void *keys, int64_t dtype,
                            int64_t count, int64_t descending, int64_t wanted, int64_t *order) {
    if (wanted == count) return td_rt_argsort(worker, site, keys, dtype, count, descending, order);
    if (!wanted) return 0;
    List l = {worker,
              site,
              {keys, (DType)dtype, descending ? UINT64_MAX : 0},
              .room = SHORTEST_LIST,
              .wanted = wanted};
    while (l.room < 2 * wanted) l.room *= 2; // Which suits the network.
    if (SKIPPED_LISTS * l.room > count) l.room = count;
    l.positions = td_rt_alloc(worker, 3 * l.room * (int64_t)sizeof *order, site);
    if (!l.positions) return 1;
    l.order = l.positions + l.room;
    l.listed = (char *)(l.order + l.room);
    for (; l.count < l.room; l.count++) l.positions[l.count] = l.count;
    for (int64_t at = l.count; l.count > wanted; at = list_winners(&l, at, count))
        if (cut_back(&l)) return 1;
    memcpy(order, l.positions, (size_t)wanted * sizeof *order);
    return td_rt_free(worker, l.positions);
}
