// Dense row-major tensors in the CPU's memory. Failures leave a message in td_last_error().
#ifndef TD_RUNTIME_TENSOR_H
#define TD_RUNTIME_TENSOR_H

#include "runtime/dtype.h"

typedef struct MemoryBlock MemoryBlock;

typedef struct {
    DType dtype;
    int rank;
    int64_t sizes[MAX_RANK];
    void *data;         // Rank 0 has one element here too.
    MemoryBlock *block; // What the tensor owns; NULL if it only borrows `data`.
} Tensor;

// Memory from this thread's heap that no call owns, aligned as a tensor's is. Any thread may free
// it. Freeing accepts NULL.
void *td_memory_take(int64_t bytes);
void td_memory_free(void *data);

static inline int64_t td_tensor_count(const Tensor *t) {
    uint64_t count = 1; // Unsigned, since sizes before a 0 may overflow.
    for (int axis = 0; axis < t->rank; axis++) count *= (uint64_t)t->sizes[axis];
    return (int64_t)count;
}

// Negative if the sizes' product overflows, even when another size is 0.
int64_t td_tensor_bytes(const Tensor *t);

// Gives `t`, whose type and sizes are set, memory of its own with unspecified contents.
bool td_tensor_allocate(Tensor *t);

// Replaces the data that `t` borrows by a copy that it owns.
bool td_tensor_own(Tensor *t);

// Frees what `t` owns.
void td_tensor_release(Tensor *t);

bool td_tensor_same_type(const Tensor *a, const Tensor *b);

// As "f32[2, 3]".
typedef struct {
    char text[16 + 22 * MAX_RANK];
} TypeText;
TypeText td_tensor_type(const Tensor *t);

#endif
