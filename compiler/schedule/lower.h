// What the files that lower tensor IR to kernel IR share.
//
// One set of functions lowers every block, in one of three settings. In the host a nest becomes the
// launch of a kernel. In a kernel it becomes a loop, which may get lanes. Inside such a loop
// everything, inner loops included, runs in all lanes at once.
#ifndef TD_SCHEDULE_LOWER_H
#define TD_SCHEDULE_LOWER_H

#include "ir/uses.h"
#include "schedule/accumulate.h"
#include "schedule/emit.h"
#include "schedule/plan.h"

// Where a tensor lies. Positions count elements.
typedef struct {
    Step *address;
    const Index *offset;         // May be NULL for 0.
    const Index *const *strides; // NULL if it is dense.
    int lanes;                   // Above 1 for scratch in which each element is a vector.
    // If set, whole vectors may be stored past the caches when this is not negative.
    const Index *excess;
    bool is_threads_own; // On a GPU, each thread holds only its share. See gpu/own_rows.c.
} Place;

static inline bool place_is_streamed(const Place *place) {
    return place->excess && index_is_const(place->excess);
}

// The steps of a loop from `start` up to `end`.
typedef struct {
    Step *start, *end;
    bool is_one_step;
    bool is_backward; // The last vector comes first. Only for a map without guards.
    const Plan *plan;
    // If `parts` is above 1, that many take turns at the steps, and this is for the one at `part`.
    int parts;
    Step *part;
} Range;

typedef struct GpuKernel GpuKernel;

typedef struct {
    const Plan *plan; // NULL outside a loop with lanes.
    int count;
    Step *mask; // NULL is all lanes.
    // In the steps that are left over: how many there are, which may fill the lanes after all, and
    // their own mask.
    Step *left, *tail_mask;
} Lanes;

typedef struct {
    Compiler *c;
    Algebra *algebra;
    const Function *function;
    Uses uses;
    Planner planner;
    KernelModule *module;
    Map routines;    // By their text.
    Map sites;       // By instruction.
    Map overwriters; // The nests that write a result over a tensor which they read.
    Map unstaged;    // The updates whose elements have been made in place.
    Map offered;     // For a tensor, the memory where it is wanted in the end, which may be NULL.
    Map begun_joins;
    Map loaded; // By read, the vectors that are at hand.

    Emitter *host, *e;
    Step *worker;
    GpuKernel *gpu; // The one that is being built, or NULL.
    Step *captures; // The host's slots for launching those, and how many there are.
    int capture_room;
    bool gpu_may_fail; // Some GPU kernel of the function holds a check.
    // If set, the nest of the kernel that is being built, which changes no tensor from outside it.
    const Instr *reader;
    Lanes lanes;
    const Block *taken; // If set, the side that its branch is known to take.
    Map ranges;         // For each nest that threads share, the current task's part of it.
    Step **scalars;     // By value. For the axis that has the lanes, this is its first lane.
    Place *places;      // By value.
} Lowering;

static inline Step **scalar_of(Lowering *l, const Value *value) {
    return &l->scalars[value_slot(l->function, value)];
}
static inline Place *place_of(Lowering *l, const Value *value) {
    return &l->places[value_slot(l->function, value)];
}
static inline bool in_host(const Lowering *l) { return l->e == l->host; }

// How many copies of each element a tensor that is made now has.
static inline int scratch_lanes(const Lowering *l) {
    return l->lanes.plan && !l->gpu ? l->lanes.count : 1;
}

// Of a tensor that starts at `address`, and that is made now.
static inline Place place_of_new(const Lowering *l, Step *address) {
    return (Place){.address = address, .lanes = scratch_lanes(l)};
}

// How many lanes a variable for `value` needs.
static inline int lanes_for(const Lowering *l, const Value *value) {
    return l->lanes.plan && plan_varies(l->lanes.plan, value) ? l->lanes.count : 1;
}

// tables.c. NULL unless the table is small enough.
Step *lower_table_read(Lowering *l, const Instr *read);

// periods.c. Where the first holds, the second gives the lanes' elements, from the first one's
// address.
Step *period_suits_lanes(Lowering *l, Period period, const Instr *read);
Step *period_load(Lowering *l, Period period, Step *first, DType t);

// lower_scalar.c. The first two give a vector where lanes differ.
Step *lower_value(Lowering *l, const Value *value);
Step *lower_index(Lowering *l, const Index *x);
Step *lower_first_lane(Lowering *l, const Index *x); // `x` may vary only through the axis.
Step *lower_offsets(Lowering *l, const Index *x);    // As lower_index, but i32 if that is enough.
bool index_fits_in_i32(const Index *x);              // With all its parts.
bool index_varies(const Lowering *l, const Index *x);
const Index *lane_stride(const Lowering *l, const Index *x); // NULL unless it grows evenly.
void lower_operation(Lowering *l, const Instr *instr);

// philox.c.
void lower_philox(Lowering *l, const Instr *instr);

// lower_access.c.
const Index *place_position(Lowering *l, const Place *place, Type type,
                            const Index *const *subscripts);
// Where one step of the nest puts its part of the result at `position`.
Place place_part(Lowering *l, const Place *whole, const Instr *nest, int position);
Step *place_address(Lowering *l, const Place *place, DType dtype);
Step *element_address(Lowering *l, const Value *tensor, const Index *const *subscripts);
// Says so if the tensor is steady, so that loads which a loop only repeats can leave it.
Place place_to_read(Lowering *l, const Value *tensor);
void place_store(Lowering *l, const Place *place, Step *value); // At the place's offset.
void place_copy_in_lanes(Lowering *l, const Value *tensor,
                         const Place *destination); // Both are dense.
void lower_read(Lowering *l, const Instr *read);
void lower_write(Lowering *l, const Instr *write);

// interleave.c. False unless the nest makes a few components of each lane's row.
bool lower_interleaved(Lowering *l, const Instr *nest);
// The `part`th vector of the components' elements, in the order of memory.
Step *interleaved(Emitter *e, Step *const *components, int count, int part);

// lower_item.c. False unless the items of the current rows lie end to end, and need no mask.
bool lower_item(Lowering *l, const Item *item);

// own_rows.c. These give NULL or false unless each lane has a long row of its own.
Step *lower_buffered_read(Lowering *l, const Instr *read);
bool copy_own_rows(Lowering *l, const Value *tensor, const Place *destination);

// prefetch.c. Memory that a loop with lanes asks for, a step's worth at each of its steps.
typedef struct {
    Place place;
    DType dtype;
    int64_t spread; // How many elements each lane covers.
} Stream;
typedef VEC(Stream) Streams;

// Whether it outgrows the cache, and was made before the kernel that holds `reader`.
bool comes_from_memory(const Lowering *l, const Instr *reader, const Value *tensor);

Streams prefetch_find(Lowering *l, const Plan *plan);
Streams prefetch_find_side_by_side(Lowering *l, const Plan *plan);
Streams prefetch_find_rows_in_lanes(Lowering *l, const Plan *plan);
Streams prefetch_find_pieces(Lowering *l, const Plan *plan, const Place *results);
void prefetch_step(Lowering *l, Streams streams);

// read_ahead.c. The access's lanes lie `stride` elements apart, from `address` on.
void read_ahead(Lowering *l, const Instr *read, Step *address, int64_t stride);
void read_ahead_listed(Lowering *l, const Instr *access, Step *address);

// ownership.c. A block owns some heap tensors, and frees each after its last use unless something
// takes it over there.
typedef struct {
    const Block *block;
    int position; // Of the instruction being lowered, or the count of them at the yields.
    Map last_uses;
    ValueList owned;
    StepList spare; // Addresses to free after the current instruction. They may be NULL.
} Scope;

Scope scope_begin(Lowering *l, const Block *block, ValueList owned);
void scope_free_dead(Lowering *l, Scope *scope);
ValueList scope_hand_over(Lowering *l, Scope *scope); // Gives up those that die at this position.
void scope_allocate(Lowering *l, Scope *scope, const Value *tensor);
void scope_adopt(Lowering *l, Scope *scope, const Value *tensor, Step *address);
// Memory with the tensor's elements, for the caller to own. It is a copy unless the tensor dies
// here and `may_reuse`.
Step *scope_take(Lowering *l, Scope *scope, const Value *tensor, bool may_reuse);
void scope_reshape(Lowering *l, Scope *scope, const Value *source, const Value *result);
// If it is owned, lies on the heap, and dies here.
bool scope_give_up(Lowering *l, Scope *scope, const Value *tensor);
bool scope_may_give_up(const Scope *scope, const Value *tensor); // It is owned, and dies here.
int64_t stack_room(const Lowering *l); // How many more bytes the routine may take there.
Step *lower_allocation(Lowering *l, const Instr *at, Step *bytes);
void lower_free(Lowering *l, Step *address);
Step *lower_bytes(Lowering *l, Type type);

// offers.c. A join is begun ahead of the first instruction that makes one of its parts. join_end
// copies those that were made elsewhere after all, and is false for any other nest.
void offer_memory(Lowering *l, const Value *result, Step *memory);
Map joins_by_first_maker(Lowering *l, const Block *block);
void join_begin(Lowering *l, Scope *scope, const Instr *join);
bool join_end(Lowering *l, Scope *scope, const Instr *join);

// overwrite.c. Gives a nest's result the memory of a tensor that dies in it, if one will do.
bool scope_overwrite(Lowering *l, Scope *scope, const Value *result);
bool nest_overwrites(const Lowering *l, const Instr *nest); // It does so, or one around it does.

// unstage.c. Places a row's results in the tensors that the next updates would copy them to, if
// that is safe.
bool place_in_updated_tensors(Lowering *l, const Scope *scope, const Instr *row);

// copy.c. A nest that only changes a tensor's shape takes over that tensor's memory, or is a plain
// copy; lower_reshape returns false for any other. The source and destination of a copy are dense.
const Value *reshaped_tensor(Algebra *a, const Instr *root); // That tensor, or NULL.
bool lower_reshape(Lowering *l, Scope *scope, const Instr *nest);
bool place_in_reshaped_row(Lowering *l,
                           const Value *tensor); // False if it needs memory of its own.
void lower_copy(Lowering *l, const Value *tensor, Step *destination);

// lower_control.c. After lower_block the scope stands at the yields.
Scope lower_block(Lowering *l, const Block *block, ValueList owned);
void lower_instr(Lowering *l, Scope *scope, const Instr *instr);
StepList lower_yields(Lowering *l, Scope *scope); // Scalars, and addresses for the caller to own.

// The mask of one lane that branchless.c has set, or NULL.
static inline Step *scalar_mask(const Lowering *l) {
    return l->lanes.plan || l->gpu ? NULL : l->lanes.mask;
}

// branchless.c. False if the branch had better be a real one.
bool lower_branchless(Lowering *l, Scope *scope, const Instr *branch);

// lower_nest.c. The results' places must be set.
void lower_nest(Lowering *l, const Instr *nest);
Range lower_whole_range(Lowering *l, const Plan *plan);
void lower_set_range(Lowering *l, Range range); // For the next time that its nest is lowered.
// Sets the variables in `parts`, by result, to the reductions of this part's steps.
void lower_part_of_nest(Lowering *l, Range range, const Accumulator *parts);

// lower_effects.c.
Step *lower_site(Lowering *l, const Instr *instr, const char *template);
void lower_poll(Lowering *l, const Instr *loop); // Fails if the host has interrupted the call.
void lower_effect(Lowering *l, Scope *scope, const Instr *instr);
// Stores the operands from `first` on as a value list; of a vector, the given lane.
void lower_values_to(Lowering *l, const Instr *instr, int first, Step *lane, Step *list);
// Calls the runtime, and passes a failure on: a status that is not 0, or an address that is.
Step *lower_runtime(Lowering *l, const char *name, DType gives, Step *const *operands, int count);

// devices.c. A GPU is an i64, as in runtime/cuda/abi.h.
Step *lower_gpu_of(Lowering *l, const Instr *instr);
Step *lower_gpu_holding(Lowering *l, const Value *tensor);
void lower_gpu_index(Lowering *l, const Instr *instr);
Step *lower_gpu_image(Lowering *l);
Step *lower_gpu_allocation(Lowering *l, const Instr *at, Step *bytes, Step *gpu);
void lower_device_copy(Lowering *l, const Instr *at, const Value *tensor, Step *destination);
void lower_transfer(Lowering *l, Scope *scope, const Instr *transfer);
void lower_gpu_argsort(Lowering *l, const Instr *sort);

// launch.c. These return false if the host should run the instruction itself.
bool launch_nest(Lowering *l, const Instr *nest);
bool launch_loop(Lowering *l, Scope *scope, const Instr *loop);

Launch launch_of(Lowering *l, const Instr *instr);

// A kernel being built from the host, and the tasks that one call of it runs.
typedef struct {
    Emitter emitter;
    Step *host_worker, *begin, *end;
} Kernel;
void kernel_begin(Lowering *l, Kernel *kernel);
void kernel_end(Lowering *l, Kernel *kernel);
void kernel_launch(Lowering *l, const Kernel *kernel, Launch launch, Step *tasks,
                   Step *task_cycles);

// schedule.c. Adds a finished routine to the module, or gives the equal one that is there.
Routine *module_add(Lowering *l, Routine *routine, const char *name);

// product/ and matrix.c. These return false unless the nest is a tile's bare contraction of
// matrices in memory, its bare convolution with the filters in the lanes, or its bare
// transposition.
bool lower_product(Lowering *l, const Instr *nest);
bool lower_convolution(Lowering *l, const Instr *nest);
bool lower_transpose(Lowering *l, const Instr *nest);

// squares.c. False unless the nest is a band that `band squares` has made.
bool lower_squares(Lowering *l, const Instr *rows);

#endif
