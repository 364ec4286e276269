// PyTorch's CUDA distributions. runtime/cuda/draw.c launches them, and docs/random.md defines them.
//
// The compiler fuses nothing here by itself, so each `fma` is one that PyTorch's build makes.
namespace library {

struct Words {
    u32 at[4];
};

struct Draw {
    void *out;
    i64 count;
    u64 seed, first_block;
    i64 first, second; // The distribution's parameters, or their bits.

    __device__ f64 first_float() const { return __longlong_as_double(first); }
    __device__ f64 second_float() const { return __longlong_as_double(second); }

    // Philox4x32-10, for one of the blocks that this draw has reserved in a thread's stream.
    __device__ Words words(u64 thread, u64 block) const {
        block += first_block;
        u32 a = block, b = block >> 32, c = thread, d = thread >> 32;
        u32 low_key = seed, high_key = seed >> 32;
#pragma unroll
        for (int round = 0; round < 10; round++) {
            u64 p = (u64)a * 0xD2511F53u, q = (u64)c * 0xCD9E8D57u;
            a = (u32)(q >> 32) ^ b ^ low_key;
            c = (u32)(p >> 32) ^ d ^ high_key;
            b = q;
            d = p;
            low_key += 0x9E3779B9u;
            high_key += 0xBB67AE85u;
        }
        return {{a, b, c, d}};
    }
};

__device__ inline i64 grid_thread() { return (i64)blockIdx.x * DRAW_THREADS + threadIdx.x; }
__device__ inline i64 grid_threads() { return (i64)gridDim.x * DRAW_THREADS; }

// The general mapping. A block of words makes COUNT values, which lie a whole grid apart.
template <class Stored, int COUNT, class Value> __device__ void spread(const Draw &d, Value value) {
    i64 thread = grid_thread(), threads = grid_threads();
#pragma unroll 1
    for (i64 i = thread, block = 0; i < d.count; block++) {
        Words w = d.words(thread, block);
#pragma unroll
        for (int j = 0; j < COUNT; j++, i += threads) {
            Stored x = value(w, j);
            if (i < d.count) ((Stored *)d.out)[i] = x;
        }
    }
}

__device__ inline u64 long_word(const Words &w, int j) {
    return (u64)w.at[2 * j] << 32 | w.at[2 * j + 1];
}

// How a float type is drawn. A `unit` is above 0 and at most 1.
struct draws_f32 {
    using Stored = f32;
    using Wide = f32;
    enum { COUNT = 4 };
    static __device__ f32 narrow(f32 x) { return x; }
    static __device__ f32 widen(f32 x) { return x; }
    static __device__ f32 just_below(f32 x) { return __int_as_float(__float_as_int(x) - 1); }
    static __device__ f32 unit(const Words &w, int j) {
        return fmaf(w.at[j], 0x1p-32f, 0x1p-33f);
    }
    static __device__ f32 log_unit(const Words &w, int j) {
        f32 u = unit(w, j);
        return u >= 1 - 0x1p-24f ? -0x1p-24f : __logf(u);
    }
    static __device__ f32 normal(const Words &w, int j) {
        const f32 step = 6.2831855f * 0x1p-32f;
        f32 angle = fmaf(w.at[j | 1], step, step / 2);
        return sqrtf(-2 * logf(unit(w, j & 2))) * (j % 2 ? __cosf(angle) : __sinf(angle));
    }
};

struct draws_f64 {
    using Stored = f64;
    using Wide = f64;
    enum { COUNT = 2 };
    static __device__ f64 narrow(f64 x) { return x; }
    static __device__ f64 widen(f64 x) { return x; }
    static __device__ f64 just_below(f64 x) {
        return __longlong_as_double(__double_as_longlong(x) - 1);
    }
    static __device__ f64 unit(const Words &w, int j) {
        return fma((f64)(w.at[2 * j] ^ (u64)w.at[2 * j + 1] << 21), 0x1p-53, 0x1p-54);
    }
    static __device__ f64 log_unit(const Words &w, int j) {
        f64 u = unit(w, j);
        return u >= 1 - 0x1p-53 ? -0x1p-53 : log(u);
    }
    static __device__ f64 normal(const Words &w, int j) {
        f64 sine, cosine;
        sincospi(2 * unit(w, 1), &sine, &cosine);
        return sqrt(-2 * log(unit(w, 0))) * (j ? cosine : sine);
    }
};

struct draws_f16 : draws_f32 {
    using Stored = f16;
    static __device__ f16 narrow(f32 x) { return td_to_f16(x); }
    static __device__ f32 widen(f16 x) { return td_from_f16(x); }
};

struct draws_bf16 : draws_f32 {
    using Stored = bf16;
    static __device__ bf16 narrow(f32 x) { return td_to_bf16(x); }
    static __device__ f32 widen(bf16 x) { return td_from_bf16(x); }
};

struct draws_bool;
struct draws_i64;

// The bounds are values of the type already.
template <class T> __device__ void uniform(const Draw &d) {
    typename T::Wide low = d.first_float(), high = d.second_float();
    auto span = T::widen(T::narrow(high - low));
    spread<typename T::Stored, T::COUNT>(d, [=](const Words &w, int j) {
        auto x = T::narrow(fma(T::unit(w, j), span, low));
        return T::widen(x) == high ? T::narrow(low) : x;
    });
}

template <class T> __device__ void normal(const Draw &d) {
    typename T::Wide mean = d.first_float(), std = d.second_float();
    spread<typename T::Stored, T::COUNT>(
        d, [=](const Words &w, int j) { return T::narrow(fma(T::normal(w, j), std, mean)); });
}

// The first parameter is -1 / rate.
template <class T> __device__ void exponential(const Draw &d) {
    typename T::Wide scale = d.first_float();
    spread<typename T::Stored, T::COUNT>(
        d, [=](const Words &w, int j) { return T::narrow(scale * T::log_unit(w, j)); });
}

template <class T> __device__ void flips(const Draw &d) {
    typename T::Wide p = d.first_float();
    spread<bool, T::COUNT>(d, [=](const Words &w, int j) { return T::unit(w, j) < p; });
}

// The second parameter is how many values a block makes.
template <class> __device__ void bernoulli(const Draw &d) {
    if (d.second == draws_f64::COUNT)
        flips<draws_f64>(d);
    else
        flips<draws_f32>(d);
}

// A thread makes a Group of neighbouring bools at a time, each time from new blocks.
template <class Group> __device__ void grouped_flips(const Draw &d) {
    constexpr int WIDTH = sizeof(Group);
    i64 thread = grid_thread(), block = 0;
    f32 p = d.first_float();
#pragma unroll 1
    for (i64 g = thread; g < (u64)d.count / WIDTH; g += grid_threads()) {
        Group group = 0;
        Words w;
#pragma unroll
        for (int j = 0; j < WIDTH; j++) {
            if (j % 4 == 0) w = d.words(thread, block++);
            group |= (Group)(draws_f32::unit(w, j % 4) < p) << 8 * j;
        }
        ((Group *)d.out)[g] = group;
    }
}

// The second parameter is the width of a group, which divides the count.
template <class> __device__ void dropout(const Draw &d) {
    if (d.second == 8)
        grouped_flips<u64>(d);
    else if (d.second == 4)
        grouped_flips<u32>(d);
    else if (d.second == 2)
        grouped_flips<u16>(d);
    else
        flips<draws_f32>(d);
}

// Four neighbours a thread. A unit is at most `p` just where its threshold is below `p`.
template <class T> __device__ void thresholds(const Draw &d) {
    struct alignas(16) Group {
        typename T::Stored at[4];
    } group;
    i64 thread = grid_thread();
    Words w = d.words(thread, 0);
#pragma unroll
    for (int j = 0; j < 4; j++) group.at[j] = T::just_below(draws_f32::unit(w, j));
    if (4 * thread + 4 <= d.count) {
        ((Group *)d.out)[thread] = group;
        return;
    }
#pragma unroll
    for (int j = 0; j < 3; j++)
        if (4 * thread + j < d.count) ((typename T::Stored *)d.out)[4 * thread + j] = group.at[j];
}

// Rows of `first` samples. PyTorch gives each row whole blocks of 128 threads, and after `second`
// rows starts again with the first threads.
template <class> __device__ void picks(const Draw &d) {
    u64 i = grid_thread(), samples = d.first, rows_at_once = d.second;
    if (i >= d.count) return;
    u64 row = i / samples, row_threads = (samples + 127) / 128 * 128;
    Words w = d.words(row % rows_at_once * row_threads + i % samples, row / rows_at_once);
    ((f64 *)d.out)[i] = draws_f32::unit(w, 0);
}

// The parameters are the lowest integer and how many there are.
template <class> __device__ void randint(const Draw &d) {
    u64 low = d.first;
    u32 range = d.second;
    spread<u64, 4>(d, [=](const Words &w, int j) { return low + w.at[j] % range; });
}

template <class> __device__ void wide_randint(const Draw &d) {
    u64 low = d.first, range = d.second;
    spread<u64, 2>(d, [=](const Words &w, int j) { return low + long_word(w, j) % range; });
}

// What a permutation is sorted by: a randint over all but the last value of 32 or of 64 bits, under
// the mask that is the first parameter.
template <class> __device__ void shuffle_keys(const Draw &d) {
    u64 mask = d.first;
    spread<u64, 2>(d, [=](const Words &w, int j) {
        u64 word = long_word(w, j);
        return (mask >> 32 ? word % ~0ull : word % ~0u) & mask;
    });
}

// The first parameter is the address of the sorted keys. The thread at the start of a run of equal
// ones shuffles that part of the permutation.
template <class> __device__ void shuffle_ties(const Draw &d) {
    const u64 *keys = (const u64 *)d.first;
    i64 start = grid_thread(), length = 1;
    if (start >= d.count || (start && keys[start - 1] == keys[start])) return;
    while (start + length < d.count && keys[start + length] == keys[start]) length++;
    i64 *run = (i64 *)d.out + start;
#pragma unroll 1
    for (u32 i = length - 1, used = 0; i > 0; i--, used++) {
        Words w = d.words(start, used / 4);
        u32 word = used & 2 ? used & 1 ? w.at[3] : w.at[2] : used & 1 ? w.at[1] : w.at[0];
        i64 *other = &run[word % (i + 1)], own = run[i];
        run[i] = *other;
        *other = own;
    }
}

} // namespace library

#define DRAW(name, dtype)                                                                          \
    extern "C" __global__ void __launch_bounds__(library::DRAW_THREADS)                            \
        draw_##name##_##dtype(const i64 *failure, i64, void *out, i64 count, u64 seed,             \
                              u64 first_block, i64 first, i64 second) {                            \
        if (*failure) return;                                                                      \
        library::name<library::draws_##dtype>({out, count, seed, first_block, first, second});     \
    }
