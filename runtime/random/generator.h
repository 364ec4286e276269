// Generators: making, sharing, seeding and saving them. docs/random.md describes their streams.
//
// Any number of threads may use one at once. A function that fails leaves a message in
// td_last_error(), and the generator as it was.
#ifndef TD_RUNTIME_RANDOM_GENERATOR_H
#define TD_RUNTIME_RANDOM_GENERATOR_H

#include "runtime/device.h"
#include "runtime/tensor.h"

#include <stddef.h>

// A device's default generator is a small number, which means the same in every library of a
// process. Any other is an address, and is counted by references.
typedef uint64_t GeneratorHandle;
enum { CPU_GENERATOR = 1, FIRST_GPU_GENERATOR = 3 }; // The current GPU's lies between them.

static inline GeneratorHandle td_generator_of(Device device) {
    return device.type == TD_DEVICE_CPU ? CPU_GENERATOR : FIRST_GPU_GENERATOR + device.index;
}

// PyTorch's generator for `device`, or else the portable one. 0 if there is not enough memory.
GeneratorHandle td_generator_make(uint64_t seed, Device device, bool is_philox);
void td_generator_retain(GeneratorHandle handle);
void td_generator_release(GeneratorHandle handle); // Accepts 0.

bool td_generator_is_philox(GeneratorHandle handle);
Device td_generator_device(GeneratorHandle handle);

void td_generator_seed(GeneratorHandle handle, uint64_t seed);
uint64_t td_generator_initial_seed(GeneratorHandle handle);

// These seed the default generators of every GPU that there could be, and of the CPU too. Neither
// asks whether there is a GPU.
void td_seed_gpus(uint64_t seed);
void td_seed_devices(uint64_t seed);

// 64 bits from the operating system.
uint64_t td_entropy(void);

// Reads a decimal seed from -2^63 to 2^64 - 1. A negative one gains 2^64.
bool td_seed_parse(const char *text, uint64_t *seed);

enum { GPU_STATE_BYTES = 16 };
int64_t td_state_bytes(GeneratorHandle handle);
void td_state_save(GeneratorHandle handle, uint8_t *state);
bool td_state_load(GeneratorHandle handle, const Tensor *state);

// The states of the first GPUs, a row each. Loading takes all of the rows or none.
void td_state_save_gpus(int count, uint8_t *states);
bool td_state_load_gpus(const Tensor *states);

#endif
