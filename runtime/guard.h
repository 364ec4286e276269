// With TD_GUARD_PAGES=1, each block of the heaps lies between pages that cannot be touched, and is
// never reused. It is for finding faults in generated code, and is slow.
#ifndef TD_RUNTIME_GUARD_H
#define TD_RUNTIME_GUARD_H

#include <stdbool.h>
#include <stddef.h>

bool td_guard_is_on(void);

// Memory that is aligned to 64 bytes and holds a pattern, or NULL.
void *td_guard_map(size_t bytes);

// Touches the guard, as the stray write would have, if one has changed the bytes around the memory.
void td_guard_unmap(void *memory, size_t bytes);

#endif
