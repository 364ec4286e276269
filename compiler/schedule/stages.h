// A loop whose step is a long chain, such as `tanh(log1p(exp(x)))`, runs as several loops over a
// chunk of its steps, which pass their values through the first cache.
//
// The processor looks ahead by only about one maths function. So a function that waits for the last
// leaves it idle, while the short steps of a stage overlap one another. No result changes by a bit.
#ifndef TD_SCHEDULE_STAGES_H
#define TD_SCHEDULE_STAGES_H

#include "schedule/emit.h"

// A step that lies directly in the loop's body, with whatever it holds.
typedef struct Link Link;
struct Link {
    Step *step;
    VEC(Link *) inputs;
    int last_use;       // The position of the last link that needs its value.
    int tied_until;     // No stage may begin after this link, up to and including that position.
    bool is_repeatable; // Each stage that needs it makes it again, which costs less than a buffer.
    bool is_function, is_slow; // It holds a maths function; that or a division.
    const Link *follows;       // The last function before it in its stage, if it needs that.
    int stage;
};

typedef struct {
    Link *links;
    int count, stage_count;
    Map by_step;
} Stages;

// stage_plan.c. The loop's steps must not depend on one another through memory.
Stages stages_plan(Compiler *c, const Step *loop);

// stages.c. `loop` is the last step that was emitted, and has been ended. Its buffers take at most
// `room` bytes of stack.
void run_in_stages(Emitter *e, Step *loop, int64_t room);

#endif
