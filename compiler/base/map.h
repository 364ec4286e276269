// Hash tables in the compiler's memory. A zeroed one is empty. Nothing iterates over them, so
// addresses never influence the generated code.
#ifndef TD_BASE_MAP_H
#define TD_BASE_MAP_H

#include "base/compiler.h"

typedef struct {
    struct MapSlot *slots;
    int count, capacity;
} Map;

// Keyed by address. A missing key gives NULL, and putting NULL forgets the key's value.
void *map_get(const Map *map, const void *key);
void map_put(Compiler *c, Map *map, const void *key, const void *value);

// Keyed by content: finds the item that was added under `hash` and is `equal` to `probe`. One map
// is used in one of the two ways.
void *map_find(const Map *map, uint64_t hash, bool (*equal)(const void *item, const void *probe),
               const void *probe);
void map_add(Compiler *c, Map *map, uint64_t hash, const void *item);

Map map_copy(Compiler *c, const Map *map);

uint64_t hash_mix(uint64_t hash, uint64_t word);
uint64_t hash_bytes(const void *data, size_t bytes);

#endif
