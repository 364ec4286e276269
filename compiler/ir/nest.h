// Questions about the structure and the cost of nests.
#ifndef TD_IR_NEST_H
#define TD_IR_NEST_H

#include "ir/ir.h"

// The outermost nest that is `instr` or holds it, or NULL.
const Instr *outermost_nest(const Instr *instr);

// The nest that holds it with nothing but branches in between, or NULL.
const Instr *nest_around_branches(const Instr *instr);

// How many nests hold the block.
int nests_around(const Block *block);

// Whether a GPU runs it. The outermost nest decides for all that it holds.
bool instr_on_gpu(const Instr *instr);

// Whether it is an outermost nest that a GPU runs. The second is false of those in a loop that is
// to become one kernel.
bool instr_is_gpu_kernel(const Instr *instr);
bool instr_gets_gpu_grid(const Instr *instr);

bool function_uses_gpus(const Function *f);

// Whether it has an instruction of that kind, at any depth.
bool instr_holds(const Instr *instr, InstrKind kind);
bool function_holds(const Function *f, InstrKind kind);

// Whether it is a reduction, or holds one.
bool instr_reduces(const Instr *instr);

// Whether it has checks that count whatever is used. Those in a nest or an update go with the
// elements that need them.
bool instr_must_run(const Instr *instr);

// Whether it gives only scalars and holds no nest, loop or update.
bool instr_is_light(const Instr *instr);
bool nest_has_light_body(const Instr *nest);

// Whether it is a constant or only the algebra's, and so costs next to nothing to do again.
static inline bool instr_is_symbolic(const Instr *instr) {
    return instr->kind == IR_CONST || instr->kind == IR_INDEX || instr->kind == IR_NONNEG;
}

// Whether it is one operation that takes dozens of dependent steps, such as `exp` or a random draw.
bool instr_is_long(const Instr *instr);
bool instr_holds_long(const Instr *instr); // Whether it is one, or holds one.

// Whether `holds` is true of the instruction or of one inside it.
bool instr_any(const Instr *instr, bool (*holds)(const void *data, const Instr *instr),
               const void *data);

// Whether `x` is made of sizes and axes alone.
bool index_is_position(const Index *x);

// Whether it is a selection between positions, or between other such choices.
bool value_chooses_position(const Value *x);

// Those of a read, or the bound that a check tests. Anything else has none.
IndexList instr_subscripts(const Instr *instr);

// What a branch tests for `>= 0`. NULL if its condition is of another kind, or it is no branch.
const Index *branch_bound(const Instr *instr);

// Whether its condition depends on an element that is read in the same block.
bool branch_tests_data(Compiler *c, const Instr *branch);

bool block_yields_scalars(const Block *block);

// The last instruction of the block, if it writes and no other does; otherwise NULL.
const Instr *block_last_writer(const Block *block);

// The one instruction of the block that is not light, if that is a nest; otherwise NULL.
Instr *block_only_nest(const Block *block);

// The nest whose results are just what `nest` yields, if all else in its body is light; or NULL.
Instr *nest_inner(const Instr *nest);

// Whether `is` holds for every one of the nest's combines.
bool nest_all(const Instr *nest, bool (*is)(Combine how));
bool nest_scans(const Instr *nest);

// Whether it has the single result that `how` makes.
static inline bool nest_is(const Instr *nest, Combine how) {
    return nest->kind == IR_NEST && nest->combines.count == 1 && nest->combines.items[0] == how;
}

// Whether it is a loop that has a limit, and never stops short of that.
bool loop_runs_to_limit(const Instr *loop);

// Whether a size of the loop's carried value at `position` is carried too.
bool loop_resizes(const Instr *loop, int position);
bool loop_resizes_any(const Instr *loop);

// Whether no two of its steps write to one element of an enclosing update.
bool nest_writes_apart(Algebra *a, const Instr *nest);

// Whether the update reads an element of its base that it may have overwritten by then.
bool update_has_hazard(Algebra *a, const Instr *update);

// Whether `x` mentions a value that is defined inside `instr`.
bool index_inside(const Index *x, const Instr *instr);
bool sizes_inside(Type type, const Instr *instr); // Whether one of its sizes does.

// Whether it mentions one that an instruction in there computes: an axis does not count.
bool index_uses_results(const Index *x, const Instr *instr);

// Whether it reads at such a subscript, for a nest around it.
bool instr_gathers(const void *nest, const Instr *instr);

// `x` at the start of one of the nest's steps: with 0 for all that is defined inside, but its axis.
const Index *index_at_step_start(Algebra *a, const Index *x, const Instr *nest);

// The position of the element that a read or a write names, in row-major order.
const Index *access_position(Algebra *a, const Instr *access);

// Whether one of its subscripts has the nest's axis in it.
bool access_uses_axis(const Instr *access, const Instr *nest);

// Whether its subscripts are sure to be in range throughout that block.
bool access_is_in_range(Algebra *a, const Instr *access, const Block *where);

// Whether more than `rows` rows that lie `stride` elements apart are known to evict one another.
// The stride may be NULL.
bool stride_collides(const Index *stride, DType t, int rows);

// Whether a read in `inner` moves farther with that nest's steps than with those of `outer`.
bool nest_strides_over(Algebra *a, const Instr *inner, const Instr *outer);

// Whether it is a reduction of open length that slides along with a map around it, as a filter's
// does in `x[i + k]`. Such a one is likely short.
bool nest_is_open_window(const Instr *nest);

// Whether it is maps around a long scan down columns. Only while nothing else is in
// them can the scan be laid out for lanes.
bool nest_scans_columns(Algebra *a, const Instr *nest);
bool value_is_column_scan(Algebra *a, const Value *tensor); // Whether such a nest makes it.

// The most steps that `inner` takes at any step of `outer`, or NULL if that is not known.
const Index *nest_longest_extent(Algebra *a, const Instr *inner, const Instr *outer);

// How many steps nests that lie one inside the other take together.
const Index *nests_extent(Algebra *a, const Instr *const *nests, int count);

// Whether each of the nests moves `position` evenly, and nothing computed in `root` has a part in
// it.
bool has_own_strides(Algebra *a, const Index *position, const Instr *const *nests, int count,
                     const Instr *root);

// How far `position` moves when nests that lie one inside the other take one step together, as if
// they were a single nest; NULL if it does not move evenly.
const Index *joint_stride(Algebra *a, const Index *position, const Instr *const *nests, int count);

// The tensor whose first elements the maps only copy, in order, as a reshape does; or NULL.
const Value *nest_copied_tensor(Algebra *a, const Instr *root);

// Whether it has too few steps to keep threads busy, so that they had better share the nests in it.
enum { FEW_STEPS = 8 };
static inline bool nest_has_few_steps(const Instr *nest) {
    return !nest->flag && index_is_const(nest_extent(nest)) &&
           nest_extent(nest)->constant < FEW_STEPS;
}

// The most steps of a reduction that are written out, for the sake of lanes along the nest around
// it.
enum { MOST_WRITTEN_OUT = 12 };

// Few steps that hold products are still shared out whole, if that leaves the threads
// idle for no more than a fifth of the time.
bool steps_divide_evenly(const Function *f, double steps);

// The most elements of a tensor that is made for one of several rows in the lanes of a vector.
enum { LARGEST_TURNED_SCRATCH = 256 };

// Whether the host runs the block itself, so that each nest in it can be a parallel kernel.
bool host_runs_block(const Block *block);

// Estimates for cost models. Cycles are those of one vector, or of one scalar.
double nest_steps(const Instr *nest);
double nest_steps_in_all(const Instr *nest); // Times those of the nests and loops around it.
double type_elements(Type type);
double instr_cycles(const Instr *instr);
double block_cycles(const Block *block);

// About how many machine instructions it makes. LLVM's time grows faster than that, so fusion stops
// at LARGEST_CODE.
enum { LARGEST_CODE = 800 };
int instr_code_size(const Instr *instr);

// Whether the estimates rest on constants, and not on a guess at some size.
bool index_is_known(const Index *x);
bool instr_work_is_known(const Instr *instr);

#endif
