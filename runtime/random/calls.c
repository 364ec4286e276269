// The RuntimeEffects that make, seed and save generators, and that number Philox's streams.
#include "runtime/random/engine.h"

#include "runtime/error.h"
#include "runtime/worker.h"

#include <stdlib.h>

// Few of them need all four parameters.
#define UNUSED __attribute__((unused))
#define EFFECT(name)                                                                               \
    int64_t td_rt_##name(UNUSED Worker *worker, UNUSED const char *site,                           \
                         UNUSED const Scalar *values, UNUSED Scalar *results)

// A check that has failed on a GPU came before, so the generator must stay as it is.
#define SETTLE()                                                                                   \
    if (!td_gpu_settle(worker)) return 1

int64_t td_draw_admit(Worker *worker, const char *site, GeneratorHandle handle, Device device) {
    SETTLE();
    Device own = td_generator_device(handle);
    if (own.type == device.type && own.index == device.index) return 0;
    char names[2][TD_DEVICE_NAME_SIZE];
    td_fail_as(CAUSE_DEVICES_DIFFER,
               "devices differ: the generator is on %s, but this draw is on %s\n"
               "one with `algorithm=\"philox\"` serves any device",
               td_device_name(own, names[0]), td_device_name(device, names[1]));
    return td_site_blame(site);
}

void td_made_release(MadeGenerators *made) {
    for (size_t i = 0; i < made->count; i++) td_generator_release(made->items[i].handle);
    free(made->items);
    *made = (MadeGenerators){0};
}

enum { NEW_ORIGIN, NEW_SEED, NEW_DEFAULT, NEW_IS_PHILOX, NEW_CARRIED_COUNT, NEW_CARRIED };

static bool is_carried(const Scalar *values, GeneratorHandle handle) {
    for (int64_t i = 0; i < operand(values, NEW_CARRIED_COUNT).i; i++)
        if ((GeneratorHandle)operand(values, NEW_CARRIED + i).i == handle) return true;
    return false;
}

// The place for a new generator. An earlier one of the same origin was made in an earlier step of
// a loop, so it is dead unless the enclosing loops carry it. Thus loops take bounded memory.
static MadeGenerator *place_for(MadeGenerators *made, const Scalar *values) {
    int64_t origin = operand(values, NEW_ORIGIN).i;
    for (size_t i = 0; i < made->count; i++)
        if (made->items[i].origin == origin && !is_carried(values, made->items[i].handle))
            return &made->items[i];
    if (made->count == made->capacity) {
        size_t capacity = 2 * made->capacity + 4;
        MadeGenerator *items = realloc(made->items, capacity * sizeof *items);
        if (!items) return NULL;
        made->items = items;
        made->capacity = capacity;
    }
    made->items[made->count] = (MadeGenerator){.origin = origin};
    return &made->items[made->count++];
}

EFFECT(new_generator) {
    MadeGenerator *place = place_for(&worker->generators, values);
    if (place) {
        Device device = td_generator_device((GeneratorHandle)operand(values, NEW_DEFAULT).i);
        td_generator_release(place->handle);
        place->handle = td_generator_make((uint64_t)operand(values, NEW_SEED).i, device,
                                          operand(values, NEW_IS_PHILOX).i);
        results[0].i = (int64_t)place->handle;
        if (place->handle) return 0;
    }
    td_fail_out_of_memory();
    return td_site_blame(site);
}

EFFECT(is_philox) {
    results[0].i = td_generator_is_philox(handle_operand(values));
    return 0;
}

// Gives the key and the stream, and takes that stream if the second operand is true.
EFFECT(next_stream) {
    results[0].i = results[1].i = 0;
    if (!operand(values, 1).i) return 0;
    SETTLE();
    Generator *g = td_generator_lock(handle_operand(values));
    results[0].i = (int64_t)g->seed;
    results[1].i = (int64_t)g->counter++;
    td_generator_unlock(g);
    return 0;
}

EFFECT(entropy) {
    results[0].i = (int64_t)td_entropy();
    return 0;
}

EFFECT(seed) {
    SETTLE();
    td_generator_seed(handle_operand(values), (uint64_t)operand(values, 1).i);
    return 0;
}

EFFECT(seed_gpus) {
    SETTLE();
    td_seed_gpus((uint64_t)operand(values, 0).i);
    return 0;
}

EFFECT(initial_seed) {
    results[0].i = (int64_t)td_generator_initial_seed(handle_operand(values));
    return 0;
}

EFFECT(state_bytes) {
    results[0].i = td_state_bytes(handle_operand(values));
    return 0;
}

EFFECT(get_state) {
    td_state_save(handle_operand(values), results[0].p);
    return 0;
}

EFFECT(set_state) {
    SETTLE();
    int64_t element;
    const Scalar *rest = values + 2;
    Tensor state = td_value_next(&rest, &element);
    return td_state_load(handle_operand(values), &state) ? 0 : td_site_blame(site);
}

EFFECT(gpu_count) {
    results[0].i = td_device_count(TD_DEVICE_CUDA);
    return 0;
}

EFFECT(get_gpu_states) {
    td_state_save_gpus((int)operand(values, 0).i, results[0].p);
    return 0;
}

EFFECT(set_gpu_states) {
    SETTLE();
    int64_t element;
    Tensor states = td_value_next(&values, &element);
    return td_state_load_gpus(&states) ? 0 : td_site_blame(site);
}
