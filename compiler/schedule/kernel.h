// The kernel IR: imperative code with loops, buffers and lanes. Back ends only translate it.
//
// A step is also the value that it gives, and can be used later in its block or in blocks inside
// that. What changes lives in a variable. A value with several lanes is a vector, of any power of
// two up to MOST_LANES: one wider than the machine's is that many registers. A mask is a vector of
// bools, and a missing (NULL) mask is all lanes. Masked-off lanes touch no memory and load as zero.
// In memory a bool is one byte, stored as 0 or 1 and true when not 0. Nothing needs more alignment
// than its element's.
#ifndef TD_SCHEDULE_KERNEL_H
#define TD_SCHEDULE_KERNEL_H

#include "base/diag.h"
#include "base/vec.h"
#include "ir/machine.h"
#include "ir/op.h"

enum { MOST_LANES = 256 };

typedef struct Step Step;
typedef struct Routine Routine;
typedef VEC(Step *) StepList;
typedef VEC(Routine *) RoutineList;

#define STEP_KINDS(X)     /* In the comments, a, b, c... are the operands. */                      \
    X(CONST, "const")     /* `constant` in every lane. */                                          \
    X(PARAM, "param")     /* One of the routine's `params`; in no block. */                        \
    X(OP, "op")           /* `op`, lane by lane; all operands have the same lanes. */              \
    X(CAST, "cast")       /* As td_element_convert; between ptr, str and i64 it keeps the bits. */ \
    X(SPLAT, "splat")     /* The scalar a in every lane. */                                        \
    X(IOTA, "iota")       /* 0, 1, 2... as integers. */                                            \
    X(LANE, "lane")       /* Lane b of a. */                                                       \
    X(SHUFFLE, "shuffle") /* Lane i is lane `data`[i], an int, of a followed by b. */              \
    X(ANY, "any")         /* Whether any lane of the mask a is set. */                             \
    X(FIRST, "first")     /* The first set lane of the mask a, as an i64. */                       \
    X(VAR, "var")         /* Declares a variable of the step's type, with no value yet. */         \
    X(GET, "get")         /* The variable a. */                                                    \
    X(SET, "set")         /* Sets the variable a to b. */                                          \
    X(STACK, "stack")     /* The address of `number` bytes, aligned to 64, for the whole call. */  \
    X(DATA, "data")       /* The address of a constant copy of `number` bytes at `data`. */        \
    X(OFFSET, "offset")   /* The address a plus b times `number` bytes. */                         \
    X(STEADY, "steady")   /* The address a, of a tensor that does not change in this routine. */   \
    X(LOAD, "load")       /* From address a under mask b; lanes are `number` elements apart. */    \
    X(MEMBER, "member")   /* Element `constant` of each group of `number` at address a. */         \
    X(LOOK_UP, "look_up") /* Of the 256 bytes at address a, those that the u8s b name. */          \
    X(PICK, "pick")       /* Of the `number` 4-byte elements at address a, those that b names. */  \
    X(STORE, "store")     /* Stores c to address a under mask b; lanes as for a load. */           \
    X(GATHER, "gather")   /* From address a under mask b, at the i32 or i64 elements c. */         \
    X(SCATTER, "scatter") /* Stores d as a gather loads; of equal places the last lane wins. */    \
    X(PREFETCH, "prefetch") /* Address a, which may be invalid, into cache level `number`. */      \
    X(IF, "if")             /* bodies[0] if the scalar a, else bodies[1]. */                       \
    X(FOR, "for")           /* bodies[0] with this i64 from a while below b, in steps of c > 0. */ \
    X(BREAK, "break")       /* Leaves the innermost `for` if the scalar a. */                      \
    X(RUNTIME, "runtime")   /* Calls `name` of runtime/abi.h; gives an i64, ptr or str. */         \
    X(CALL, "call")         /* Calls the helper `routine` with one operand a parameter. */         \
    X(LAUNCH, "launch")     /* See ROUTINE_KERNEL; gives the status. */                            \
    X(RETURN, "return")     /* Returns the status `number`. Last in its block. */                  \
    GPU_STEP_KINDS(X)

// Only in GPU kernels. A *team* is the `number` neighbouring threads of a block that this one is
// among: a power of two up to 32, or the whole block. All of a team must reach its step together.
#define GPU_STEP_KINDS(X)                                                                          \
    X(THREAD, "thread")     /* The i32 that the GpuCoordinate `number` names. */                   \
    X(SHARED, "shared")     /* The address of the block's shared memory, aligned to 16. */         \
    X(BARRIER, "barrier")   /* Waits for the team; given a bool a, tells if it holds in any. */    \
    X(EXCHANGE, "exchange") /* The scalar a of the team's thread b, an i32; at most 32 threads. */ \
    X(ATOMIC, "atomic")     /* `op` (add, max) of the integer b into address a; the old value. */  \
    X(PEEK, "peek")         /* The scalar at address a, which an atomic may be changing. */        \
    X(ATTEMPT, "attempt")   /* bodies[0], which a `return` leaves; gives whether one did. */

typedef enum { GPU_THREAD, GPU_BLOCK, GPU_BLOCKS } GpuCoordinate;

#define STEP_AS_ENUM(tag, name) STEP_##tag,
typedef enum { STEP_KINDS(STEP_AS_ENUM) } StepKind;

struct Step {
    StepKind kind;
    int id; // Counts from 0 within the routine.
    Routine *owner;
    DType dtype;
    int lanes; // 0 if it gives no value.
    StepList operands;
    StepList bodies[2];
    Op op;
    Scalar constant;
    int64_t number;
    const void *data;
    const char *name;
    Routine *routine;
    // An `if` is rarely true. On the CPU a store may bypass the caches. On a GPU a load or a store
    // is aligned to the size of all its lanes, and a `for` is to be unrolled `number` times. A
    // shuffle is final: the back end need not spend time on merging it with later ones. A division
    // is by one number in all of its loop, which would wait for the divider. A selection must not
    // become a branch.
    bool flag;
};

typedef enum {
    // An EntryFunction of runtime/abi.h, with its three parameters. It only sequences kernels, so
    // it is compiled quickly and not well.
    ROUTINE_HOST,
    // A KernelFunction. Its parameters are the worker, `begin`, `end` and then its captures, which
    // are scalars of any type. A launch's operands are the worker, the task count, the cycles of a
    // task and then the captures; its `number` is its position in the module's `launches`.
    ROUTINE_KERNEL,
    // Called from kernels, and never inlined. Its pointer parameters do not overlap.
    ROUTINE_HELPER,
    // What each thread of a GPU runs, with its lanes as separate registers. Its parameters are the
    // two that td_rt_gpu_launch supplies, and then its captures. It gives no status.
    ROUTINE_GPU_KERNEL,
} RoutineKind;

// Every routine returns an i64 status, which is 0 if it runs off its end.
struct Routine {
    RoutineKind kind;
    const char *name;
    StepList params, body;
    int step_count;
    bool has_scalar_while; // A loop without lanes that its data may end.
    int threads;           // In each block of a GPU kernel.
    int resident_blocks;   // Its registers must let this many share a multiprocessor. 0 leaves it
                           // open.
};

// One place where a kernel is launched, for the profiler. The work is that of one launch.
typedef struct {
    Span at;
    const Routine *kernel;
    double flops, bytes; // NaN if only the run can tell.
} Launch;
typedef VEC(Launch) LaunchList;

typedef struct {
    Routine *host;
    RoutineList routines; // The kernels and helpers, each after those that it calls.
    LaunchList launches;
    RoutineList gpu_kernels;
    // The host's `data` step for its GpuImage, which the CUDA back end fills; or NULL.
    Step *gpu_image;
} KernelModule;

const char *routine_text(Compiler *c, const Routine *routine);
const char *kernel_module_text(Compiler *c, const KernelModule *module);

#endif
