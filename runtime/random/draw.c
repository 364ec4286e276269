// PyTorch's CPU distributions, each a RuntimeEffect that fills one tensor.
//
// A draw holds the generator while it takes its words, so draws on several threads never overlap.
// Costly work on those words comes afterwards, on all threads.
#include "runtime/random/engine.h"

#include "runtime/pool.h"
#include "runtime/worker.h"

#include <math.h>
#include <string.h>

enum { CHUNK = 512, CHUNK_ROOM = 2 * CHUNK + LANES_SLACK };

typedef struct {
    Twister *twister;
    int64_t count;
    DType dtype;
    Scalar first, second; // The distribution's parameters.
    void *out;
    void *tail; // Room for one more group of the result's type.
} Draw;

// Fills the `count` elements from `start` on, which are at most a chunk.
typedef void ChunkFiller(const Draw *d, int64_t start, int count);

static void in_chunks(const Draw *d, int64_t total, ChunkFiller *fill) {
    for (int64_t start = 0; start < total; start += CHUNK)
        fill(d, start, (int)(total - start < CHUNK ? total - start : CHUNK));
}

static uint64_t long_at(const uint32_t *words, ptrdiff_t i) {
    return (uint64_t)words[2 * i] << 32 | words[2 * i + 1];
}

static void unit_doubles(Twister *t, int count, double *out) {
    uint32_t words[CHUNK_ROOM];
    td_twister_draw(t, 2 * count, words);
    td_lanes()->to_doubles(words, count, 0, 1, out);
}

static double rounded(DType t, double x) {
    return td_element_convert((Scalar){.f = x}, DT_F64, t).f;
}

// PyTorch rounds a double to a half float by way of a float.
static void store(DType t, void *out, int64_t position, double x) {
    if (t == DT_F32)
        ((float *)out)[position] = (float)x;
    else
        td_element_store(t, out, position, (Scalar){.f = t == DT_F64 ? x : (float)x});
}

// The commonest draw goes from the twister's own words to the result in one pass.
static void uniform_floats(const Draw *d) {
    float low = (float)d->first.f, span = (float)d->second.f - low;
    for (int64_t done = 0; done < d->count;) {
        const uint32_t *words;
        int run = td_twister_take(d->twister, d->count - done, &words);
        td_lanes()->to_floats(words, run, low, span, (float *)d->out + done);
        done += run;
    }
}

static void uniform_chunk(const Draw *d, int64_t start, int count) {
    uint32_t words[CHUNK_ROOM];
    double low = d->first.f, span = d->second.f - low;
    td_twister_draw(d->twister, d->dtype == DT_F64 ? 2 * count : count, words);
    if (d->dtype == DT_F64) {
        td_lanes()->to_doubles(words, count, low, span, (double *)d->out + start);
        return;
    }
    uint32_t steps = d->dtype == DT_F16 ? 1 << 11 : 1 << 8;
    float step = (float)rounded(d->dtype, (float)span) / (float)steps;
    for (int i = 0; i < count; i++)
        store(d->dtype, d->out, start + i, fmaf((float)(words[i] % steps), step, (float)low));
}

static void draw_uniform(Draw *d) {
    if (d->dtype == DT_F32)
        uniform_floats(d);
    else
        in_chunks(d, d->count, uniform_chunk);
}

static void draw_units(const Draw *d, int64_t count, void *out) {
    draw_uniform(&(Draw){d->twister, count, d->dtype, {.f = 0}, {.f = 1}, out, NULL});
}

// What a tensor of probabilities is compared with, and what picks samples with replacement.
static void draw_thresholds(Draw *d) { draw_units(d, d->count, d->out); }
static void draw_picks(Draw *d) { draw_units(d, d->count, d->out); }

// Less than a group is made pair by pair, in f64.
static void draw_few_normals(const Draw *d) {
    Twister *t = d->twister;
    for (int64_t i = 0; i < d->count; i++) {
        double z = t->spare, u[2];
        if (!t->has_spare) {
            unit_doubles(t, 2, u);
            double radius = sqrt(-2 * log1p(-u[1])), angle = 2 * M_PI * u[0];
            z = radius * cos(angle);
            t->spare = radius * sin(angle);
        }
        t->has_spare = !t->has_spare;
        store(d->dtype, d->out, i, fma(z, d->second.f, d->first.f));
    }
}

// Otherwise this only takes uniform numbers, which finish_normals transforms.
static void draw_normal(Draw *d) {
    if (d->count < NORMAL_GROUP) {
        draw_few_normals(d);
        return;
    }
    draw_units(d, d->count, d->out);
    if (d->count % NORMAL_GROUP) draw_units(d, NORMAL_GROUP, d->tail);
}

static void double_normals(const Draw *d, double *group) {
    for (double *at = group; at < group + NORMAL_GROUP / 2; at++) {
        double radius = sqrt(-2 * log(1 - *at)), angle = 2 * M_PI * at[NORMAL_GROUP / 2];
        *at = fma(radius * cos(angle), d->second.f, d->first.f);
        at[NORMAL_GROUP / 2] = fma(radius * sin(angle), d->second.f, d->first.f);
    }
}

static float half(DType t, float x) { return (float)rounded(t, x); }

// Every step rounds to the half float.
static void half_normals(const Draw *d, uint16_t *group) {
    enum { HALF = NORMAL_GROUP / 2 };
    DType t = d->dtype;
    float mean = half(t, (float)d->first.f), std = half(t, (float)d->second.f);
    for (int i = 0; i < HALF; i++) {
        float u = (float)td_element_load(t, group, i).f;
        float radius = half(t, sqrtf(-2 * half(t, logf(1 - u))));
        float angle = half(t, (float)(2 * M_PI * td_element_load(t, group, i + HALF).f));
        for (int side = 0; side < 2; side++) {
            float z = half(t, radius * half(t, side ? sinf(angle) : cosf(angle)));
            store(t, group, i + side * HALF, half(t, z * std) + mean);
        }
    }
}

static void transform_groups(const Draw *d, void *data, int64_t begin, int64_t end) {
    enum { GROUPS_IN_CACHE = 128 };
    for (int64_t group = begin, run = 1; group < end; group += run) {
        void *at = (char *)data + group * NORMAL_GROUP * dtype_bytes(d->dtype);
        if (d->dtype == DT_F32) {
            run = end - group < GROUPS_IN_CACHE ? end - group : GROUPS_IN_CACHE;
            td_lanes()->to_normals(at, run, (float)d->first.f, (float)d->second.f);
        } else if (d->dtype == DT_F64) {
            double_normals(d, at);
        } else {
            half_normals(d, at);
        }
    }
}

static int64_t normal_kernel(Worker *worker, const Scalar *captures, int64_t begin, int64_t end) {
    (void)worker;
    const Draw *d = captures->p;
    transform_groups(d, d->out, begin, end);
    return 0;
}

static int64_t finish_normals(Worker *worker, Draw *d) {
    enum { FLOAT_GROUP_CYCLES = 30, OTHER_GROUP_CYCLES = 600 };
    if (d->count < NORMAL_GROUP) return 0;
    const Scalar capture = {.p = d};
    int64_t groups = d->count / NORMAL_GROUP, bytes = dtype_bytes(d->dtype);
    int64_t cycles = d->dtype == DT_F32 ? FLOAT_GROUP_CYCLES : OTHER_GROUP_CYCLES;
    int64_t status = worker->in_kernel
                         ? normal_kernel(worker, &capture, 0, groups)
                         : td_pool_run(worker, normal_kernel, &capture, groups, cycles);
    if (status || d->count % NORMAL_GROUP == 0) return status;
    transform_groups(d, d->tail, 0, 1);
    memcpy((char *)d->out + (d->count - NORMAL_GROUP) * bytes, d->tail,
           (size_t)(NORMAL_GROUP * bytes));
    return 0;
}

static void exponential_chunk(const Draw *d, int64_t start, int count) {
    double u[CHUNK], scale = -1 / d->first.f;
    unit_doubles(d->twister, count, u);
    for (int i = 0; i < count; i++) store(d->dtype, d->out, start + i, scale * log1p(-u[i]));
}

static void draw_exponential(Draw *d) { in_chunks(d, d->count, exponential_chunk); }

// The same as comparing a unit double with the probability.
static void bernoulli_chunk(const Draw *d, int64_t start, int count) {
    uint32_t words[CHUNK_ROOM];
    uint64_t steps = UINT64_C(1) << 53, bound = (uint64_t)ceil(d->first.f * (double)steps);
    bool *out = (bool *)d->out + start;
    td_twister_draw(d->twister, 2 * count, words);
    for (int i = 0; i < count; i++) out[i] = long_at(words, i) % steps < bound;
}

// The second parameter is false where the outcome is certain, and is to take no words.
static void draw_bernoulli(Draw *d) {
    if (d->second.i)
        in_chunks(d, d->count, bernoulli_chunk);
    else
        memset(d->out, d->first.f != 0, (size_t)d->count);
}

static void draw_dropout(Draw *d) { draw_bernoulli(d); }

static void randint_chunk(const Draw *d, int64_t start, int count) {
    uint32_t words[CHUNK_ROOM];
    uint64_t low = (uint64_t)d->first.i, range = (uint64_t)d->second.i - low;
    uint64_t *out = (uint64_t *)d->out + start;
    bool is_wide = range >= WIDE_RANDINT_RANGE;
    td_twister_draw(d->twister, is_wide ? 2 * count : count, words);
    for (int i = 0; i < count; i++)
        out[i] = low + (is_wide ? long_at(words, i) % range : words[i] % (uint32_t)range);
}

static void draw_randint(Draw *d) { in_chunks(d, d->count, randint_chunk); }

static void swap_chunk(const Draw *d, int64_t start, int count) {
    uint32_t words[CHUNK_ROOM];
    int64_t *out = (int64_t *)d->out + start;
    td_twister_draw(d->twister, count, words);
    for (int i = 0; i < count; i++) {
        int64_t *other = &out[i + words[i] % (uint32_t)(d->count - start - i)], own = out[i];
        out[i] = *other;
        *other = own;
    }
}

static void insert_chunk(const Draw *d, int64_t start, int count) {
    uint32_t words[CHUNK_ROOM];
    int64_t *out = d->out;
    td_twister_draw(d->twister, 2 * count, words);
    for (int64_t i = start; i < start + count; i++) {
        uint64_t other = long_at(words, i - start) % (uint64_t)(i + 1);
        out[i] = out[other];
        out[other] = i;
    }
}

static void draw_randperm(Draw *d) {
    for (int64_t i = 0; i < d->count; i++) ((int64_t *)d->out)[i] = i;
    if (d->count < UINT32_MAX / 20)
        in_chunks(d, d->count - 1, swap_chunk);
    else
        in_chunks(d, d->count, insert_chunk);
}

static int64_t run(Worker *worker, const char *site, const Scalar *values, const Scalar *results,
                   void (*draw)(Draw *d)) {
    DrawRequest r = draw_request(values, results);
    double tail[NORMAL_GROUP];
    Draw d = {NULL, r.count, r.dtype, r.first, r.second, r.out, tail};
    if (!d.count) return 0;
    if (td_draw_admit(worker, site, r.generator, (Device){TD_DEVICE_CPU, 0})) return 1;
    Generator *g = td_generator_lock(r.generator);
    d.twister = twister_of(g);
    draw(&d);
    td_generator_unlock(g);
    return draw == draw_normal ? finish_normals(worker, &d) : 0;
}

#define DEFINE_DRAW(name)                                                                          \
    int64_t td_rt_##name(Worker *worker, const char *site, const Scalar *values,                   \
                         Scalar *results) {                                                        \
        return run(worker, site, values, results, draw_##name);                                    \
    }

DISTRIBUTIONS(DEFINE_DRAW, )
