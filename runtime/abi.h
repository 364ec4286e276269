// What generated code calls, and how it is called.
//
// Every argument and result here is 64 bits wide, so that a back end declares them all alike. A
// status is 0 for success. After a failure the message is already recorded: generated code only
// returns 1, and the runtime frees whatever the call held.
#ifndef TD_RUNTIME_ABI_H
#define TD_RUNTIME_ABI_H

#include "runtime/cuda/abi.h"
#include "runtime/dtype.h"
#include "runtime/random/distributions.h"
#include "runtime/windows.h"

// One thread's part in a call: its heap, and the way to the call's shared state.
typedef struct Worker Worker;

// A *site* is a source position for errors: three strings in a row, each ending in NUL. They are
// the place ("file.td:3:9"), the marked source line, and a template for the message. In a template
// each
// `{}` stands for the next value, and `{{` and `}}` for braces; a second line is a hint.
//
// A *value list* describes values in consecutive slots. Each takes a tag (see td_value_tag), then
// the widened scalar or, above rank 0, the address of dense row-major data and one slot an axis.
static inline int64_t td_value_tag(DType dtype, int rank) { return (int64_t)dtype | rank << 8; }

// A compiled function. `arguments` has a slot for each IR parameter. `results` receives, for each
// result, the widened scalar or a block of the worker's heap, followed by one slot an axis. Tensors
// that the function may write (`inout`) can come back as results in place of a heap block. On entry
// a tensor's slot in `results` is NULL, or memory of its size that overlaps nothing else; the
// tensor may then come back there.
typedef int64_t (*EntryFunction)(Worker *worker, const Scalar *arguments, Scalar *results);

// Runs the tasks from `begin` up to `end` of one launch.
typedef int64_t (*KernelFunction)(Worker *worker, const Scalar *captures, int64_t begin,
                                  int64_t end);

// Runs `tasks` tasks, each of about `task_cycles` cycles, and waits for them. Little work stays on
// the caller's thread, as the single range 0..tasks with the caller's `worker`. Of several failures
// the one in the lowest range is reported. `launch` numbers the launch for the profiler.
int64_t td_rt_launch(Worker *worker, KernelFunction kernel, const Scalar *captures, int64_t tasks,
                     int64_t task_cycles, int64_t launch);

// How many threads a launch can use.
int64_t td_rt_threads(Worker *worker);

// A block aligned to 64 bytes, or NULL after a failure; a negative size stands for one that
// overflowed. These run inside kernels too, so a warm pair costs nanoseconds and takes no lock.
// Freeing an address that is not one of this worker's blocks does nothing.
void *td_rt_alloc(Worker *worker, int64_t bytes, const char *site);
int64_t td_rt_free(Worker *worker, void *block);

// Records a failure with the site's message, filled from a value list. Returns 1.
int64_t td_rt_fail(Worker *worker, const char *site, const Scalar *values);

// These fill the site's template from a value list. A string lives until the call ends; NULL is a
// failure. Printing adds a line end.
int64_t td_rt_print(Worker *worker, const char *site, const Scalar *values);
const char *td_rt_format(Worker *worker, const char *site, const Scalar *values);
int64_t td_rt_same_text(Worker *worker, const char *a, const char *b);

// Reads the tensor under `key` ("" for a file's only tensor), which must have the rank in `tag` and
// its element type or, for floats, another width. Returns a heap block and sets `sizes`; NULL is a
// failure.
void *td_rt_load(Worker *worker, const char *site, const char *path, const char *key, int64_t tag,
                 int64_t *sizes);

// Writes `count` tensors atomically. The value list alternates keys and tensors; a lone tensor that
// is not part of a tree has the key "".
int64_t td_rt_save(Worker *worker, const char *site, const char *path, int64_t count,
                   const Scalar *values);
int64_t td_rt_exists(Worker *worker, const char *path);

// The stable order of `count` dense keys. NaN is the largest value, and -0 equals 0.
int64_t td_rt_argsort(Worker *worker, const char *site, const void *keys, int64_t dtype,
                      int64_t count, int64_t descending, int64_t *order);

// Its first `wanted` positions, which are at most `count`.
int64_t td_rt_argsort_first(Worker *worker, const char *site, const void *keys, int64_t dtype,
                            int64_t count, int64_t descending, int64_t wanted, int64_t *order);

// Elements of 4 or 8 bytes in that order. `sorted` has room for all, but only its places from
// `first` up to `end` need come out right.
int64_t td_rt_sort(Worker *worker, const char *site, const void *elements, int64_t dtype,
                   int64_t count, int64_t descending, int64_t first, int64_t end, void *sorted);

// All of them, where they are bools or integers of 1 or 2 bytes.
int64_t td_rt_sort_narrow(Worker *worker, const char *site, const void *elements, int64_t dtype,
                          int64_t count, int64_t descending, void *sorted);

// It lasts until the worker makes another. NULL after a failure.
const WindowPlan *td_rt_plan_windows(Worker *worker, const char *site, const WindowShape *shape);

// Sets to NaN the results that would have been so, had the plan left out no taps. It cannot fail.
int64_t td_rt_mend_padding(Worker *worker, const WindowShape *shape, const WindowPlan *plan,
                           const WindowOperands *operands);

// Fails if the host has asked for the call to stop.
int64_t td_rt_interrupted(Worker *worker, const char *site);

// What an IR_CALL names. Its operands come as a value list. `results` has a slot for each result:
// it holds the address of a tensor to fill, or is to receive a widened scalar.
typedef int64_t RuntimeEffect(Worker *worker, const char *site, const Scalar *values,
                              Scalar *results);

// Those of runtime/random, which stdlib/core/random.td calls.
#define RANDOM_CALLS(X)                                                                            \
    X(td_rt_new_generator)                                                                         \
    X(td_rt_is_philox)                                                                             \
    X(td_rt_next_stream)                                                                           \
    X(td_rt_entropy)                                                                               \
    X(td_rt_seed)                                                                                  \
    X(td_rt_seed_gpus)                                                                             \
    X(td_rt_initial_seed)                                                                          \
    X(td_rt_state_bytes)                                                                           \
    X(td_rt_get_state)                                                                             \
    X(td_rt_set_state)                                                                             \
    X(td_rt_gpu_count)                                                                             \
    X(td_rt_get_gpu_states)                                                                        \
    X(td_rt_set_gpu_states)                                                                        \
    DISTRIBUTIONS(X, td_rt_)
#define DECLARE_EFFECT(name) RuntimeEffect name;
RANDOM_CALLS(DECLARE_EFFECT)

// Those of runtime/dist, which stdlib/dist.td calls.
RuntimeEffect td_rt_world, td_rt_collective;
GpuEffect td_rt_gpu_collective;

// A worker starts with the address of a table of these, and each takes the worker first. Generated
// code names none of them, so it runs on whichever copy of the runtime calls it. Compiled libraries
// depend on the order, so a new call goes at the end. Each says how many there were in its release.
typedef void RuntimeCall(void);
extern RuntimeCall *const td_runtime_calls[];

#define RUNTIME_CALLS(X)                                                                           \
    X(td_rt_interrupted)                                                                           \
    X(td_rt_launch)                                                                                \
    X(td_rt_threads)                                                                               \
    X(td_rt_alloc)                                                                                 \
    X(td_rt_free)                                                                                  \
    X(td_rt_fail)                                                                                  \
    X(td_rt_print)                                                                                 \
    X(td_rt_format)                                                                                \
    X(td_rt_same_text)                                                                             \
    X(td_rt_load)                                                                                  \
    X(td_rt_save)                                                                                  \
    X(td_rt_exists)                                                                                \
    X(td_rt_argsort)                                                                               \
    RANDOM_CALLS(X)                                                                                \
    GPU_CALLS(X)                                                                                   \
    X(td_rt_world)                                                                                 \
    X(td_rt_collective)                                                                            \
    X(td_rt_gpu_collective)                                                                        \
    X(td_rt_argsort_first)                                                                         \
    X(td_rt_sort)                                                                                  \
    X(td_rt_plan_windows)                                                                          \
    X(td_rt_mend_padding)                                                                          \
    X(td_rt_sort_narrow)

#define TD_AS_CALL_NUMBER(name) NUMBER_OF_##name,
enum { RUNTIME_CALLS(TD_AS_CALL_NUMBER) RUNTIME_CALL_COUNT };

#endif
