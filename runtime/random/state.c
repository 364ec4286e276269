// A generator's state as bytes: PyTorch's two formats, and ours for Philox.
//
// A state may come from anywhere, so it is checked whole before any of it reaches the generator.
#include "runtime/random/engine.h"

#include "runtime/error.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "states are little-endian");

typedef struct {
    uint64_t seed;
    int32_t left, is_seeded;
    uint64_t next;
    uint64_t words[TWISTER_WORDS];
    double unused, spare, also_unused;
    int32_t has_spare, padding;
    float float_spare;
    uint8_t has_float_spare, last_padding[3];
} TwisterState;

typedef struct {
    uint64_t seed, offset;
} GpuState;

typedef struct {
    char magic[8];
    uint64_t version, seed, draws;
} PhiloxState;

_Static_assert(sizeof(TwisterState) == 5056 && sizeof(GpuState) == GPU_STATE_BYTES &&
                   sizeof(PhiloxState) == 32,
               "the formats have no gaps");

static const PhiloxState philox_header = {.magic = {'t', 'd', 'p', 'h', 'i', 'l', 'o', 'x'},
                                          .version = 1};

static const struct {
    const char *name;
    int bytes;
} formats[] = {[ENGINE_TWISTER] = {"a CPU generator", sizeof(TwisterState)},
               [ENGINE_GPU] = {"a GPU generator", sizeof(GpuState)},
               [ENGINE_PHILOX] = {"a philox generator", sizeof(PhiloxState)}};

typedef union {
    TwisterState twister;
    GpuState gpu;
    PhiloxState philox;
} State;

int64_t td_state_bytes(GeneratorHandle handle) {
    return formats[td_generator_engine(handle)].bytes;
}

static void save_twister(Generator *g, TwisterState *s) {
    const Twister *t = twister_of(g);
    *s = (TwisterState){.seed = g->seed,
                        .left = t->left,
                        .is_seeded = 1,
                        .next = (uint64_t)t->next,
                        .spare = t->has_spare ? t->spare : 0,
                        .has_spare = t->has_spare,
                        .float_spare = t->has_float_spare ? t->float_spare : 0,
                        .has_float_spare = t->has_float_spare};
    for (int i = 0; i < TWISTER_WORDS; i++) s->words[i] = t->words[i];
}

void td_state_save(GeneratorHandle handle, uint8_t *state) {
    Engine engine = td_generator_engine(handle);
    State s;
    Generator *g = td_generator_lock(handle);
    if (engine == ENGINE_TWISTER) {
        save_twister(g, &s.twister);
    } else if (engine == ENGINE_GPU) {
        s.gpu = (GpuState){g->seed, g->counter};
    } else {
        s.philox = philox_header;
        s.philox.seed = g->seed;
        s.philox.draws = g->counter;
    }
    td_generator_unlock(g);
    memcpy(state, &s, (size_t)formats[engine].bytes);
}

static const char *twister_fault(const TwisterState *s) {
    if (s->is_seeded != 1) return "it is not marked as seeded";
    if (s->left < 1 || s->left > TWISTER_WORDS || s->next > (uint64_t)(TWISTER_WORDS + 1 - s->left))
        return "its position lies outside its words";
    uint64_t used_bits = s->words[0] & ~UINT64_C(0x7fffffff); // A refill ignores the rest.
    for (int i = 1; i < TWISTER_WORDS; i++) used_bits |= s->words[i];
    if (used_bits >> 32) return "it has a word of more than 32 bits";
    if (!used_bits) return "its words are all zero";
    if ((uint32_t)s->has_spare > 1 || s->has_float_spare > 1) return "a flag is neither 0 nor 1";
    return s->has_spare && !isfinite(s->spare) ? "its spare normal number is not finite" : NULL;
}

static const char *fault(Engine engine, const State *s) {
    if (engine == ENGINE_TWISTER) return twister_fault(&s->twister);
    if (engine == ENGINE_GPU) return s->gpu.offset % 4 ? "its offset is not a multiple of 4" : NULL;
    if (memcmp(s->philox.magic, philox_header.magic, sizeof philox_header.magic) != 0)
        return "it does not start with `tdphilox`";
    return s->philox.version == philox_header.version ? NULL : "its version is not 1";
}

static bool decode(Engine engine, const void *data, int64_t bytes, State *s) {
    bool is_seed_alone = engine == ENGINE_GPU && bytes == sizeof s->gpu.seed;
    if (bytes != formats[engine].bytes && !is_seed_alone)
        return td_fail("the state of %s has %d bytes, but this one has %lld", formats[engine].name,
                       formats[engine].bytes, (long long)bytes);
    s->gpu.offset = 0;
    memcpy(s, data, (size_t)bytes);
    const char *reason = fault(engine, s);
    return !reason || td_fail("this is not the state of %s: %s", formats[engine].name, reason);
}

static void install_twister(Generator *g, const TwisterState *s) {
    Twister *t = twister_of(g);
    *t = (Twister){.left = s->left,
                   .next = (int)s->next,
                   .has_spare = s->has_spare,
                   .has_float_spare = s->has_float_spare,
                   .spare = s->spare,
                   .float_spare = s->float_spare};
    for (int i = 0; i < TWISTER_WORDS; i++) t->words[i] = (uint32_t)s->words[i];
    g->seed = s->seed;
}

static void install(GeneratorHandle handle, const State *s) {
    Engine engine = td_generator_engine(handle);
    Generator *g = td_generator_lock(handle);
    if (engine == ENGINE_TWISTER) {
        install_twister(g, &s->twister);
    } else {
        g->seed = engine == ENGINE_GPU ? s->gpu.seed : s->philox.seed;
        g->counter = engine == ENGINE_GPU ? s->gpu.offset : s->philox.draws;
    }
    td_generator_unlock(g);
}

bool td_state_load(GeneratorHandle handle, const Tensor *state) {
    if (state->dtype != DT_U8 || state->rank != 1)
        return td_fail("a state must be u8[_], but this is %s", td_tensor_type(state).text);
    State s;
    if (!decode(td_generator_engine(handle), state->data, state->sizes[0], &s)) return false;
    install(handle, &s);
    return true;
}

void td_state_save_gpus(int count, uint8_t *states) {
    for (int gpu = 0; gpu < count; gpu++, states += GPU_STATE_BYTES)
        td_state_save(FIRST_GPU_GENERATOR + gpu, states);
}

bool td_state_load_gpus(const Tensor *states) {
    if (states->dtype != DT_U8 || states->rank != 2)
        return td_fail("the states must be u8[_, _], but these are %s",
                       td_tensor_type(states).text);
    int64_t count = states->sizes[0], bytes = states->sizes[1];
    if (count > TD_MAX_GPU_INDEX + 1)
        return td_fail("there are at most %d GPUs, but these are %lld states", TD_MAX_GPU_INDEX + 1,
                       (long long)count);
    GpuState rows[TD_MAX_GPU_INDEX + 1];
    State s;
    for (int gpu = 0; gpu < count; gpu++) {
        if (!decode(ENGINE_GPU, (const uint8_t *)states->data + gpu * bytes, bytes, &s))
            return td_fail("for cuda:%d, %s", gpu, td_last_error());
        rows[gpu] = s.gpu;
    }
    for (int gpu = 0; gpu < count; gpu++) {
        s.gpu = rows[gpu];
        install(FIRST_GPU_GENERATOR + gpu, &s);
    }
    return true;
}
