// Generator states. One that is accepted can be drawn from, and saved again.
#include "runtime/datum.h"
#include "runtime/worker.h"
#include "tests/fuzz/fuzz.h"

static void draw_from(const td_value *generator) {
    enum { COUNT = 700 }; // More than the twister holds at once.
    float numbers[COUNT];
    Call call = {0};
    Worker *worker = td_call_begin(&call);
    // As a DrawRequest, with a tag before each that nothing reads.
    Scalar values[] = {{0}, {.i = (int64_t)generator->generator},
                       {0}, {.i = COUNT},
                       {0}, {.i = DT_F32},
                       {0}, {.f = 0},
                       {0}, {.f = 1}};
    REQUIRE(td_rt_normal(worker, NULL, values, &(Scalar){.p = numbers}) == 0);
    values[3].i = 3; // A few are drawn in another way, with a spare one in the state.
    REQUIRE(td_rt_normal(worker, NULL, values, &(Scalar){.p = numbers}) == 0);
    td_call_end(worker);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    td_value *state, *generator, *saved;
    REQUIRE(td_tensor_wrap(data, TD_U8, 1, &(int64_t){(int64_t)size}, NULL, td_cpu(), 0, &state) ==
            TD_OK);
    for (int kind = 0; kind < 3; kind++) {
        td_device device = kind == 2 ? (td_device){TD_DEVICE_CUDA, 0} : td_cpu();
        REQUIRE(td_generator_new(1, device, kind == 1 ? TD_ALGORITHM_PHILOX : TD_ALGORITHM_TORCH,
                                 &generator) == TD_OK);
        if (td_set_rng_state(generator, state) == TD_OK) {
            if (kind == 0) draw_from(generator);
            REQUIRE(td_get_rng_state(generator, &saved) == TD_OK);
            REQUIRE(td_set_rng_state(generator, saved) == TD_OK);
            td_value_release(saved);
        }
        td_value_release(generator);
    }
    td_value_release(state);
    return 0;
}
