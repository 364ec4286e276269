// What the hand-written kernels of compiler/cuda/library and the calls that launch them agree on.
//
// A kernel is named for its job and a dtype, as in `sort_short_f32`. Its parameters are the failure
// record, the serial number, and then values of 64 bits.
#ifndef TD_RUNTIME_CUDA_LIBRARY_H
#define TD_RUNTIME_CUDA_LIBRARY_H

// The kernels' source receives this list as text.
#define GPU_LIBRARY_SIZES                                                                          \
    WARP = 32, DRAW_THREADS = 256, SHORT_SORT_ITEMS = 9, SHORT_SORT_THREADS = 512, RADIX_BITS = 8, \
    RADIX = 256, RADIX_ITEMS = 12, RADIX_TILE = RADIX * RADIX_ITEMS, RADIX_SCAN_WARPS = 32
enum { GPU_LIBRARY_SIZES };

// Rows up to this long are sorted in shared memory.
enum { LONGEST_SHORT_SORT = SHORT_SORT_ITEMS * SHORT_SORT_THREADS };

#endif
