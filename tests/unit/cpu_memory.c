// Loads, stores, gathers and scatters. Each access runs against both ends of a stretch of memory
// that lies between unmapped pages, so touching anything beyond its live lanes is a crash.
#include "cpu_harness.h"

#include <sys/mman.h>

enum { ARENA_BYTES = 1 << 16, WIDEST = 32, FAR = 1 << 20 };

typedef struct {
    DType t;
    int lanes;
    int stride; // Unless there is an index type.
    bool is_indexed, is_masked, is_store;
    DType index_type;
} Access;

// The buffers are the address, the mask, the indices and the lanes' values.
static void add_access(Bench *b, const Access *a) {
    begin_case(b);
    Step *address = b->buffers[0],
         *mask = a->is_masked ? load(b, b->buffers[1], DT_BOOL, a->lanes) : NULL;
    Step *indices = a->is_indexed ? load(b, b->buffers[2], a->index_type, a->lanes) : NULL;
    Step *x = a->is_store ? load(b, b->buffers[3], a->t, a->lanes) : NULL;
    if (x && indices)
        EFFECT(b, SCATTER, address, mask, indices, x);
    else if (x)
        numbered(EFFECT(b, STORE, address, mask, x), a->stride);
    else if (indices)
        store(b, b->buffers[3], STEP(b, GATHER, a->t, a->lanes, address, mask, indices));
    else
        store(b, b->buffers[3], numbered(STEP(b, LOAD, a->t, a->lanes, address, mask), a->stride));
}

// Small numbers, so that every type holds them and a bool is sometimes neither 0 nor 1.
static void fill(void *memory, DType t, int count, uint64_t *state) {
    for (int i = 0; i < count; i++) {
        Scalar n = {.i = (int64_t)(next_random(state) % (t == DT_BOOL ? 3 : 100))};
        td_element_store(t == DT_BOOL ? DT_U8 : t, memory, i,
                         dtype_is_float(t) ? (Scalar){.f = (double)n.i} : n);
    }
}

typedef struct {
    uint8_t mask[WIDEST];
    int64_t places[WIDEST], lowest, highest; // The last two are of live lanes.
} Pattern;

// Round 0 has all lanes live, round 1 none, and the others some.
static Pattern new_pattern(const Access *a, int round, uint64_t *state) {
    Pattern p = {.lowest = INT64_MAX, .highest = INT64_MIN};
    for (int i = 0; i < a->lanes; i++) {
        p.mask[i] = !a->is_masked || round == 0 || (round > 1 && next_random(state) % 2);
        p.places[i] = !a->is_indexed ? (int64_t)i * a->stride
                      : p.mask[i]    ? (int64_t)(next_random(state) % 24) - 12
                                     : FAR;
        if (p.mask[i] && p.places[i] < p.lowest) p.lowest = p.places[i];
        if (p.mask[i] && p.places[i] > p.highest) p.highest = p.places[i];
    }
    if (p.lowest > p.highest) p.highest = (p.lowest = 1) - 1;
    return p;
}

static bool access_is_right(Bench *b, int position, const Access *a, char *arena, int round) {
    uint64_t state = round;
    Pattern p = new_pattern(a, round / 2, &state);
    int64_t bytes = dtype_bytes(a->t), span = p.highest - p.lowest + 1;
    char *start = round % 2 ? arena : arena + ARENA_BYTES - span * bytes;
    Scalar indices[WIDEST], lanes[WIDEST], expected[WIDEST * 16];
    fill(start, a->t, (int)span, &state);
    fill(lanes, a->t, a->lanes, &state);
    memcpy(expected, start, span * bytes);
    for (int i = 0; i < a->lanes; i++) {
        td_element_store(a->index_type, indices, i, (Scalar){.i = p.places[i]});
        if (a->is_store && p.mask[i])
            td_element_store(a->t, expected, p.places[i] - p.lowest,
                             td_element_load(a->t, lanes, i));
    }
    run_case(b, position, (void *[]){start - p.lowest * bytes, p.mask, indices, lanes}, 0);
    for (int i = 0; i < a->lanes && !a->is_store; i++) {
        Scalar element =
            p.mask[i] ? td_element_load(a->t, start, p.places[i] - p.lowest) : (Scalar){0};
        if (!is_same(a->t, td_element_load(a->t, lanes, i), element)) return false;
    }
    return memcmp(start, expected, span * bytes) == 0;
}

// The arena is the middle third.
static char *guarded_pages(void) {
    char *pages = mmap(NULL, 3 * ARENA_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(pages, MAP_FAILED);
    cr_assert_eq(mprotect(pages + ARENA_BYTES, ARENA_BYTES, PROT_READ | PROT_WRITE), 0);
    return pages;
}

static void check_accesses(Bench *b, bool is_store) {
    static const DType types[] = {DT_BOOL, DT_BF16, DT_F32, DT_I64};
    static const int lane_counts[] = {1, 4, 16}, strides[] = {1, -1, 0, 2, -3, 4, 11};
    VEC(Access) accesses = {0};
    for (int i = 0; i < 2 * COUNT_OF(types) * COUNT_OF(lane_counts); i++)
        for (int j = 0; j < COUNT_OF(strides) + 2; j++) {
            Access a = {.t = types[i / 2 % COUNT_OF(types)],
                        .lanes = lane_counts[i / 2 / COUNT_OF(types)],
                        .stride = strides[j % COUNT_OF(strides)],
                        .is_indexed = j >= COUNT_OF(strides),
                        .is_masked = i % 2,
                        .is_store = is_store,
                        .index_type = j % 2 ? DT_I32 : DT_I64};
            VEC_PUSH(b->c, accesses, a);
            add_access(b, &a);
        }
    compile_bench(b);
    char *pages = guarded_pages();
    VEC_EACH (a, accesses) {
        bool is_right = true;
        for (int round = 0; round < 12; round++)
            is_right &= access_is_right(b, a_at, &a, pages + ARENA_BYTES, round);
        cr_expect(is_right, "for %s:\n%s", b->target->name,
                  routine_text(b->c, b->module.routines.items[a_at]));
    }
    munmap(pages, 3 * ARENA_BYTES);
}

static void check_loads(Bench *b) { check_accesses(b, false); }
static void check_stores(Bench *b) { check_accesses(b, true); }

Test(cpu_memory, loads_and_gathers) { on_runnable_levels(check_loads); }
Test(cpu_memory, stores_and_scatters) { on_runnable_levels(check_stores); }

// A member of whole groups, or with a `member` of -1 a strided load. The bytes are stored as they
// are, and widened, which the back end does in other ways.
static Step *add_channel(Bench *b, int lanes, int size, int member) {
    begin_case(b);
    Step *x = numbered(member < 0 ? STEP(b, LOAD, DT_U8, lanes, b->buffers[0], NULL)
                                  : STEP(b, MEMBER, DT_U8, lanes, b->buffers[0]),
                       size);
    x->constant.i = member < 0 ? 0 : member;
    store(b, b->buffers[1], x);
    store(b, b->buffers[2], STEP(b, CAST, DT_I16, lanes, x));
    store(b, b->buffers[3], STEP(b, CAST, DT_I32, lanes, x));
    return x;
}

static bool channel_is_right(Bench *b, int position, const Step *x, uint8_t *groups) {
    uint8_t bytes[MOST_LANES];
    int16_t shorts[MOST_LANES];
    int32_t words[MOST_LANES];
    run_case(b, position, (void *[]){groups, bytes, shorts, words}, 0);
    for (int i = 0; i < x->lanes; i++) {
        int right = groups[i * x->number + x->constant.i];
        if (bytes[i] != right || shorts[i] != right || words[i] != right) return false;
    }
    return true;
}

static void check_channels(Bench *b) {
    StepList loads = {0};
    for (int lanes = 2; lanes <= 128; lanes *= 2)
        for (int size = 2; size <= 4; size++)
            for (int member = -1; member < size; member++)
                VEC_PUSH(b->c, loads, add_channel(b, lanes, size, member));
    compile_bench(b);
    uint8_t *pages = (uint8_t *)guarded_pages(), *arena = pages + ARENA_BYTES;
    for (int i = 0; i < ARENA_BYTES; i++) arena[i] = (uint8_t)(7 * i);
    VEC_EACH (x, loads) {
        int64_t span = (x->lanes - 1) * x->number + (x->kind == STEP_LOAD ? 1 : x->number);
        cr_expect(channel_is_right(b, x_at, x, arena) &&
                      channel_is_right(b, x_at, x, arena + ARENA_BYTES - span),
                  "for %s:\n%s", b->target->name,
                  routine_text(b->c, b->module.routines.items[x_at]));
    }
    munmap(pages, 3 * ARENA_BYTES);
}

Test(cpu_memory, channels_of_bytes) { on_runnable_levels(check_channels); }

static void check_streaming(Bench *b) {
    begin_case(b);
    EFFECT(b, PREFETCH, constant(b, DT_PTR, 1, (Scalar){0}))->number = 2;
    store(b, b->buffers[0], leaf(b, STEP_IOTA, DT_I32, 32))->flag = true;
    compile_bench(b);
    _Alignas(64) int32_t out[32];
    run_case(b, 0, (void *[BUFFERS]){out}, 0);
    for (int i = 0; i < 32; i++) cr_expect_eq(out[i], i);
    if (b->target->isa == ISA_PORTABLE) return;
    const char *assembly = cpu_assembly(b->c, &b->module, b->target);
    cr_expect(strstr(assembly, "movnt") && strstr(assembly, "sfence") &&
                  strstr(assembly, "prefetcht1"),
              "%s", assembly);
}

Test(cpu_memory, streaming_stores_are_fenced) { on_runnable_levels(check_streaming); }

static void check_stack_and_data(Bench *b) {
    static const int16_t table[4] = {5, -6, 7, 8};
    begin_case(b);
    Step *data = numbered(leaf(b, STEP_DATA, DT_PTR, 1), sizeof table);
    data->data = table;
    Step *stack = numbered(leaf(b, STEP_STACK, DT_PTR, 1), 100000);
    store(b, stack, load(b, data, DT_I16, 4));
    store(b, b->buffers[0], load(b, element_at(b, stack, DT_I16, b->number), DT_I16, 1));
    store(b, b->buffers[1], STEP(b, CAST, DT_I64, 1, stack));
    compile_bench(b);
    int16_t element;
    int64_t address;
    run_case(b, 0, (void *[BUFFERS]){&element, &address}, 1);
    cr_expect_eq(element, -6);
    cr_expect_eq(address % 64, 0);
}

Test(cpu_memory, stack_and_data) { on_runnable_levels(check_stack_and_data); }
