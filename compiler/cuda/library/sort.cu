// Stable sorts of rows, which runtime/cuda/sort.c launches. Each key is first made an unsigned
// integer of the same width and order.
//
// Short rows are merged in shared memory. Long ones are sorted by radix, from the lowest digit, in
// three launches a digit; so no block ever waits for another.
namespace library {

constexpr u32 WHOLE_WARP = ~0u;

// These give the integer for a key's bits.
template <class Bits, bool IS_SIGNED> struct IntegerKeys {
    using Key = Bits;
    static __device__ Key ordered(Key x) { return x ^ (Key)IS_SIGNED << (8 * sizeof x - 1); }
};

template <class Bits, Bits INFINITE> struct FloatKeys {
    using Key = Bits;
    static __device__ Key ordered(Key x) {
        constexpr Key SIGN = (Key)1 << (8 * sizeof x - 1);
        Key size = x & (SIGN - 1);
        return size > INFINITE ? SIGN + INFINITE + 1 : x & SIGN ? SIGN - size : SIGN + size;
    }
};

struct keys_bool {
    using Key = u8;
    static __device__ Key ordered(Key x) { return x != 0; }
};
using keys_u8 = IntegerKeys<u8, false>;
using keys_i8 = IntegerKeys<u8, true>;
using keys_i16 = IntegerKeys<u16, true>;
using keys_i32 = IntegerKeys<u32, true>;
using keys_i64 = IntegerKeys<u64, true>;
using keys_u32 = IntegerKeys<u32, false>;
using keys_u64 = IntegerKeys<u64, false>;
using keys_f16 = FloatKeys<u16, 0x7c00>;
using keys_bf16 = FloatKeys<u16, 0x7f80>;
using keys_f32 = FloatKeys<u32, 0x7f800000>;
using keys_f64 = FloatKeys<u64, 0x7ff0000000000000>;

// The dense rows of one sort.
template <class Keys> struct Rows {
    using Key = typename Keys::Key;
    const Key *keys;
    i64 count; // In each row.
    u64 flip;  // All ones for a descending sort.
    i64 *order;
    Key *sorted; // Receives the integers in order, unless it is null.

    __device__ Key ordered(Key x) const { return Keys::ordered(x) ^ (Key)flip; }
};

// ---- Short rows

extern __shared__ u64 short_rows[];

// A thread's neighbouring keys, and where in their row they came from. There is an odd number of
// them, so that the threads of a warp reach different banks.
template <class Key> struct Items {
    Key keys[SHORT_SORT_ITEMS];
    u16 places[SHORT_SORT_ITEMS];

    // Only neighbours change places, so equal keys keep their order.
    __device__ void sort(int count) {
#pragma unroll 1
        for (int round = 0; round < count; round += 2)
#pragma unroll
            for (int parity = 0; parity < 2; parity++)
#pragma unroll
                for (int i = parity; i + 1 < SHORT_SORT_ITEMS; i += 2) order_pair(i);
    }

    __device__ void order_pair(int i) {
        Key left = keys[i], right = keys[i + 1];
        u16 left_place = places[i], right_place = places[i + 1];
        bool swaps = right < left;
        keys[i] = swaps ? right : left;
        keys[i + 1] = swaps ? left : right;
        places[i] = swaps ? right_place : left_place;
        places[i + 1] = swaps ? left_place : right_place;
    }

    // Takes what comes from `own` on when the row's runs begin..middle and middle..end are merged.
    __device__ void merge(const Key *row, const u16 *row_places, int begin, int middle, int end,
                          int own) {
        int left = max(begin, own - (end - middle)), most = min(own, middle);
        while (left < most) {
            int guess = (left + most) >> 1;
            if (row[guess] <= row[middle + own - guess - 1])
                left = guess + 1;
            else
                most = guess;
        }
        int right = middle + own - left;
        Key left_key = row[min(left, end - 1)], right_key = row[min(right, end - 1)];
#pragma unroll
        for (int i = 0; i < SHORT_SORT_ITEMS; i++) {
            bool is_left = left < middle && (right >= end || left_key <= right_key);
            int from = is_left ? left++ : right++;
            keys[i] = is_left ? left_key : right_key;
            places[i] = row_places[min(from, end - 1)];
            Key next = row[min(from + 1, end - 1)];
            left_key = is_left ? next : left_key;
            right_key = is_left ? right_key : next;
        }
    }
};

// A block takes as many rows as it has threads for. Its shared memory holds a key and a place for
// each item of each thread.
template <class Keys> __device__ void sort_short(const Rows<Keys> &r, i64 rows) {
    using Key = typename Keys::Key;
    Key *keys = (Key *)short_rows;
    u16 *places = (u16 *)(keys + blockDim.x * SHORT_SORT_ITEMS);
    int count = r.count;
    u32 row_threads = (u32)(count + SHORT_SORT_ITEMS - 1) / SHORT_SORT_ITEMS;
    i64 block_rows = blockDim.x / row_threads, first_row = blockIdx.x * block_rows;
    i64 start = first_row * count;
    int total = (int)min(block_rows, rows - first_row) * count;
#pragma unroll
    for (int i = 0, at = threadIdx.x; i < SHORT_SORT_ITEMS; i++, at += blockDim.x)
        if (at < total) keys[at] = r.ordered(r.keys[start + at]);
    __syncthreads();

    int row = threadIdx.x / row_threads * count, part = threadIdx.x % row_threads;
    int own = part * SHORT_SORT_ITEMS, held = row < total ? count - own : 0;
    Items<Key> items;
#pragma unroll
    for (int i = 0; i < SHORT_SORT_ITEMS; i++) {
        items.keys[i] = i < held ? keys[row + own + i] : (Key)~0ull;
        items.places[i] = own + i;
    }
    items.sort(min(count, SHORT_SORT_ITEMS));
#pragma unroll 1
    for (int parts = 1;; parts *= 2) {
#pragma unroll
        for (int i = 0; i < SHORT_SORT_ITEMS; i++) {
            if (i < held) keys[row + own + i] = items.keys[i];
            if (i < held) places[row + own + i] = items.places[i];
        }
        __syncthreads();
        if (parts >= row_threads) break;
        int begin = (part & -2 * parts) * SHORT_SORT_ITEMS, run = parts * SHORT_SORT_ITEMS;
        if (held)
            items.merge(keys + row, places + row, begin, min(begin + run, count),
                        min(begin + 2 * run, count), own);
        __syncthreads();
    }
#pragma unroll 1
    for (int at = threadIdx.x; at < total; at += blockDim.x) {
        r.order[start + at] = places[at];
        if (r.sorted) r.sorted[start + at] = keys[at];
    }
}

// ---- Long rows
//
// A row is cut into spans of whole tiles, one for each block. A pass counts the digits of each span,
// adds up the counts, and moves the keys. The first also finds the digits in which a row's keys
// differ, and the passes for the others do nothing to it.

struct Tables {
    u32 *counts;      // [row][span][digit]; after the scan, of the spans before.
    u32 *totals;      // [row][digit]
    u32 *span_passes; // [row][span]: a bit for each pass that is needed.
    u32 *row_passes;  // [row]

    __device__ Tables(u32 *memory, i64 rows, i64 spans)
        : counts(memory), totals(counts + rows * spans * RADIX), span_passes(totals + rows * RADIX),
          row_passes(span_passes + rows * spans) {}
};

// One block's part in one pass.
template <class Keys> struct Pass {
    using Key = typename Keys::Key;
    Rows<Keys> rows;
    Key *spare_keys; // Two sets of rows, which the passes write in turn.
    u32 *spare_places;
    Tables tables;
    i64 row_count;
    u32 spans, span_tiles;
    int number;

    __device__ u32 row() const { return blockIdx.x / spans; }
    __device__ i64 begin() const { return (i64)(blockIdx.x % spans) * span_tiles * RADIX_TILE; }
    __device__ i64 end() const { return min(rows.count, begin() + (i64)span_tiles * RADIX_TILE); }
    __device__ u32 needed() const { return tables.row_passes[row()]; }
    __device__ bool is_skipped() const { return number && !(needed() >> number & 1); }
    __device__ int passes_before() const {
        return number ? __popc(needed() & ((1u << number) - 1)) : 0;
    }
    // Where the row lies in the spare memory after so many passes.
    __device__ i64 spare(int passes) const {
        return ((~passes & 1) * row_count + row()) * rows.count;
    }
    __device__ const Key *source() const {
        return number ? spare_keys + spare(passes_before()) : rows.keys + row() * rows.count;
    }
    __device__ Key ordered(Key x) const { return number ? x : rows.ordered(x); }
    __device__ u32 digit(Key key) const { return (u32)(key >> number * RADIX_BITS) % RADIX; }
};

template <class Keys> __device__ void sort_count(const Pass<Keys> &p) {
    using Key = typename Keys::Key;
    __shared__ u32 counts[RADIX], needed;
    if (p.is_skipped()) return;
    counts[threadIdx.x] = 0;
    if (threadIdx.x == 0) needed = 1;
    __syncthreads();
    const Key *source = p.source();
    Key model = p.ordered(source[0]), differing = 0;
#pragma unroll 1
    for (i64 tile = p.begin(); tile < p.end(); tile += RADIX_TILE) {
        int left = (int)min(p.end() - tile, (i64)RADIX_TILE) - (int)threadIdx.x;
        Key keys[RADIX_ITEMS];
#pragma unroll
        for (int i = 0; i < RADIX_ITEMS; i++)
            keys[i] = i * RADIX < left ? (source + tile + threadIdx.x)[i * RADIX] : 0;
#pragma unroll
        for (int i = 0; i < RADIX_ITEMS; i++) {
            if (i * RADIX >= left) break;
            Key key = p.ordered(keys[i]);
            differing |= key ^ model;
            atomicAdd(&counts[p.digit(key)], 1);
        }
    }
    u32 passes = 0;
    for (int i = 1; i < sizeof(Key); i++) passes |= ((u8)(differing >> i * RADIX_BITS) != 0) << i;
    if (p.number == 0 && passes) atomicOr(&needed, passes);
    __syncthreads();
    p.tables.counts[(i64)blockIdx.x * RADIX + threadIdx.x] = counts[threadIdx.x];
    if (p.number == 0 && threadIdx.x == 0) p.tables.span_passes[blockIdx.x] = needed;
}

// A block has one row's counts for as many digits as a warp has lanes. Its warps share the spans.
__device__ inline void sort_scan(const Tables &t, u32 spans, int pass) {
    __shared__ u32 sums[RADIX_SCAN_WARPS][WARP];
    i64 row = blockIdx.x / (RADIX / WARP);
    if (pass && !(t.row_passes[row] >> pass & 1)) return;
    u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    u32 digit = blockIdx.x % (RADIX / WARP) * WARP + lane, share = (spans + warps - 1) / warps;
    u32 begin = min(warp * share, spans), end = min(begin + share, spans), sum = 0;
    u32 *counts = t.counts + row * spans * RADIX + digit;
#pragma unroll 4
    for (u32 span = begin; span < end; span++) sum += counts[span * RADIX];
    sums[warp][lane] = sum;
    __syncthreads();
    sum = 0;
#pragma unroll 1
    for (u32 earlier = 0; earlier < warp; earlier++) sum += sums[earlier][lane];
#pragma unroll 4
    for (u32 span = begin; span < end; span++) {
        u32 count = counts[span * RADIX];
        counts[span * RADIX] = sum;
        sum += count;
    }
    if (warp == warps - 1) t.totals[row * RADIX + digit] = sum;
    if (pass || warp || digit >= WARP) return;
    u32 needed = 0;
#pragma unroll 1
    for (u32 span = lane; span < spans; span += WARP) needed |= t.span_passes[row * spans + span];
    for (int step = 1; step < WARP; step *= 2) needed |= __shfl_xor_sync(WHOLE_WARP, needed, step);
    if (lane == 0) t.row_passes[row] = needed;
}

constexpr int RADIX_WARPS = RADIX / WARP;

// The sum of `x` over the block's earlier threads. A barrier must come before `sums` is used again.
__device__ inline u32 sum_before(u32 x, u32 *sums) {
    u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, sum = x;
    for (int step = 1; step < WARP; step *= 2) {
        u32 earlier = __shfl_up_sync(WHOLE_WARP, sum, step);
        if (lane >= step) sum += earlier;
    }
    if (lane == WARP - 1) sums[warp] = sum;
    __syncthreads();
    for (int earlier = 0; earlier < RADIX_WARPS - 1; earlier++)
        if (earlier < warp) sum += sums[earlier];
    return sum - x;
}

// Adds each lane's digit to the warp's counts, and gives how many of it came before.
__device__ inline u32 rank_in_warp(u32 digit, u32 *counts) {
    u32 lane = threadIdx.x % WARP, peers = WHOLE_WARP, before = 0;
#pragma unroll
    for (int bit = 0; bit < RADIX_BITS; bit++) {
        bool is_set = digit >> bit & 1;
        u32 set = __ballot_sync(WHOLE_WARP, is_set);
        peers &= is_set ? set : ~set;
    }
    u32 leader = WARP - 1 - __clz(peers);
    if (lane == leader) before = atomicAdd(&counts[digit], __popc(peers));
    return __shfl_sync(WHOLE_WARP, before, leader) + __popc(peers & ((1u << lane) - 1));
}

// A tile is put in order in shared memory first, so that it leaves in runs of neighbours. Each
// thread also keeps the books for one digit.
template <class Key> struct Tile {
    Key keys[RADIX_TILE];
    u32 places[RADIX_TILE];
    u32 starts[RADIX_WARPS][RADIX]; // Of a warp's keys with a digit; at first, their count.
    u32 shifts[RADIX];              // From a digit's places here to those in the row.
    u32 sums[RADIX_WARPS];

    // Turns the counts into starts. `next` is where the row's next key with this thread's digit goes.
    __device__ void lay_out(u32 &next) {
        u32 digit = threadIdx.x, counts[RADIX_WARPS], total = 0;
#pragma unroll
        for (int warp = 0; warp < RADIX_WARPS; warp++) total += counts[warp] = starts[warp][digit];
        u32 start = sum_before(total, sums);
        shifts[digit] = next - start;
        next += total;
#pragma unroll
        for (int warp = 0; warp < RADIX_WARPS; start += counts[warp++]) starts[warp][digit] = start;
    }

    // A thread's keys lie a warp apart, and a warp's together. Until they move, `places` holds how
    // many of the warp's earlier keys have the same digit. A tile that is not full ends in the
    // largest keys, which stay last.
    template <class Keys> __device__ void rank(const Pass<Keys> &p, const Key *source, int size) {
        int own = own_start();
#pragma unroll
        for (int i = 0; i < RADIX_ITEMS; i++)
            keys[own + i * WARP] = own + i * WARP < size ? __ldg(source + own + i * WARP) : 0;
#pragma unroll 1
        for (int i = 0, at = own; i < RADIX_ITEMS; i++, at += WARP) {
            Key key = keys[at] = at < size ? p.ordered(keys[at]) : (Key)~0ull;
            places[at] = rank_in_warp(p.digit(key), starts[threadIdx.x / WARP]);
        }
    }

    // The keys came from the row's places `source`, or if that is null from `begin` on.
    template <class Keys>
    __device__ void arrange(const Pass<Keys> &p, const u32 *source, u32 begin, int size) {
        int own = own_start();
        Key held[RADIX_ITEMS];
        u32 targets[RADIX_ITEMS];
#pragma unroll
        for (int i = 0; i < RADIX_ITEMS; i++) {
            held[i] = keys[own + i * WARP];
            targets[i] = starts[threadIdx.x / WARP][p.digit(held[i])] + places[own + i * WARP];
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < RADIX_ITEMS; i++) {
            int at = own + i * WARP;
            keys[targets[i]] = held[i];
            places[targets[i]] = source && at < size ? __ldg(source + own + i * WARP) : begin + at;
        }
    }

    static __device__ int own_start() {
        return threadIdx.x / WARP * WARP * RADIX_ITEMS + threadIdx.x % WARP;
    }
};

template <class Keys> __device__ void sort_move(const Pass<Keys> &p) {
    using Key = typename Keys::Key;
    __shared__ Tile<Key> tile;
    if (p.is_skipped()) return;
    bool is_last = p.needed() >> p.number == 1;
    i64 to = is_last ? p.row() * p.rows.count : p.spare(p.passes_before() + 1);
    const Key *keys = p.source();
    const u32 *places = p.spare_places + p.spare(p.passes_before());
    Key *to_keys = is_last ? p.rows.sorted : p.spare_keys;
    u32 next = sum_before(p.tables.totals[(i64)p.row() * RADIX + threadIdx.x], tile.sums) +
               p.tables.counts[(i64)blockIdx.x * RADIX + threadIdx.x];
#pragma unroll 1
    for (i64 begin = p.begin(); begin < p.end(); begin += RADIX_TILE) {
        int size = min(p.end() - begin, (i64)RADIX_TILE);
#pragma unroll
        for (int warp = 0; warp < RADIX_WARPS; warp++) tile.starts[warp][threadIdx.x] = 0;
        __syncthreads();
        tile.rank(p, keys + begin, size);
        __syncthreads();
        tile.lay_out(next);
        __syncthreads();
        tile.arrange(p, p.number ? places + begin : nullptr, begin, size);
        __syncthreads();
#pragma unroll 2
        for (int i = threadIdx.x; i < size; i += RADIX) {
            Key key = tile.keys[i];
            i64 at = to + (tile.shifts[p.digit(key)] + i);
            if (to_keys) to_keys[at] = key;
            if (is_last)
                p.rows.order[at] = tile.places[i];
            else
                p.spare_places[at] = tile.places[i];
        }
    }
}

} // namespace library

#define SORT_KEY(dtype) library::keys_##dtype::Key
#define SORT_PARAMETERS(dtype)                                                                     \
    const i64 *failure, i64, const SORT_KEY(dtype) * keys, i64 count, u64 flip, i64 *order,        \
        SORT_KEY(dtype) * sorted, i64 rows

#define SORT_SHORT(dtype)                                                                          \
    extern "C" __global__ void __launch_bounds__(library::SHORT_SORT_THREADS)                      \
        sort_short_##dtype(SORT_PARAMETERS(dtype)) {                                               \
        if (*failure) return;                                                                      \
        library::sort_short<library::keys_##dtype>({keys, count, flip, order, sorted}, rows);      \
    }

#define SORT_PASS(job, dtype)                                                                      \
    extern "C" __global__ void __launch_bounds__(library::RADIX, 3)                                \
        sort_##job##_##dtype(SORT_PARAMETERS(dtype), SORT_KEY(dtype) * spare_keys,                 \
                             u32 *spare_places, u32 *tables, i64 spans, i64 span_tiles, i64 pass) { \
        if (*failure) return;                                                                      \
        library::sort_##job<library::keys_##dtype>({{keys, count, flip, order, sorted},            \
                                                    spare_keys,                                    \
                                                    spare_places,                                  \
                                                    {tables, rows, spans},                         \
                                                    rows,                                          \
                                                    (u32)spans,                                    \
                                                    (u32)span_tiles,                               \
                                                    (int)pass});                                   \
    }

#define SORT_SCAN(dtype)                                                                           \
    extern "C" __global__ void __launch_bounds__(library::RADIX_SCAN_WARPS *library::WARP)         \
        sort_scan_##dtype(const i64 *failure, i64, u32 *tables, i64 rows, i64 spans, i64 pass) {   \
        if (!*failure) library::sort_scan({tables, rows, spans}, spans, pass);                     \
    }
