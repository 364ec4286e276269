#include "runtime/guard.h"

#include "runtime/heap.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PATTERN = 0xfb };

bool td_guard_is_on(void) {
    const char *setting = secure_getenv("TD_GUARD_PAGES");
    return setting && strcmp(setting, "1") == 0;
}

// The memory ends as near to the second guard as its alignment allows.
void *td_guard_map(size_t bytes) {
    size_t page = (size_t)getpagesize(), room = td_round_up(bytes, page);
    char *start = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    if (mprotect(start + page, room, PROT_READ | PROT_WRITE) != 0) {
        munmap(start, room + 2 * page);
        return NULL;
    }
    memset(start + page, PATTERN, room);
    return start + page + room - td_round_up(bytes, HEAP_ALIGNMENT);
}

static bool is_intact(const char *start, const char *end) {
    while (start < end && *start == (char)PATTERN) start++;
    return start == end;
}

void td_guard_unmap(void *memory, size_t bytes) {
    size_t page = (size_t)getpagesize(), room = td_round_up(bytes, page);
    char *first = memory, *end = first + td_round_up(bytes, HEAP_ALIGNMENT), *start = end - room;
    if (!is_intact(start, first) || !is_intact(first + bytes, end)) *(volatile char *)end = 0;
    munmap(start - page, room + 2 * page);
}
