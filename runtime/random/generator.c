// Handles, locks and seeds.
//
// The default generators are static data, so seeding needs neither memory nor a device. A GPU's is
// only a seed and an offset, which stay here for its kernels to read: that is why the last call
// wins, whenever CUDA starts.
#include "runtime/random/engine.h"

#include "runtime/error.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

enum { LAST_DEFAULT = FIRST_GPU_GENERATOR + TD_MAX_GPU_INDEX };

// Visible, so that the dynamic linker gives every copy of the runtime the same ones.
TD_API struct {
    TwisterGenerator cpu;
    Generator gpus[TD_MAX_GPU_INDEX + 1];
} td_shared_generators_1;

static bool is_default(GeneratorHandle handle) { return handle <= LAST_DEFAULT; }

static Generator *made_generator(GeneratorHandle handle) {
    return (Scalar){.i = (int64_t)handle}.p;
}

Device td_generator_device(GeneratorHandle handle) {
    if (!is_default(handle)) return made_generator(handle)->device;
    if (handle == CPU_GENERATOR) return (Device){TD_DEVICE_CPU, 0};
    return td_device_settled((Device){TD_DEVICE_CUDA, (int)handle - FIRST_GPU_GENERATOR});
}

static Engine pytorch_engine(Device device) {
    return device.type == TD_DEVICE_CPU ? ENGINE_TWISTER : ENGINE_GPU;
}

Engine td_generator_engine(GeneratorHandle handle) {
    return is_default(handle) ? pytorch_engine(td_generator_device(handle))
                              : made_generator(handle)->engine;
}

bool td_generator_is_philox(GeneratorHandle handle) {
    return td_generator_engine(handle) == ENGINE_PHILOX;
}

static Generator *find(GeneratorHandle handle) {
    if (!is_default(handle)) return made_generator(handle);
    if (handle == CPU_GENERATOR) return &td_shared_generators_1.cpu.generator;
    return &td_shared_generators_1.gpus[td_generator_device(handle).index];
}

static void restart(Generator *g, Engine engine, uint64_t seed) {
    if (engine == ENGINE_TWISTER) td_twister_seed(twister_of(g), (uint32_t)seed);
    g->seed = seed;
    g->counter = 0;
    g->is_seeded = true;
}

GeneratorHandle td_generator_make(uint64_t seed, Device device, bool is_philox) {
    Engine engine = is_philox ? ENGINE_PHILOX : pytorch_engine(device);
    Generator *g = malloc(engine == ENGINE_TWISTER ? sizeof(TwisterGenerator) : sizeof(Generator));
    if (!g) return td_fail_out_of_memory();
    *g = (Generator){.references = 1, .engine = engine, .device = td_device_settled(device)};
    restart(g, engine, seed);
    return (uintptr_t)g;
}

void td_generator_retain(GeneratorHandle handle) {
    if (!is_default(handle)) atomic_fetch_add(&made_generator(handle)->references, 1);
}

void td_generator_release(GeneratorHandle handle) {
    if (!is_default(handle) && atomic_fetch_sub(&made_generator(handle)->references, 1) == 1)
        free(made_generator(handle));
}

static atomic_int process;
static void note_process(void) { process = getpid(); }

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_process);
    note_process();
}

// A lock that is held in another process's name was inherited by a fork, so nobody will release it.
static Generator *acquire(GeneratorHandle handle) {
    enum { YIELDS = 100, PAUSE_NANOSECONDS = 50000 };
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    Generator *g = find(handle);
    int self = atomic_load_explicit(&process, memory_order_relaxed);
    for (int64_t tries = 0; atomic_exchange(&g->holder, self) == self; tries++) {
        if (tries < YIELDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
    }
    return g;
}

Generator *td_generator_lock(GeneratorHandle handle) {
    Generator *g = acquire(handle);
    if (!g->is_seeded) restart(g, td_generator_engine(handle), td_entropy());
    return g;
}

void td_generator_unlock(Generator *g) {
    atomic_store_explicit(&g->holder, 0, memory_order_release);
}

void td_generator_seed(GeneratorHandle handle, uint64_t seed) {
    Generator *g = acquire(handle);
    restart(g, td_generator_engine(handle), seed);
    td_generator_unlock(g);
}

uint64_t td_generator_initial_seed(GeneratorHandle handle) {
    Generator *g = td_generator_lock(handle);
    uint64_t seed = g->seed;
    td_generator_unlock(g);
    return seed;
}

void td_seed_gpus(uint64_t seed) {
    for (GeneratorHandle gpu = FIRST_GPU_GENERATOR; gpu <= LAST_DEFAULT; gpu++)
        td_generator_seed(gpu, seed);
}

void td_seed_devices(uint64_t seed) {
    td_seed_gpus(seed);
    td_generator_seed(CPU_GENERATOR, seed);
}

// Where a sandbox forbids the system call, the time and the process still tell runs apart.
uint64_t td_entropy(void) {
    uint64_t bits;
    if (getentropy(&bits, sizeof bits) == 0) return bits;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    bits = (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
    return bits ^ (uint64_t)getpid() * 0x9e3779b97f4a7c15U;
}

bool td_seed_parse(const char *text, uint64_t *seed) {
    const char *digits = text + (*text == '-');
    char *end;
    errno = 0;
    *seed = digits == text ? strtoull(text, &end, 10) : (uint64_t)strtoll(text, &end, 10);
    if (*digits >= '0' && *digits <= '9' && !*end && !errno) return true;
    return td_fail("a seed is an integer from -2^63 to 2^64 - 1, and not `%s`", text);
}
