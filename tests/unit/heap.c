#include "runtime/heap.h"
#include "runtime/call.h"
#include "runtime/error.h"

#include <criterion/criterion.h>
#include <string.h>

Test(heap, gives_aligned_separate_blocks) {
    Heap heap = {0};
    unsigned char *blocks[64];
    int64_t sizes[64];
    int count = 0;
    for (int64_t size = 0; size < 5 << 20; size += size / 3 + 1, count++) {
        blocks[count] = td_heap_alloc(&heap, size);
        cr_assert_eq((uintptr_t)blocks[count] % HEAP_ALIGNMENT, 0);
        memset(blocks[count], count, (size_t)(sizes[count] = size));
    }
    for (int i = 1; i < count; i++) cr_assert(blocks[i][0] == i && blocks[i][sizes[i] - 1] == i);
    td_heap_destroy(&heap);
}

Test(heap, reuses_freed_blocks_and_tracks_the_peak) {
    Heap heap = {0};
    void *small = td_heap_alloc(&heap, 100), *large = td_heap_alloc(&heap, 3 << 20);
    td_heap_free(&heap, small);
    td_heap_reset(&heap);
    cr_assert_eq(heap.live_bytes, 0);
    cr_assert_eq(td_heap_alloc(&heap, 3 << 20), large);
    cr_assert_eq(td_heap_alloc(&heap, 99), small);
    cr_assert_eq(heap.peak_bytes, 100 + (3 << 20));
    td_heap_destroy(&heap);
}

Test(heap, ignores_addresses_that_are_not_its_blocks) {
    Heap heap = {0};
    char *block = td_heap_alloc(&heap, 100);
    td_heap_free(&heap, NULL);
    td_heap_free(&heap, block + 64);
    td_heap_free(&heap, &heap);
    cr_assert_eq(heap.live_bytes, 100);
    td_heap_free(&heap, block);
    td_heap_free(&heap, block);
    cr_assert_neq(td_heap_alloc(&heap, 100), td_heap_alloc(&heap, 100));
    td_heap_destroy(&heap);
}

Test(heap, starts_large_blocks_at_different_offsets_in_a_page) {
    Heap heap = {0};
    for (int64_t size = 64 << 10; size <= 4 << 20; size *= 64) {
        bool is_taken[4096 / HEAP_ALIGNMENT] = {0};
        for (int i = 0; i < 8; i++) {
            uintptr_t line = (uintptr_t)td_heap_alloc(&heap, size) % 4096 / HEAP_ALIGNMENT;
            cr_assert_not(is_taken[line]);
            is_taken[line] = true;
        }
    }
    td_heap_destroy(&heap);
}

Test(heap, bounds_what_a_growing_tensor_leaves_behind) {
    Heap heap = {0};
    for (int64_t size = 1 << 20; size <= 256 << 20; size += 1 << 20)
        td_heap_free(&heap, td_heap_alloc(&heap, size));
    cr_assert_leq(heap.cached_bytes, (2 * 256 + 64) << 20);
    td_heap_destroy(&heap);
}

Test(heap, keeps_the_block_in_use_when_earlier_work_has_filled_the_cache) {
    enum { SIZE = 2 << 20 };
    for (int64_t largest = 16 << 20; largest <= 64 << 20; largest += 4 << 20) {
        Heap heap = {0};
        for (int64_t size = 4 * SIZE; size <= largest; size += 1 << 20)
            td_heap_free(&heap, td_heap_alloc(&heap, size));
        void *blocks[8];
        for (int i = 0; i < 8; i++) blocks[i] = td_heap_alloc(&heap, SIZE);
        for (int i = 0; i < 8; i++) td_heap_free(&heap, blocks[i]);
        int64_t cached = heap.cached_bytes;
        for (int i = 0; i < 8; i++) td_heap_alloc(&heap, SIZE);
        cr_assert_eq(cached - heap.cached_bytes, 8 * SIZE);
        td_heap_destroy(&heap);
    }
}

Test(heap, reports_sizes_that_cannot_be_had) {
    Worker *worker = td_call_begin(&(Call){0});
    cr_assert_null(td_rt_alloc(worker, INT64_MAX, "a.td:1:1\0\0"));
    cr_assert(strstr(td_last_error(), "a.td:1:1: error: out of memory: cannot allocate 92233"));
    cr_assert_null(td_rt_alloc(worker, -1, "a.td:1:1\0\0"));
    cr_assert(strstr(td_last_error(), "overflows"));
    td_call_end(worker);
}

Test(heap, hands_a_result_over_once_and_copies_it_after_that) {
    Worker *worker = td_call_begin(&(Call){0});
    int32_t *data = td_rt_alloc(worker, 4, NULL);
    *data = 7;
    Tensor first = {.dtype = DT_I32, .rank = 1, .sizes = {1}, .data = data}, second = first;
    cr_assert(td_call_keep(worker, &first) && td_call_keep(worker, &second));
    td_call_end(worker);
    cr_assert(first.data == data && second.data != data && *(int32_t *)second.data == 7);
    td_tensor_release(&second);
    td_tensor_release(&first);

    worker = td_call_begin(&(Call){0});
    cr_assert_eq(td_rt_alloc(worker, 4, NULL), data);
    td_call_end(worker);
}
