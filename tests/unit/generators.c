// Generators through the C API, and what no td program reaches: threads, forks, forged states, and
// the loops for other processors.
#include "runtime/include/td/jit.h"
#include "runtime/philox.h"
#include "runtime/random/engine.h"

#include <criterion/criterion.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) cr_assert_eq(call, TD_OK, "%s", td_last_error())
#define REFUSED(status, call, text)                                                                \
    cr_assert((call) == (status) && strstr(td_last_error(), text), "%s", td_last_error())

static const char program[] =
    "struct Model { noise: Generator, steps: i64 }\n"
    "fn plain() { rand([2]) }\n"
    "fn draw(g: Generator) { randint(0, 2 ** 62, [700], generator=g) }\n"
    "fn make(seed: i64) { let g = Generator(seed); rand([], generator=g); (g, g) }\n"
    "fn step(inout model: Model) { model.steps += 1; rand([], generator=model.noise) }\n"
    "fn replace(inout g: Generator) { g = Generator(1) }\n"
    "fn many(n: i64) {\n"
    "  var g = Generator(0)\n"
    "  for i in range(n) { g = Generator(i) }\n"
    "  while true { }\n"
    "}\n"
    "fn flips(g: Generator, p: f64) { bernoulli(p, [5], generator=g) }\n"
    "fn each(g: Generator, p: f64) { bernoulli(full([5], p), generator=g) }\n"
    "fn range_to(g: Generator, high: f64) { randint(0, i64(high), [5], generator=g) }\n"
    "fn choose(g: Generator, w: f64) { multinomial(full([5], w), 2, generator=g) }\n";

static td_module *module;
static void compile(void) {
    OK(td_compile_string("g.td", program, strlen(program), NULL, &module));
}
static void unload(void) { td_module_free(module); }
TestSuite(generators, .init = compile, .fini = unload);

static td_status try_call(const char *name, td_value *first, td_value *second, td_value **out) {
    td_function *function;
    td_status status = td_module_find(module, name, &function);
    int count = (first != NULL) + (second != NULL);
    return status ? status : td_call(function, (td_value *[]){first, second}, count, out);
}

static td_value *call(const char *name, td_value *argument) {
    td_value *result;
    OK(try_call(name, argument, NULL, &result));
    return result;
}

// The first element of a result, which is released.
static float first_of(td_value *result) {
    float x = *(float *)td_tensor_data(result);
    td_value_release(result);
    return x;
}

static td_value *generator(uint64_t seed, td_algorithm algorithm) {
    td_value *g;
    OK(td_generator_new(seed, td_cpu(), algorithm, &g));
    return g;
}

static td_value *state_of(const td_value *g) {
    td_value *state;
    OK(td_get_rng_state(g, &state));
    return state;
}

static void expect_state(const td_value *g, const td_value *state) {
    td_value *now = state_of(g);
    cr_assert_arr_eq(td_tensor_data(now), td_tensor_data(state), (size_t)*td_tensor_shape(state));
    td_value_release(now);
}

static uint64_t seed_of_gpu(int index) {
    td_value *g;
    uint64_t seed;
    OK(td_default_generator((td_device){TD_DEVICE_CUDA, index}, &g));
    OK(td_initial_seed(g, &seed));
    td_value_release(g);
    return seed;
}

Test(generators, the_nine_calls) {
    uint64_t seed, now;
    OK(td_manual_seed(NULL, 42));
    td_value *state = state_of(NULL), *states;
    cr_assert_eq(first_of(call("plain", NULL)), 0.88226926F);
    cr_assert_eq(seed_of_gpu(3), 42);
    OK(td_seed(NULL, &seed));
    OK(td_initial_seed(NULL, &now));
    cr_assert(now == seed && seed != 42 && seed_of_gpu(TD_CURRENT_GPU) == seed);
    OK(td_set_rng_state(NULL, state));
    OK(td_manual_seed_all(7));
    cr_assert_eq(seed_of_gpu(TD_MAX_GPU_INDEX), 7);
    OK(td_seed_all(&seed));
    cr_assert_eq(seed_of_gpu(1), seed);
    cr_assert_eq(first_of(call("plain", NULL)), 0.88226926F);
    OK(td_get_rng_state_all(&states));
    cr_assert_eq(td_tensor_shape(states)[0], td_device_count(TD_DEVICE_CUDA));
    OK(td_set_rng_state_all(states));
    REFUSED(TD_ERROR_ARGUMENT, td_manual_seed(state, 1), "expected a generator, but this is u8");
    REFUSED(TD_ERROR_ARGUMENT, td_set_rng_state_all(state), "must be u8[_, _]");
    td_value_release(states);
    td_value_release(state);
}

Test(generators, the_states_of_all_gpus_load_together_or_not_at_all) {
    uint64_t rows[2][2] = {{5, 4}, {6, 3}};
    td_value *states;
    OK(td_tensor_wrap(rows, TD_U8, 2, (int64_t[]){2, 16}, NULL, td_cpu(), 0, &states));
    OK(td_manual_seed_all(1));
    REFUSED(TD_ERROR_ARGUMENT, td_set_rng_state_all(states), "for cuda:1, this is not the state");
    cr_assert_eq(seed_of_gpu(0), 1);
    rows[1][1] = 8;
    OK(td_set_rng_state_all(states));
    cr_assert(seed_of_gpu(0) == 5 && seed_of_gpu(1) == 6 && seed_of_gpu(2) == 1);
    td_value_release(states);
}

Test(generators, they_pass_in_and_out_of_calls) {
    int64_t count = 0;
    td_value *seed, *steps, *model, *result;
    OK(td_int_new(42, &seed));
    td_value *pair = call("make", seed), *g = td_value_retain(td_tree_item(pair, 1));
    cr_assert_eq(td_value_kind(g), TD_KIND_GENERATOR);
    td_value_release(pair);
    OK(td_tensor_wrap(&count, TD_I64, 0, NULL, NULL, td_cpu(), 0, &steps));
    OK(td_struct_new(NULL, (const char *[]){"steps", "noise"}, (td_value *[]){steps, g}, 2,
                     &model));
    cr_assert_eq(first_of(call("step", model)), 0.91500396F);
    cr_assert_eq(first_of(call("step", model)), 0.38286376F);
    cr_assert_eq(count, 2);
    REFUSED(TD_ERROR_ARGUMENT, try_call("replace", g, NULL, &result), "other than its own");
    REFUSED(TD_ERROR_ARGUMENT, try_call("draw", seed, NULL, &result), "Generator");
    td_value *all[] = {seed, steps, model, g};
    for (int i = 0; i < 4; i++) td_value_release(all[i]);
}

Test(generators, a_forged_state_changes_nothing) {
    static const struct {
        td_algorithm algorithm;
        size_t offset, bytes;
        int fill;
        const char *reason;
    } forgeries[] = {
        {TD_ALGORITHM_TORCH, 8, 4, 0, "position"},
        {TD_ALGORITHM_TORCH, 8, 4, 255, "position"},
        {TD_ALGORITHM_TORCH, 9, 1, 3, "position"},
        {TD_ALGORITHM_TORCH, 16, 1, 255, "position"},
        {TD_ALGORITHM_TORCH, 16, 8, 255, "position"},
        {TD_ALGORITHM_TORCH, 12, 1, 0, "seeded"},
        {TD_ALGORITHM_TORCH, 28, 1, 1, "32 bits"},
        {TD_ALGORITHM_TORCH, 24, 4992, 0, "all zero"},
        {TD_ALGORITHM_TORCH, 5040, 1, 2, "flag"},
        {TD_ALGORITHM_PHILOX, 0, 1, 0, "tdphilox"},
        {TD_ALGORITHM_PHILOX, 8, 1, 2, "its version"},
    };
    for (size_t i = 0; i < sizeof forgeries / sizeof *forgeries; i++) {
        td_value *g = generator(1, forgeries[i].algorithm);
        td_value_release(call("draw", g));
        td_value *before = state_of(g), *forged = state_of(g);
        uint8_t *bytes = td_tensor_data(forged);
        bytes[forgeries[i].algorithm == TD_ALGORITHM_TORCH ? 0 : 16]++; // The seed.
        memset(bytes + forgeries[i].offset, forgeries[i].fill, forgeries[i].bytes);
        REFUSED(TD_ERROR_ARGUMENT, td_set_rng_state(g, forged), forgeries[i].reason);
        expect_state(g, before);
        td_value_release(forged);
        td_value_release(before);
        td_value_release(g);
    }
}

Test(generators, a_refused_draw_changes_nothing) {
    const char *names[] = {"flips", "each", "range_to", "choose"};
    td_value *negative, *result;
    OK(td_float_new(-0.5, &negative));
    for (td_algorithm algorithm = 0; algorithm <= TD_ALGORITHM_PHILOX; algorithm++) {
        td_value *g = generator(1, algorithm), *before = state_of(g);
        for (int i = 0; i < 4; i++) {
            cr_assert_eq(try_call(names[i], g, negative, &result), TD_ERROR_RUN, "%s", names[i]);
            expect_state(g, before);
        }
        td_value_release(before);
        td_value_release(g);
    }
    td_value_release(negative);
}

enum { THREADS = 4, CALLS = 100, DRAWN = 700, TOTAL = THREADS * CALLS * DRAWN };

typedef struct {
    td_value *generator;
    int64_t *out;
} Share;

static void *draw_share(void *data) {
    const Share *share = data;
    for (int64_t i = 0; i < CALLS; i++) {
        td_value *result;
        if (try_call("draw", share->generator, NULL, &result) != TD_OK) break;
        memcpy(share->out + i * DRAWN, td_tensor_data(result), DRAWN * sizeof(int64_t));
        td_value_release(result);
    }
    return NULL;
}

static int by_first(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

// All the draws from one generator, in an order that does not depend on who made which.
static int64_t *sorted_draws(td_algorithm algorithm, bool at_once) {
    td_value *g = generator(3, algorithm);
    int64_t *all = calloc(TOTAL, sizeof *all);
    pthread_t threads[THREADS];
    Share shares[THREADS];
    for (int64_t i = 0; i < THREADS; i++) {
        shares[i] = (Share){g, all + i * CALLS * DRAWN};
        cr_assert_eq(pthread_create(&threads[i], NULL, draw_share, &shares[i]), 0);
        if (!at_once) pthread_join(threads[i], NULL);
    }
    for (int i = 0; at_once && i < THREADS; i++) pthread_join(threads[i], NULL);
    td_value_release(g);
    qsort(all, TOTAL / DRAWN, DRAWN * sizeof *all, by_first);
    return all;
}

Test(generators, threads_divide_one_stream_among_them) {
    for (td_algorithm algorithm = 0; algorithm <= TD_ALGORITHM_PHILOX; algorithm++) {
        int64_t *together = sorted_draws(algorithm, true),
                *in_turn = sorted_draws(algorithm, false);
        cr_assert_eq(memcmp(together, in_turn, TOTAL * sizeof *together), 0);
        for (int i = DRAWN; i < TOTAL; i += DRAWN) cr_assert_lt(together[i - DRAWN], together[i]);
        free(together);
        free(in_turn);
    }
}

Test(generators, a_child_does_not_wait_for_its_parents_lock) {
    Generator *held = td_generator_lock(CPU_GENERATOR);
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        td_generator_seed(CPU_GENERATOR, 5);
        _exit((int)td_generator_initial_seed(CPU_GENERATOR));
    }
    td_generator_unlock(held);
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert(WIFEXITED(status) && WEXITSTATUS(status) == 5);
}

static bool note_memory(void *most) {
    size_t used = mallinfo2().uordblks;
    if (used > *(size_t *)most) *(size_t *)most = used;
    return true;
}

// An interrupt's poll looks at the heap in the middle of the call, and then ends it.
Test(generators, a_loop_of_them_takes_bounded_memory) {
    size_t most = 0;
    td_value *count, *result;
    td_interrupt *interrupt;
    OK(td_int_new(1000000, &count));
    OK(td_interrupt_new(note_memory, &most, &interrupt));
    td_interrupt_attach(interrupt);
    cr_assert_eq(try_call("many", count, NULL, &result), TD_INTERRUPTED);
    size_t before = most = mallinfo2().uordblks;
    for (int i = 0; i < 3; i++)
        cr_assert_eq(try_call("many", count, NULL, &result), TD_INTERRUPTED);
    cr_assert_leq(most, before + 8 * sizeof(TwisterGenerator));
    td_interrupt_free(interrupt);
    td_value_release(count);
}

Test(generator_loops, philox_gives_the_published_block) {
    const uint32_t known[] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
    for (uint64_t i = 0; i < 4; i++) cr_assert_eq(philox_word(0, 0, i), known[i]);
}

typedef struct {
    Twister twister;
    uint32_t tempered[TWISTER_WORDS + LANES_SLACK];
    float floats[TWISTER_WORDS];
    double doubles[TWISTER_WORDS / 2];
} Trial;

static void run_loops(const Lanes *lanes, Trial *t, int count) {
    lanes->refill(t->twister.words);
    lanes->temper(t->twister.words, TWISTER_WORDS, t->tempered);
    lanes->to_doubles(t->tempered, count / 2, -0.3, 2.0001, t->doubles);
    lanes->to_floats(t->twister.words, count, 0.1F, 0.7F, t->floats);
    lanes->to_floats(t->twister.words, count / 2, 0, 1, t->floats);
    lanes->to_normals(t->floats, count / 2 / NORMAL_GROUP, 0.3F, 1.7F);
}

Test(generator_loops, every_set_gives_the_same_bits) {
    if (td_lanes() == &td_portable_lanes) cr_skip_test("this processor runs only the portable set");
    static Trial fast, portable;
    td_twister_seed(&fast.twister, 1);
    td_twister_seed(&portable.twister, 1);
    for (int count = 0; count <= TWISTER_WORDS; count++) {
        run_loops(td_lanes(), &fast, count);
        run_loops(&td_portable_lanes, &portable, count);
        size_t bytes = sizeof fast - offsetof(Trial, tempered);
        cr_assert_eq(memcmp(fast.tempered, portable.tempered, bytes), 0, "with %d", count);
    }
}
