// What the two files of the last pass share: where each of the host's values lies, and how it is
// brought to where it is needed.
//
// A scalar that comes from a GPU stays there until the host needs it, since fetching it waits for
// the GPU. It lies in a *box*, a tensor of one element, or else each kernel that uses it computes
// it.
#ifndef TD_TRANSFORM_GPU_PLACER_H
#define TD_TRANSFORM_GPU_PLACER_H

#include "ir/rewrite.h"
#include "ir/uses.h"

// What has become of an old value that no nest encloses.
typedef struct {
    Value *value; // The new tensor; or the new scalar on the host, once there is one.
    // Of a tensor.
    Value *twin;      // The same on the CPU, if that is known.
    bool is_floating; // It was made from nothing for a GPU that the program chooses.
    // Of a scalar.
    const Placement *gpu; // NULL if it is the host's.
    Value *box;
    int cost;      // Of computing it again, if it has no box.
    bool is_index; // The host needs it anyway.
} Held;

typedef struct {
    Rewriter r; // First, so that a visit can find the rest.
    Uses uses;
    Held *held;
    bool only_copies; // Inside a nest.
} Placer;

static inline Held *held_of(const Placer *p, const Value *old) {
    return &p->held[value_slot(p->r.from, old)];
}

// The GPU that the value lies on, or NULL. A constant tensor is at home on both.
const Placement *held_gpu(const Placer *p, const Value *old);

// These record what `old` has become.
void hold(Placer *p, const Value *old, Value *value);
void hold_box(Placer *p, const Value *old, Value *box);

// A new tensor, moved. `beside` may be one that lies on the GPU that is meant.
Value *move_tensor(Builder *b, Value *tensor, const Placement *to, Value *beside);

// The value, on the CPU if `where` is no GPU. There a scalar comes in a box.
Value *bring(Placer *p, const Value *old, const Placement *where);

// Copies the instruction for the host, or for a GPU. There anything but a nest that makes only
// tensors becomes a kernel of one step.
void run_on_host(Placer *p, const Instr *instr);
void run_on_gpu(Placer *p, const Instr *instr, const Placement *gpu);

#endif
