// Kernels whose PTX is not ours, for the simulator. Each block works on 512 elements in place.
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

constexpr int THREADS = 128, ITEMS = 4;

template <class Collective, class T, class Work> __device__ void in_place(T *data, Work work) {
    __shared__ typename Collective::TempStorage storage;
    T items[ITEMS];
    data += blockIdx.x * THREADS * ITEMS;
    cub::LoadDirectBlocked(threadIdx.x, data, items);
    work(Collective(storage), items);
    cub::StoreDirectBlocked(threadIdx.x, data, items);
}

extern "C" __global__ void reduce(int *data) {
    in_place<cub::BlockReduce<int, THREADS>>(data, [](auto all, auto &x) { x[0] = all.Sum(x); });
}

extern "C" __global__ void scan(int *data) {
    in_place<cub::BlockScan<int, THREADS>>(data, [](auto all, auto &x) { all.InclusiveSum(x, x); });
}

extern "C" __global__ void sort(float *data) {
    in_place<cub::BlockRadixSort<float, THREADS, ITEMS>>(data, [](auto all, auto &x) { all.Sort(x); });
}
