// What the files of the reverse sweep share.
//
// The code that is differentiated runs first. The sweep then visits its instructions from the last
// to the first, and passes each result's *adjoint* on to the operands. Before it sweeps an inner
// block it *replays* that: it computes the block's values again, from what loops have saved.
#ifndef TD_TRANSFORM_GRADIENT_REVERSE_H
#define TD_TRANSFORM_GRADIENT_REVERSE_H

#include "transform/gradient/derivative.h"
#include "transform/gradient/tape.h"

// A new tensor, with its leading subscripts fixed. With NULL for `whole` it stands for zeros.
typedef struct {
    Value *whole;
    IndexList at;
} Part;

// A journal, and the old instructions at which its cursor moves.
typedef struct {
    Journal *journal;
    InstrList sites;
} Log;

// A tensor that a loop changes a little at a time. Its versions are not saved, but got back by
// undoing the writes.
typedef struct {
    Journal *positions, *elements; // What was overwritten.
    Slot state, at;                // The latest version in the sweep, and the cursor that it has.
    const Value *version;          // Which old value that is.
    InstrList updates;
    bool is_distinct; // No step writes an element twice.
} Chain;

typedef struct {
    Rewriter *r;
    Builder *b;
    const Uses *uses;
    Activity activity;
    const Block *top;      // That of the `derive`.
    const Block *replayed; // NULL during the first run.
    Map adjoints;          // By old value.
    Map totals;            // For an old tally, the adjoint of its total.
    Map primals;           // For an old row, the Part of a stored tensor that holds it.
    Map homes;             // For an old block, the new one that holds the adjoints of its values.
    VEC(Log) logs;
    Map draws;   // For each result of an effect, its journal.
    Map cursors; // For an instruction, where the journals stood before it.
    Map tapings; // By loop.
    Map loaded;  // For an instruction that the current replay skips, its result.
    Map links;   // For each version of a chain but the first, how it follows from the one before.
    VEC(Chain *) chains;
    Part written; // The adjoints of what the current update writes, by the axes of its box.
} Reverse;

// adjoint.c. An adjoint is taken once, when all has been added to it.
Part part_at(Reverse *g, Part part, const Index *subscript);
Value *part_value(Reverse *g, Part part);
void adjoint_add(Reverse *g, const Value *old, Value *amount);
void adjoint_add_part(Reverse *g, const Value *old, Part amount);
void adjoint_add_at(Reverse *g, const Value *old, IndexList subscripts, Value *amount);
Part adjoint_take_part(Reverse *g, const Value *old);
Value *adjoint_take(Reverse *g, const Value *old); // NULL for zeros.

// replay.c.
void run_first(Reverse *g, InstrList range);
void replay_block(Reverse *g, const Block *block);
Slots journal_slots(Reverse *g, const Instr *instr, bool cursors_only); // Of those that move in it.
void restore_cursors(Reverse *g, const Instr *instr);
Value *restored(Reverse *g, const Value *old, Value *loaded); // With the range that it had.

// sweep.c.
void sweep_block(Reverse *g, const Block *block); // Its home must be the current block.
void make_home(Reverse *g, const Block *block);

// sweep_update.c and sweep_loop.c.
void sweep_update(Reverse *g, const Instr *update);
void tape_loop(Reverse *g, const Instr *loop);
bool sweep_loop(Reverse *g, const Instr *loop); // False if no gradient passes through it.

// worth_saving.c.
ValueList values_worth_saving(Compiler *c, const Instr *loop);

// chain.c. A *link* is an update, branch or loop that makes the next version of a chain.
Chain *chain_begin(Reverse *g, const Instr *loop, int position); // NULL if that value is not one.
void chain_note_update(Reverse *g, const Instr *update);         // Just before it runs.
void chain_follow(Reverse *g, const Instr *instr);               // Once it has been replayed.
// Undoes the writes from the journal's cursor on, which gives `version`.
void chain_rewind(Reverse *g, Chain *chain, const Value *version);
// For each chain that the instruction is a link of: goes back to the version before it, lists the
// chain's slots, or binds that version to its state.
void chains_rewind_before(Reverse *g, const Instr *instr);
void chains_through(Reverse *g, const Instr *instr, Slots *slots);
void chains_bind_before(Reverse *g, const Instr *instr);
// A loop has been swept, and `inner` is back at its start. `result` may be a version of an outer
// one.
void chain_hand_back(Reverse *g, const Chain *inner, const Value *result);

#endif
