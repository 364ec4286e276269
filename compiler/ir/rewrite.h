// Copies a function through the builder, which simplifies it on the way. A pass steps in where it
// wants something else than a copy. "Old" values are the source's, and "new" ones the copy's.
#ifndef TD_IR_REWRITE_H
#define TD_IR_REWRITE_H

#include "ir/slots.h"

typedef struct Rewriter Rewriter;

// Returns true if it has dealt with the instruction and bound its results, and false for a copy.
typedef bool (*RewriteVisit)(Rewriter *r, const Instr *instr);

struct Rewriter {
    Builder b;
    const Function *from;
    Value **values;
    RewriteVisit visit;
    void *pass;
    const Map *sliced; // If set, the old tensors that only a slice stands for.
    bool settles;      // Each index loses the `%`, `min` and `max` that the block's facts decide.
    bool duplicating;  // What is copied now is also copied elsewhere.
    bool changed;      // Whether `visit` has ever returned true.
};

// Beginning copies the parameters; ending copies the body and removes dead code.
Rewriter rewrite_begin(const Function *f, RewriteVisit visit, void *pass);
Function *rewrite_end(Rewriter *r);

// Ending in two steps, for a pass that chooses the results.
void rewrite_body(Rewriter *r);
Function *rewrite_finish(Rewriter *r, ValueList results);

// Both at once, but gives `f` itself if `applies` is true of none of its instructions.
Function *rewrite_where(const Function *f, bool (*applies)(const void *pass, const Instr *instr),
                        void (*replace)(Rewriter *r, const Instr *instr), void *pass);

// The same, leaving alone whatever a GPU runs, and the loops around that.
Function *rewrite_cpu_where(const Function *f,
                            bool (*applies)(const void *pass, const Instr *instr),
                            void (*replace)(Rewriter *r, const Instr *instr), void *pass);

// The same for loops that keep to one device. What `replace` builds lies on that.
Function *rewrite_loops_where(const Function *f,
                              bool (*applies)(const void *pass, const Instr *loop),
                              void (*replace)(Rewriter *r, const Instr *loop), void *pass);

// A rewriter that shares the bindings and stands at the same place, but has another visit.
static inline Rewriter rewrite_with(const Rewriter *r, RewriteVisit visit, void *pass) {
    Rewriter other = *r;
    other.visit = visit;
    other.pass = pass;
    return other;
}

void rewrite_bind(Rewriter *r, const Value *old, Value *value);
void rewrite_bind_all(Rewriter *r, ValueList old, ValueList values);
void rewrite_bind_axis(Rewriter *r, const Instr *nest, const Index *at);
const Index *rewrite_axis(Rewriter *r, const Instr *nest); // Where an old nest now stands.
bool rewrite_is_bound(const Rewriter *r, const Value *old);
Value *rewrite_value(Rewriter *r, const Value *old);
ValueList rewrite_values(Rewriter *r, ValueList old);
const Index *rewrite_index(Rewriter *r, const Index *old);
IndexList rewrite_indices(Rewriter *r, IndexList old);
Type rewrite_type(Rewriter *r, Type old);
Value *rewrite_bounds(Rewriter *r, IndexList old); // Whether each of them is >= 0.

// Gives what is built next the instruction's source position and placement.
void rewrite_locate(Rewriter *r, const Instr *instr);

// These offer each instruction to `visit`, except that rewrite_copy offers only those in its
// blocks. They leave the builder's placement as it was.
void rewrite_block(Rewriter *r, const Block *block);
void rewrite_instr(Rewriter *r, const Instr *instr);
void rewrite_copy(Rewriter *r, const Instr *instr);
void rewrite_block_with(Rewriter *r, const Block *block, RewriteVisit visit, void *pass);

// Copies the constants that `user` needs, so that it can be copied ahead of its turn.
void rewrite_constants(Rewriter *r, const Instr *user);

// Copies an old read or write, but to another place in a new tensor.
void rewrite_access(Rewriter *r, const Instr *access, Value *tensor, const Index *const *at);

// Ends a branch whose first side has bound the results of `old` in a special way. The other side is
// a plain copy of `old`, and the results are bound to the branch's.
void rewrite_else_copy(Rewriter *r, Instr *branch, const Instr *old);

// Copies a branch or a loop, and passes the slots through it too. `copy` deals with the
// instructions of one block, and may set the slots as it goes.
typedef void (*BlockCopier)(Rewriter *r, const Block *block);
void rewrite_with_slots(Rewriter *r, const Instr *old, Slots slots, BlockCopier copy);

// A nest in steps: open a new one with the old one's extent and bind its axis; yield a value as the
// old one's yield at `position`; end the new one as the old one was placed.
Instr *rewrite_open_nest(Rewriter *r, const Instr *old);
void rewrite_yield(Rewriter *r, Instr *nest, const Instr *old, int position, Value *value);
ValueList rewrite_close_nest(Rewriter *r, Instr *nest, const Instr *old);

// Opens two nests in place of an old one, over its groups of `size` steps and over the steps in
// each, and binds its axis. The size must divide its extent.
Grid rewrite_open_groups(Rewriter *r, const Instr *old, int64_t size);

// Opens a nest with the steps of an old loop that has a limit, and binds the loop's axis.
Instr *rewrite_open_steps(Rewriter *r, const Instr *loop);

// The results of an old nest that stacks or folds, over `count` of its steps from the new index
// `first` on. Those are written out, and there must be at least one.
ValueList rewrite_steps(Rewriter *r, const Instr *nest, const Index *first, int64_t count);
void rewrite_write_out(Rewriter *r, const Instr *nest); // All of them. It binds the results.

// One step of an old loop, from the `carried` values to the next; and a new loop that takes up to
// `limit` steps (NULL for any number), from `first` on. The loop must not resize what it carries.
ValueList rewrite_loop_step(Rewriter *r, const Instr *loop, const Index *step, ValueList carried);
ValueList rewrite_loop_from(Rewriter *r, const Instr *loop, const Index *first, const Index *limit,
                            ValueList carried);

// Writes out a loop that is known to take so many steps, and binds its results.
void rewrite_loop_steps(Rewriter *r, const Instr *loop, int64_t count);
void rewrite_whole_loop(Rewriter *r, const Instr *loop); // As many as its constant limit.

// Copies only what `old` needs of the instructions inside `root`, into the current block. The axes
// that it depends on must be bound, after rewrite_forget has unbound everything inside `root`.
void rewrite_forget(Rewriter *r, const Instr *root);
Value *rewrite_slice(Rewriter *r, const Instr *root, const Value *old);

// The same for a scalar that is taken out of nests which it ignores, and which take `steps` steps
// in all. Its subscripts need only be in range if there are some, so otherwise it is zero.
Value *rewrite_slice_out_of(Rewriter *r, const Instr *root, const Value *old, const Index *steps);

#endif
