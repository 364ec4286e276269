// The inside of a generator, for the files of this folder.
#ifndef TD_RUNTIME_RANDOM_ENGINE_H
#define TD_RUNTIME_RANDOM_ENGINE_H

#include "runtime/abi.h"
#include "runtime/random/generator.h"
#include "runtime/random/twister.h"

#include <stdatomic.h>

typedef enum { ENGINE_TWISTER, ENGINE_GPU, ENGINE_PHILOX } Engine;

// Libraries of one process pass these to one another, so a new layout needs a new name for
// td_shared_generators_1.
typedef struct {
    atomic_int holder; // The process whose thread has locked it, or 0.
    atomic_int references;
    bool is_seeded; // Only a default generator starts without a seed.
    Engine engine;
    Device device;
    uint64_t seed;
    uint64_t counter; // Philox's next stream, or the offset of PyTorch's GPU generator.
} Generator;

typedef struct {
    Generator generator;
    Twister twister;
} TwisterGenerator;

static inline Twister *twister_of(Generator *g) { return &((TwisterGenerator *)g)->twister; }

Engine td_generator_engine(GeneratorHandle handle);

// Waits until no other thread has it. A default generator that has no seed yet gets one.
Generator *td_generator_lock(GeneratorHandle handle);
void td_generator_unlock(Generator *g);

// An operand of a RuntimeEffect, after operands that are all scalars.
static inline Scalar operand(const Scalar *values, ptrdiff_t position) {
    return values[2 * position + 1];
}

static inline GeneratorHandle handle_operand(const Scalar *values) {
    return (GeneratorHandle)operand(values, 0).i;
}

// The operands of a distribution, which the library has checked, and the tensor to fill.
typedef struct {
    GeneratorHandle generator;
    int64_t count;
    DType dtype;          // The result's; or if that is bool, the one that it is meant for.
    Scalar first, second; // The distribution's parameters.
    void *out;
} DrawRequest;

static inline DrawRequest draw_request(const Scalar *values, const Scalar *results) {
    return (DrawRequest){.generator = handle_operand(values),
                         .count = operand(values, 1).i,
                         .dtype = (DType)operand(values, 2).i,
                         .first = operand(values, 3),
                         .second = operand(values, 4),
                         .out = results[0].p};
}

// From this many integers on, a `randint` takes two words for each element.
enum { WIDE_RANDINT_RANGE = 1 << 28 };

// The status of a draw on `device` before it starts. It fails if the generator is another device's,
// or if a check that came earlier has failed on a GPU.
int64_t td_draw_admit(Worker *worker, const char *site, GeneratorHandle handle, Device device);

#endif
