// What the files that lower a nest to a GPU kernel share.
//
// Code in a kernel is run by a *team* of threads, which all hold the same scalars and take the same
// branches. At a nest the team divides into smaller teams, often single threads, which share out
// its steps and then pool their results. The grid does the same with the outermost nests.
#ifndef TD_SCHEDULE_GPU_GPU_H
#define TD_SCHEDULE_GPU_GPU_H

#include "ir/gpu_product.h"
#include "schedule/accumulate.h"
#include "schedule/lower.h"

enum {
    WARP = 32,
    MOST_THREADS = 1024,
    SHARED_BYTES = 48 << 10, // What a block may have on every GPU.
    PRODUCT_THREADS = 256,   // In a block that works on a contraction's tiles.
    // Enough threads to keep the largest GPUs busy. Nothing else is known of the GPU, so results
    // depend on shapes alone.
    BUSY_THREADS = 1 << 17,
    MOST_OWN_ELEMENTS = 32, // Of a row, that a thread keeps in registers.
};

// The threads of a block whose numbers differ only in the bits from `low` up to `high`, which are
// powers of two. `low` is above 1 only where teams are interleaved, to read down columns.
typedef struct {
    int low, high;
    Step *is_live; // False in a team that only keeps the others company; NULL if there is none.
} Team;

static const Team single_thread = {1, 1, NULL};
static inline int team_size(Team team) { return team.high / team.low; }

// The type in which to divide a position among `count`. Division is far quicker in 32 bits.
static inline DType position_type(const Index *count) {
    return index_fits_in_i32(count) ? DT_U32 : DT_U64;
}

// Asks the compiler to write out that many steps of a loop at a time.
static inline void unroll_by(Region loop, int copies) {
    loop.step->flag = true;
    loop.step->number = copies;
}

typedef struct Scratch Scratch;

struct GpuKernel {
    Emitter emitter;
    const Instr *root;
    StepList body; // It follows the routine's prologue, which is finished last.
    Step *failure, *serial;
    Step *thread; // An i32.
    Team team;
    Step *own_position; // In a thread's share of a row, of the step that it is taking.
    // If set, the tensor whose atomic additions go to a copy in shared memory, where `is_copied`.
    const Value *counted;
    Step *counts, *is_copied;
    VEC(Scratch *) scratch;
    int64_t shared_bytes; // Set aside so far, in front of the scratch.
    Step *slabs;          // A variable for their address, if there are any.
    int64_t slab_bytes;
};

// kernel.c. Between the first two, steps go into the kernel, and the team is a single thread.
void gpu_kernel_begin(Lowering *l, GpuKernel *kernel, const Instr *root, int threads);
// The kernel is given at most `blocks` blocks, a host's i64, and must loop over any that it lacks.
void gpu_kernel_launch(Lowering *l, GpuKernel *kernel, const Index *blocks);
// Opens that loop. `*block` is an i64.
Region gpu_each_block(Lowering *l, const Index *blocks, Step **block);
static inline int gpu_threads(const Lowering *l) { return l->gpu->emitter.routine->threads; }
Step *gpu_shared(Lowering *l, int64_t bytes); // Memory of the block's own, aligned to 16.
Step *gpu_slabs(Lowering *l, int64_t bytes);  // The same, but contractions take turns at it.
Step *shared_at(Emitter *e, int64_t start);   // So many bytes into all of that memory.
void gpu_fail(Lowering *l, const Instr *check, Step *site, Step *lane);
bool gpu_kernels_may_fail(const Function *f);

// scratch.c: the memory of tensors that are made inside a kernel. Each team has its own.
Step *gpu_scratch(Lowering *l, Type type);      // It serves this place alone, and is never freed.
Step *gpu_scratch_take(Lowering *l, Type type); // From a pool...
void gpu_scratch_free(Lowering *l, const Value *tensor); // ...to which it returns.
void gpu_scratch_carry(Lowering *l, Type type);          // A loop keeps one more from step to step.
// Ends the kernel's prologue, where its emitter must stand, and gives what the launch needs. These
// are the host's steps.
typedef struct {
    Step *blocks, *shared_bytes;
    Step *workspace; // To free afterwards, or NULL.
} ScratchPlan;
ScratchPlan gpu_scratch_plan(Lowering *l, GpuKernel *kernel, Step *blocks, Step *gpu);

// own_rows.c. False unless each thread of the team reads only the elements that it made.
bool gpu_keep_in_registers(Lowering *l, const Value *tensor);

// team.c.
Step *team_rank(Lowering *l, Team team); // An i32.
void team_wait(Lowering *l);
Region team_leader(Lowering *l); // What follows, up to emit_end, is done once for the team.
// A loop up to `end`, an i64, whose steps the threads take in turn.
Region team_each(Lowering *l, Step *end);
void gpu_copy(Lowering *l, const Value *tensor, Step *destination);
// Code in which only some of the team may fail. At its end the rest follow them.
Region team_attempt(Lowering *l, const Instr *instr);
void team_end_attempt(Lowering *l, Region attempt);
// Pools what the parts of the team hold, for all to have. Each part has `part_size` threads.
Accumulator team_pool(Lowering *l, Accumulator held, int part_size);
// The running result over the threads before this one, and in `*all` that over the whole team.
Accumulator team_scan(Lowering *l, Accumulator held, Accumulator *all);

// layout.c. How steps are shared out: the loops whose steps together form the items, and the
// threads that work on one item.
typedef struct {
    const Plan *loops[MAX_RANK];
    int count;   // 0 if the nest's steps must run in turn.
    int threads; // For an item.
    int turns;   // How many items each team of the grid takes, a block's width apart.
    int columns; // How many items a block interleaves, or 0.
    double items;
} Layout;
Layout layout_of_grid(Lowering *l, const Instr *root);
Layout layout_of_team(Lowering *l, const Instr *nest);

// lanes.c. Gives each thread several neighbouring steps, if it can then use wide, aligned accesses.
void gpu_give_lanes(Lowering *l, Plan *plan);
// Asks for a light loop to be written out a few times, so that several loads are in flight.
void gpu_unroll(Region loop, const Plan *plan, bool is_shared);
void gpu_unroll_steps(Region steps, const Instr *loop);
// How many turns each of `parts` threads takes at a loop, if they are to be written out; or else 0.
int gpu_written_out_turns(const Plan *plan, int parts);
// Where a tensor lies within the one that holds it, without the address.
Place place_in_whole(Lowering *l, const Value *tensor);

// counts.c. Where many atomic additions meet in a small tensor, each block first makes them in a
// copy of its own. The first gives that tensor, or NULL.
const Value *gpu_counted_tensor(Lowering *l, const Instr *root, const Layout *layout);
Region gpu_begin_counts(Lowering *l, const Value *tensor);
void gpu_end_counts(Lowering *l, Region counting);
void gpu_add_atomically(Lowering *l, const Value *tensor, Step *address, Step *value);

// nest.c.
void gpu_launch_nest(Lowering *l, const Instr *root);
void gpu_lower_nest(Lowering *l, const Instr *nest);

// slice.c. The first gives the nests' axes their values at a position among all their steps. The
// second lowers only what `value` needs of the light code in `root`; `given` is lowered already.
void gpu_bind_axes(Lowering *l, const Instr *const *nests, int count, Step *position);
Step *gpu_lower_slice(Lowering *l, const Instr *root, const Value *value, const Value *given);

// product.c. The second is for a team, and returns false unless the nest and the team suit tiles.
void gpu_launch_contraction(Lowering *l, const GpuContraction *found);
bool gpu_lower_contraction(Lowering *l, const Instr *nest);

// library.c. What follows, up to emit_end, runs unless cuBLAS has done the product.
Region gpu_offer_product(Lowering *l, const GpuContraction *found);

// scan.c and sort.c. The team works together. The first returns false for a nest that is not a
// plain scan.
bool gpu_lower_scan(Lowering *l, const Instr *nest);
void gpu_lower_argsort(Lowering *l, const Instr *sort);

#endif
