// Open addressing with linear probing, at most half full. In a map keyed by address, the address is
// itself the hash, so an equal hash means an equal key.
#include "base/map.h"

#include <string.h>

typedef struct MapSlot {
    uint64_t hash;
    const void *value; // NULL if the slot is free.
} MapSlot;

static const char cleared; // Its address stands for a value that has been set to NULL.

// Every input bit reaches the low bits, and no two inputs give one output.
static uint64_t scramble(uint64_t x) {
    x = (x ^ (x >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ (x >> 29)) * UINT64_C(0xbf58476d1ce4e5b9);
    return x ^ (x >> 32);
}

uint64_t hash_mix(uint64_t hash, uint64_t word) { return scramble(scramble(hash + 1) ^ word); }

uint64_t hash_bytes(const void *data, size_t bytes) {
    uint64_t hash = scramble(bytes);
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        size_t left = bytes - at;
        memcpy(&word, (const char *)data + at, left < sizeof word ? left : sizeof word);
        hash = hash_mix(hash, word);
    }
    return hash;
}

static MapSlot *first_slot(const Map *map, uint64_t hash) {
    return &map->slots[scramble(hash) & (uint64_t)(map->capacity - 1)];
}

static MapSlot *next_slot(const Map *map, const MapSlot *slot) {
    return &map->slots[(slot - map->slots + 1) & (map->capacity - 1)];
}

static void insert(Map *map, MapSlot filled) {
    MapSlot *slot = first_slot(map, filled.hash);
    while (slot->value) slot = next_slot(map, slot);
    *slot = filled;
    map->count++;
}

static void grow(Compiler *c, Map *map) {
    Map larger = {.capacity = map->capacity ? 2 * map->capacity : 4};
    larger.slots = NEW_ARRAY(c, MapSlot, larger.capacity);
    for (int i = 0; i < map->capacity; i++)
        if (map->slots[i].value) insert(&larger, map->slots[i]);
    *map = larger;
}

Map map_copy(Compiler *c, const Map *map) {
    Map copy = *map;
    copy.slots = compiler_copy(c, map->slots, sizeof(MapSlot) * (size_t)map->capacity);
    return copy;
}

// Without `equal`, the hash alone decides.
static MapSlot *find_slot(const Map *map, uint64_t hash,
                          bool (*equal)(const void *item, const void *probe), const void *probe) {
    if (!map->count) return NULL;
    for (MapSlot *slot = first_slot(map, hash); slot->value; slot = next_slot(map, slot))
        if (slot->hash == hash && (!equal || equal(slot->value, probe))) return slot;
    return NULL;
}

void *map_find(const Map *map, uint64_t hash, bool (*equal)(const void *item, const void *probe),
               const void *probe) {
    const MapSlot *slot = find_slot(map, hash, equal, probe);
    return slot && slot->value != &cleared ? (void *)slot->value : NULL;
}

void map_add(Compiler *c, Map *map, uint64_t hash, const void *item) {
    if (2 * map->count >= map->capacity) grow(c, map);
    insert(map, (MapSlot){hash, item ? item : &cleared});
}

void *map_get(const Map *map, const void *key) { return map_find(map, (uintptr_t)key, NULL, NULL); }

void map_put(Compiler *c, Map *map, const void *key, const void *value) {
    MapSlot *slot = find_slot(map, (uintptr_t)key, NULL, NULL);
    if (slot)
        slot->value = value ? value : &cleared;
    else if (value)
        map_add(c, map, (uintptr_t)key, value);
}
