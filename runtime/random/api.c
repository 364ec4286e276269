// The generator calls of td/runtime.h.
#include "runtime/datum.h"
#include "runtime/error.h"
#include "runtime/host/names.h"
#include "runtime/move.h"
#include "runtime/random/generator.h"

// A NULL generator is the CPU's default one. Gives 0 after a failure.
static GeneratorHandle handle_of(const td_value *generator) {
    if (!generator) return CPU_GENERATOR;
    if (generator->kind == DATUM_GENERATOR) return generator->generator;
    return td_fail("expected a generator, but this is %s", td_datum_type(generator).text);
}

static td_status status_of(bool ok) { return ok ? TD_OK : td_failure(TD_ERROR_ARGUMENT); }

td_status td_generator_new(uint64_t seed, td_device device, td_algorithm algorithm,
                           td_value **out) {
    TD_REQUIRE_OUT(out);
    if (!td_check_device(device)) return td_failure(TD_ERROR_DEVICE);
    if (algorithm != TD_ALGORITHM_TORCH && algorithm != TD_ALGORITHM_PHILOX)
        return TD_REFUSE(TD_ERROR_ARGUMENT, "%d is not a td_algorithm", (int)algorithm);
    GeneratorHandle handle = td_generator_make(seed, device, algorithm == TD_ALGORITHM_PHILOX);
    Datum *datum = handle ? td_datum_generator(handle) : NULL;
    td_generator_release(handle);
    return td_datum_give(datum, out);
}

td_status td_default_generator(td_device device, td_value **out) {
    TD_REQUIRE_OUT(out);
    if (!td_check_device(device)) return td_failure(TD_ERROR_DEVICE);
    return td_datum_give(td_datum_generator(td_generator_of(device)), out);
}

td_algorithm td_generator_algorithm(const td_value *generator) {
    bool is_generator = td_value_kind(generator) == TD_KIND_GENERATOR;
    return is_generator && td_generator_is_philox(generator->generator) ? TD_ALGORITHM_PHILOX
                                                                        : TD_ALGORITHM_TORCH;
}

td_status td_manual_seed(td_value *generator, uint64_t seed) {
    GeneratorHandle handle = handle_of(generator);
    if (!generator) td_seed_gpus(seed);
    if (handle) td_generator_seed(handle, seed);
    return status_of(handle);
}

td_status td_manual_seed_all(uint64_t seed) {
    td_seed_gpus(seed);
    return TD_OK;
}

td_status td_seed(td_value *generator, uint64_t *out) {
    uint64_t seed = td_entropy();
    td_status status = td_manual_seed(generator, seed);
    if (out) *out = status == TD_OK ? seed : 0;
    return status;
}

td_status td_seed_all(uint64_t *out) {
    uint64_t seed = td_entropy();
    if (out) *out = seed;
    return td_manual_seed_all(seed);
}

td_status td_initial_seed(const td_value *generator, uint64_t *out) {
    TD_REQUIRE(out);
    GeneratorHandle handle = handle_of(generator);
    *out = handle ? td_generator_initial_seed(handle) : 0;
    return status_of(handle);
}

td_status td_get_rng_state(const td_value *generator, td_value **out) {
    TD_REQUIRE_OUT(out);
    GeneratorHandle handle = handle_of(generator);
    if (!handle) return status_of(false);
    int64_t bytes = td_state_bytes(handle);
    Datum *state = td_datum_tensor(DT_U8, 1, &bytes, NULL);
    if (state) td_state_save(handle, state->tensor.data);
    return td_datum_give(state, out);
}

td_status td_get_rng_state_all(td_value **out) {
    TD_REQUIRE_OUT(out);
    int count = td_device_count(TD_DEVICE_CUDA);
    Datum *states = td_datum_tensor(DT_U8, 2, (int64_t[]){count, GPU_STATE_BYTES}, NULL);
    if (states) td_state_save_gpus(count, states->tensor.data);
    return td_datum_give(states, out);
}

// A new reference to a dense tensor with the same elements.
static Datum *dense_state(const Datum *state) {
    if (state->kind != DATUM_TENSOR) {
        td_fail("a state must be a tensor, but this is %s", td_datum_type(state).text);
        return NULL;
    }
    return td_datum_move(state, ON_CPU, true);
}

td_status td_set_rng_state(td_value *generator, const td_value *state) {
    TD_REQUIRE(state);
    GeneratorHandle handle = handle_of(generator);
    Datum *dense = handle ? dense_state(state) : NULL;
    bool ok = dense && td_state_load(handle, &dense->tensor);
    td_datum_free(dense);
    return status_of(ok);
}

td_status td_set_rng_state_all(const td_value *states) {
    TD_REQUIRE(states);
    Datum *dense = dense_state(states);
    bool ok = dense && td_state_load_gpus(&dense->tensor);
    td_datum_free(dense);
    return status_of(ok);
}
