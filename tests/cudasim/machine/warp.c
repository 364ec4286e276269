// Scheduling: of the lanes of a warp, the warps of a block and the blocks of a grid.
#include "machine/warp.h"

#include <fenv.h>
#include <stdarg.h>
#include <stdio.h>

#include "machine/races.h"

enum { MAX_WARPS = 32, PATIENCE = 1 << 16, CACHE_LINE = 64 };

// The driver's lock lets one launch run at a time, so its storage is kept for the next.
static Block the_block;
static Warp warps[MAX_WARPS];
static u8 *storage;
static u64 storage_size, warp_stride;
static u32 free_slots; // A warp that starts after another ends takes its registers, still in cache.

void fault(const Warp *w, const Instruction *i, u32 lane, CUresult code, const char *format, ...) {
    char why[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    Block *b = w->block;
    const u32 *size = b->launch->block;
    u32 thread = w->first_thread + lane;
    Text line = source_line(b->kernel->program->source, i->line);
    report("%s\n  in kernel %.*s, block (%u,%u,%u), thread (%u,%u,%u)\n  at PTX line %u: %.*s", why,
           TEXT(b->kernel->name), b->index[0], b->index[1], b->index[2], thread % size[0],
           thread / size[0] % size[1], thread / size[0] / size[1], i->line, TEXT(line));
    longjmp(b->escape, code);
}

static u32 lowest(u32 mask) { return __builtin_ctz(mask); }

static const Instruction *instruction_of(const Warp *w, u32 lane) {
    return &w->block->kernel->code.at[w->lane_pc[lane]];
}

static void move_lanes(Warp *w, u32 mask, u32 pc, u32 *set) {
    FOR_LANES(l) w->lane_pc[l] = mask >> l & 1 ? pc : w->lane_pc[l];
    w->active &= ~mask;
    *set |= mask;
    w->limit = 0;
}

void run_branch(Warp *w, const Instruction *i, u32 mask) {
    if (i->target < w->pc && !--w->patience) w->limit = 0;
    if (mask == w->active)
        w->pc = i->target;
    else
        move_lanes(w, mask, i->target, &w->parked);
}

void run_indexed_branch(Warp *w, const Instruction *i, u32 mask) {
    FOR_MASK(l, mask) {
        u32 index = get_lane(w, i->op[0], l);
        if (index >= i->target)
            fault(w, i, l, CUDA_ERROR_ILLEGAL_INSTRUCTION, "branch index %u is out of range",
                  index);
        move_lanes(w, 1u << l, i[1 + index].target, &w->parked);
    }
}

// Lanes that waited for these try their instruction again.
void run_exit(Warp *w, const Instruction *i UNUSED, u32 mask) {
    w->live &= ~mask;
    w->active &= ~mask;
    w->parked |= w->waiting;
    w->waiting = 0;
    w->limit = 0;
}

void run_trap(Warp *w, const Instruction *i, u32 mask) {
    fault(w, i, lowest(mask), CUDA_ERROR_LAUNCH_FAILED, "trap");
}

void run_assert_failure(Warp *w, const Instruction *i, u32 mask) {
    fault(w, i, lowest(mask), CUDA_ERROR_ASSERT, "failed assertion");
}

static u32 ready_lanes(Warp *w, const Instruction *i, u32 arrived) {
    u32 ready = 0;
    FOR_MASK(l, arrived) {
        u32 members = w->members[l];
        if (!(members >> l & 1))
            fault(w, i, l, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "wrong mask: 0x%08x leaves out lane %u, which executes the instruction", members,
                  l);
        if (ready >> l & 1 || members & w->live & ~arrived) continue;
        u32 agreeing = 0;
        FOR_LANES(other) agreeing |= (u32)(w->members[other] == members) << other;
        if (!(members & w->live & ~agreeing)) ready |= members & w->live;
    }
    return ready;
}

u32 gather(Warp *w, const Instruction *i, u32 mask, Operand members) {
    const u32 *named = lanes(w, members);
    u32 common = ALL_LANES, arrived = mask;
    FOR_LANES(l) common &= named[l];
    FOR_LANES(l) w->members[l] = mask >> l & 1 ? named[l] : w->members[l];
    if (common == ALL_LANES && mask == w->live) return mask;

    // Only bar.warp.sync lets its lanes meet at different instructions.
    FOR_MASK(l, w->waiting) {
        const Instruction *other = instruction_of(w, l);
        if (other == i || (other->run == run_warp_barrier && i->run == run_warp_barrier))
            arrived |= 1u << l;
    }
    u32 ready = ready_lanes(w, i, arrived);
    FOR_MASK(l, ready & w->waiting) move_lanes(w, 1u << l, w->lane_pc[l] + 1, &w->parked);
    w->waiting &= ~ready;
    if (mask & ~ready) move_lanes(w, mask & ~ready, w->pc - 1, &w->waiting);
    return ready;
}

void run_warp_barrier(Warp *w, const Instruction *i, u32 mask) {
    for (u32 ready = gather(w, i, mask, i->op[0]); ready;) {
        u32 group = w->members[lowest(ready)] & ready;
        order_lanes(w, group);
        ready &= ~group;
    }
}

// Operands: a reduction's result, the barrier's number, a reduction's predicate.
void run_barrier(Warp *w, const Instruction *i UNUSED, u32 mask) {
    move_lanes(w, mask, w->pc - 1, &w->at_barrier);
}

static bool pick_lanes(Warp *w) {
    move_lanes(w, w->active, w->pc, &w->parked);
    if (!w->parked) return false;
    u32 pcs[32], first = UINT32_MAX, second = UINT32_MAX, active = 0;
    FOR_LANES(l) pcs[l] = w->lane_pc[l] | ((w->parked >> l & 1) - 1);
    FOR_LANES(l) first = MIN(first, pcs[l]);
    FOR_LANES(l) active |= (u32)(pcs[l] == first) << l;
    FOR_LANES(l) second = MIN(second, pcs[l] | -(u32)(pcs[l] == first));
    w->active = active;
    w->parked &= ~active;
    w->pc = first;
    w->limit = second;
    return true;
}

// Runs until the warp ends, reaches a barrier or loses patience, so that one may spin on another.
static void run_warp(Warp *w) {
    const Instruction *code = w->block->kernel->code.at;
    u64 executed = 0;
    for (w->patience = PATIENCE; w->patience && pick_lanes(w);) {
        while (w->pc < w->limit) {
            const Instruction *i = &code[w->pc++];
            u32 mask = w->active & predicate(w, i->guard);
            executed += __builtin_popcount(w->active);
            if (mask) i->run(w, i, mask);
        }
    }
    w->block->launch->counts.instructions += executed;
    if (w->waiting && !(w->active | w->parked)) {
        u32 l = lowest(w->waiting);
        fault(w, instruction_of(w, l), l, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "wrong mask: not all live lanes of 0x%08x reach this instruction with that mask",
              w->members[l]);
    }
}

static void fill_special(Warp *w, Special special, u32 *values) {
    const Block *b = w->block;
    const u32 *size = b->launch->block, first = w->first_thread;
    switch (special) {
    case TID_X:
        if (size[0] == b->threads)
            FOR_LANES(l) values[l] = first + l;
        else
            FOR_LANES(l) values[l] = (first + l) % size[0];
        break;
    case TID_Y: FOR_LANES(l) values[l] = (first + l) / size[0] % size[1]; break;
    case TID_Z: FOR_LANES(l) values[l] = (first + l) / (size[0] * size[1]); break;
    case NTID_X ... NTID_Z: FOR_LANES(l) values[l] = size[special - NTID_X]; break;
    case CTAID_X ... CTAID_Z: FOR_LANES(l) values[l] = b->index[special - CTAID_X]; break;
    case NCTAID_X ... NCTAID_Z: FOR_LANES(l) values[l] = b->launch->grid[special - NCTAID_X]; break;
    case LANEID: FOR_LANES(l) values[l] = l; break;
    case WARPID: FOR_LANES(l) values[l] = first / 32; break;
    case LANEMASK_EQ: FOR_LANES(l) values[l] = 1u << l; break;
    case LANEMASK_LT: FOR_LANES(l) values[l] = (1u << l) - 1; break;
    case LANEMASK_LE: FOR_LANES(l) values[l] = (2u << l) - 1; break;
    case LANEMASK_GT: FOR_LANES(l) values[l] = -(2u << l); break;
    case LANEMASK_GE: FOR_LANES(l) values[l] = -(1u << l); break;
    default: FOR_LANES(l) values[l] = b->launch->dynamic_shared;
    }
}

static void give_registers(Warp *w) {
    const Kernel *kernel = w->block->kernel;
    w->banks[0] = (u8 *)round_up((uintptr_t)storage, CACHE_LINE) + lowest(free_slots) * warp_stride;
    free_slots &= free_slots - 1;
    w->frames = w->banks[0] + kernel->register_bytes;
    *(u32 *)lanes(w, ALWAYS) = ALL_LANES;
    for (Special s = 0; s < SPECIAL_COUNT; s++)
        if (kernel->specials[s]) fill_special(w, s, lanes(w, kernel->specials[s]));
}

static void reset_warp(Warp *w, Block *b, u32 first_thread) {
    u32 count = MIN(b->threads - first_thread, 32);
    w->block = b;
    w->banks[0] = NULL;
    w->banks[1] = b->kernel->constants.at;
    w->first_thread = first_thread;
    w->live = w->active = ALL_LANES >> (32 - count);
    w->pc = w->parked = w->waiting = w->at_barrier = 0;
}

static void check_same_barrier(Warp *w, u32 l, const Instruction *first, u32 number) {
    const Instruction *i = instruction_of(w, l);
    if (get_lane(w, i->op[1], l) != number || i->mode != first->mode ||
        (i != first && (i->flags | first->flags) & ALIGNED))
        fault(w, i, l, CUDA_ERROR_LAUNCH_FAILED,
              "divergent barrier: other threads of the block wait at PTX line %u", first->line);
}

static void reduce_at_barrier(u32 warp_count, int mode) {
    u32 threads = 0, votes = 0;
    for (Warp *w = warps; w < warps + warp_count; w++)
        FOR_MASK(l, w->live) threads++, votes += predicate(w, instruction_of(w, l)->op[2]) >> l & 1;
    bool verdict = mode == BARRIER_AND ? votes == threads : votes;
    for (Warp *w = warps; w < warps + warp_count; w++) {
        FOR_MASK(l, w->live) {
            Operand result = instruction_of(w, l)->op[0];
            if (mode == BARRIER_POPC)
                set_lane(w, result, l, votes);
            else
                set_predicate(w, result, -(u32)verdict, 1u << l);
        }
    }
}

// Every live thread is at a barrier. Gives false when there are none.
static bool release_barrier(Block *b, u32 warp_count) {
    Warp *leader = warps;
    while (leader < warps + warp_count && !leader->live) leader++;
    if (leader == warps + warp_count) return false;
    u32 lane = lowest(leader->live), pc = leader->lane_pc[lane];
    const Instruction *first = instruction_of(leader, lane);
    for (Warp *w = leader; w < warps + warp_count; w++) {
        u32 elsewhere = first->op[1] & IS_CONSTANT ? 0 : ALL_LANES;
        FOR_LANES(l) elsewhere |= (u32)(w->lane_pc[l] != pc) << l;
        FOR_MASK(l, elsewhere & w->live)
        check_same_barrier(w, l, first, get_lane(leader, first->op[1], lane));
    }
    if (first->mode) reduce_at_barrier(warp_count, first->mode);
    for (Warp *w = leader; w < warps + warp_count; w++) {
        FOR_LANES(l) w->lane_pc[l]++;
        w->parked = w->at_barrier;
        w->at_barrier = 0;
    }
    order_block(b);
    b->launch->counts.barriers++;
    return true;
}

static void run_block(Block *b) {
    u32 warp_count = (b->threads + 31) / 32;
    for (u32 n = 0; n < warp_count; n++) reset_warp(&warps[n], b, n * 32);
    VEC_EACH (span, b->kernel->shared)
        memset(b->shared.state + span->offset, UNWRITTEN, span->size);
    memset(b->shared.state + b->kernel->dynamic_address, UNWRITTEN, b->launch->dynamic_shared);
    free_slots = ALL_LANES;
    b->serial++;
    begin_block(b);
    for (bool runnable = true; runnable || release_barrier(b, warp_count);) {
        runnable = false;
        for (u32 n = 0; n < warp_count; n++) {
            Warp *w = &warps[b->launch->is_reversed ? warp_count - 1 - n : n];
            if (!(w->active | w->parked)) continue;
            if (!w->banks[0]) give_registers(w);
            run_warp(w);
            if (!w->live) free_slots |= 1u << (w->banks[0] - storage) / warp_stride;
            runnable |= (w->active | w->parked) != 0;
        }
    }
    end_block(b);
}

static void prepare(Block *b, Launch *launch) {
    const Kernel *kernel = launch->kernel;
    b->launch = launch;
    b->kernel = kernel;
    b->threads = launch->block[0] * launch->block[1] * launch->block[2];
    b->first_serial = b->serial + 1;
    b->recent = NULL;
    b->shared.size = round_up(kernel->dynamic_address + launch->dynamic_shared, 32);
    b->shared.data = resized(b->shared.data, 2 * b->shared.size);
    b->shared.state = memset(b->shared.data + b->shared.size, GAP, b->shared.size);
    warp_stride = round_up(kernel->register_bytes + 32 * kernel->frame_bytes, CACHE_LINE);
    u64 needed = (b->threads + 31) / 32 * warp_stride + CACHE_LINE;
    if (needed > storage_size) {
        free(storage);
        storage = zeroed(storage_size = needed);
    }
    begin_launch(b);
}

static void run_grid(Block *b) {
    const u32 *grid = b->launch->grid;
    u64 count = (u64)grid[0] * grid[1] * grid[2];
    for (u64 n = 0; n < count; n++) {
        u64 index = b->launch->is_reversed ? count - 1 - n : n;
        for (int axis = 0; axis < 3; index /= grid[axis++]) b->index[axis] = index % grid[axis];
        run_block(b);
    }
}

CUresult run_launch(Launch *launch) {
    fenv_t host;
    fegetenv(&host);
    fesetenv(FE_DFL_ENV); // The host's thread may be flushing subnormals.
    prepare(&the_block, launch);
    int result = setjmp(the_block.escape);
    if (!result) run_grid(&the_block);
    fesetenv(&host);
    return result;
}
