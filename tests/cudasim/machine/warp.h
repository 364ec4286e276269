// The state of a running block, and how handlers reach their operands.
#pragma once

#include "machine/launch.h"
#include "machine/memory.h"

#define ALL_LANES 0xffffffffu
#define FOR_LANES(l) for (u32 l = 0; l < 32; l++)
#define FOR_MASK(l, mask)                                                                          \
    for (u32 l, rest_##l = (mask); rest_##l && (l = __builtin_ctz(rest_##l), 1);                   \
         rest_##l &= rest_##l - 1)

// Times on the clock that orders accesses, which ticks at every synchronisation.
typedef struct {
    u64 start, released;
} BlockTimes;

typedef struct {
    Launch *launch;
    const Kernel *kernel;
    u32 index[3], threads;
    u32 serial, first_serial; // Blocks are numbered through the whole process.
    Region shared;
    Allocation *recent;
    u64 now, launch_time, barrier_time;
    BlockTimes times;
    bool has_acquired;
    VEC(BlockTimes) finished;
    jmp_buf escape;
} Block;

// A live lane is active (at `pc`), or else at its own `lane_pc`: parked until that is the lowest,
// waiting for other lanes of the warp, or at the block's barrier.
struct Warp {
    u8 *banks[2];  // Registers, constants.
    u32 pc, limit; // The active lanes run until `limit`, the lowest pc of a parked lane.
    u32 live, active, parked, waiting, at_barrier;
    u32 patience; // Backward branches until another warp gets a turn.
    u32 first_thread;
    Block *block;
    u8 *frames;
    u32 lane_pc[32], members[32];
    u64 sync_time;          // Of the last bar.warp.sync of all lanes.
    u64 pair_times[32][32]; // [a][b]: what b did before this time is visible to a.
};

ALWAYS_INLINE void *lanes(const Warp *w, Operand operand) {
    return w->banks[operand & IS_CONSTANT] + (operand >> OPERAND_SHIFT);
}

ALWAYS_INLINE u32 predicate(const Warp *w, Operand operand) {
    return *(u32 *)(w->banks[0] + (operand >> OPERAND_SHIFT)) ^ (operand & NEGATED ? ALL_LANES : 0);
}

ALWAYS_INLINE void set_predicate(Warp *w, Operand operand, u32 bits, u32 mask) {
    u32 *word = lanes(w, operand);
    *word = (*word & ~mask) | (bits & mask);
}

ALWAYS_INLINE u64 get_lane(const Warp *w, Operand operand, u32 l) {
    return operand & WIDE ? ((u64 *)lanes(w, operand))[l] : ((u32 *)lanes(w, operand))[l];
}

ALWAYS_INLINE void set_lane(Warp *w, Operand operand, u32 l, u64 value) {
    if (operand & WIDE)
        ((u64 *)lanes(w, operand))[l] = value;
    else
        ((u32 *)lanes(w, operand))[l] = value;
}

// Cheap operations compute all lanes, which the C compiler vectorises, and keep the masked ones.
#define SET_LANES(Word, operand, value)                                                            \
    do {                                                                                           \
        Word results[32], *kept = lanes(w, operand);                                               \
        FOR_LANES(l) results[l] = (value);                                                         \
        if (mask == ALL_LANES)                                                                     \
            memcpy(kept, results, sizeof results);                                                 \
        else                                                                                       \
            FOR_LANES(l) kept[l] = mask >> l & 1 ? results[l] : kept[l];                           \
    } while (0)

// A value of that type, sign- or zero-extended.
u64 extend(u64 bits, Type type);
void get_lanes(const Warp *w, Operand operand, Type type, u64 values[32]);
void set_lanes(Warp *w, Operand operand, const u64 values[32], u32 mask);
// Calls i->scalar for each lane, with `count` sources extended as i->from.
Handler run_scalar;

Handler run_branch, run_indexed_branch, run_exit, run_trap, run_assert_failure;
Handler run_barrier, run_warp_barrier;
enum { NO_REDUCTION, BARRIER_POPC, BARRIER_AND, BARRIER_OR }; // run_barrier's modes.
enum { ALIGNED = 1 };                                         // Its flag.

// Brings the lanes of `mask` to an instruction that waits for the lanes named by `members`. Gives
// those that may now execute it; the others wait.
u32 gather(Warp *w, const Instruction *i, u32 mask, Operand members);

_Noreturn void fault(const Warp *w, const Instruction *i, u32 lane, CUresult code,
                     const char *format, ...) PRINTF(5, 6);
