// Orders the slow operations of a long formula so that each has other work to overlap with. The
// processor looks ahead by only about one maths function, so one that waits for the last stalls
// all that follows, however independent. No result changes by a bit.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

#include <math.h>

enum { FEWEST_SLOW = 3, LONGEST_RUN = 1000 };

// Rough cycles for a few vectors: until the result is ready, and until the next operation can
// start.
enum { PLAIN_LATENCY = 4, DIVISION_LATENCY = 24, FUNCTION_LATENCY = 100 };
enum { PLAIN_ISSUE = 2, DIVIDER_ISSUE = 16, FUNCTION_ISSUE = 40 };
enum { LOOKAHEAD = 30 }; // A wait that the processor hides by itself.

typedef struct Node Node;
struct Node {
    const Instr *instr;
    VEC(Node *) inputs;
    double start;  // When its operands are ready, or when it began if it is placed.
    double height; // The cycles from its start to the end of the longest chain that needs it.
    bool is_placed;
};

// A run of instructions, which may go in any order that puts operands first.
typedef struct {
    Compiler *c;
    Map *moves; // For each instruction, the one that takes its place.
    Node *nodes;
    int count, placed;
    double now, divider_free;
} Run;

static bool divides(const Instr *instr) { return instr->kind == IR_OP && op_divides(instr->op); }

static bool is_slow(const Instr *instr) { return divides(instr) || instr_is_long(instr); }

static int latency(const Instr *instr) {
    if (instr_is_long(instr)) return FUNCTION_LATENCY;
    if (divides(instr)) return DIVISION_LATENCY;
    return instr->kind == IR_OP ? PLAIN_LATENCY : 0;
}

static void find_inputs(Run *run) {
    Map node_of = {0};
    for (Node *n = run->nodes; n < run->nodes + run->count; n++) {
        ValueList used = instr_free_values(run->c, n->instr);
        VEC_EACH (value, used) {
            Node *input = value->def ? map_get(&node_of, value->def) : NULL;
            if (input) VEC_PUSH(run->c, n->inputs, input);
        }
        map_put(run->c, &node_of, n->instr, n);
    }
}

static void find_heights(Run *run) {
    for (int i = run->count - 1; i >= 0; i--) {
        Node *n = &run->nodes[i];
        n->height += latency(n->instr);
        VEC_EACH (input, n->inputs) input->height = fmax(input->height, n->height);
    }
}

// What needs a slow operation that is not yet placed gets an infinite start.
static void find_starts(Run *run) {
    for (Node *n = run->nodes; n < run->nodes + run->count; n++) {
        if (n->is_placed) continue;
        n->start = divides(n->instr) ? run->divider_free : 0;
        VEC_EACH (input, n->inputs) {
            bool is_pending = !input->is_placed && is_slow(input->instr);
            n->start = fmax(n->start, is_pending ? INFINITY : input->start + latency(input->instr));
        }
    }
}

static void advance_time(Run *run, Node *n) {
    if (is_slow(n->instr)) {
        n->start = fmax(n->start, run->now);
        run->now = fmax(run->now, n->start - LOOKAHEAD);
    }
    if (divides(n->instr)) run->divider_free = n->start + DIVIDER_ISSUE;
    run->now += instr_is_long(n->instr) ? FUNCTION_ISSUE : PLAIN_ISSUE;
}

static void place(Run *run, Node *n) {
    if (n->is_placed) return;
    n->is_placed = true;
    VEC_EACH (input, n->inputs) place(run, input);
    const Instr *displaced = run->nodes[run->placed++].instr;
    if (displaced != n->instr) map_put(run->c, run->moves, displaced, (void *)n->instr);
    advance_time(run, n);
}

// A division goes early, since the divider works while the other units do.
static bool goes_before(const Run *run, const Node *a, const Node *b) {
    double soon = run->now + LOOKAHEAD, first = fmax(a->start, soon), second = fmax(b->start, soon);
    if (first != second) return first < second;
    if (divides(a->instr) != divides(b->instr)) return divides(a->instr);
    return a->height > b->height;
}

static Node *next_slow(Run *run) {
    Node *best = NULL;
    find_starts(run);
    for (Node *n = run->nodes; n < run->nodes + run->count; n++)
        if (!n->is_placed && is_slow(n->instr) && (!best || goes_before(run, n, best))) best = n;
    return best;
}

// Using results up at once frees their registers.
static void place_consumers(Run *run) {
    find_starts(run);
    for (Node *n = run->nodes; n < run->nodes + run->count; n++) {
        if (n->is_placed || is_slow(n->instr) || isinf(n->start)) continue;
        VEC_EACH (input, n->inputs)
            if (input->is_placed && input->instr->kind == IR_OP) place(run, n);
    }
}

static void order_run(Compiler *c, Map *moves, Instr *const *instrs, int count) {
    int slow = 0;
    for (int i = 0; i < count; i++) slow += is_slow(instrs[i]);
    if (slow < FEWEST_SLOW || count > LONGEST_RUN) return;
    Run run = {.c = c, .moves = moves, .nodes = NEW_ARRAY(c, Node, count), .count = count};
    for (int i = 0; i < count; i++) run.nodes[i].instr = instrs[i];
    find_inputs(&run);
    find_heights(&run);
    for (Node *n = next_slow(&run); n; n = next_slow(&run)) {
        place(&run, n);
        place_consumers(&run);
    }
    for (int i = 0; i < count; i++) place(&run, &run.nodes[i]);
}

// Nothing passes a check, a write or a branch.
static bool may_move(const Instr *instr) {
    return !instr->blocks[0] && !(instr->traits & ~MAY_MISBEHAVE) && instr_is_light(instr);
}

// A loop's steps wait for one another, and there another order loses as often as it gains.
static bool is_step_of_cpu_nest(const Block *block) {
    while (block->owner && block->owner->kind == IR_IF) block = block->parent;
    return block->owner && block->owner->kind == IR_NEST && !instr_on_gpu(block->owner);
}

static void order_block(Compiler *c, Map *moves, const Block *block) {
    int first = 0;
    for (int end = 0; end <= block->instrs.count; end++) {
        const Instr *instr = end < block->instrs.count ? block->instrs.items[end] : NULL;
        if (instr && may_move(instr)) continue;
        if (end > first && is_step_of_cpu_nest(block))
            order_run(c, moves, block->instrs.items + first, end - first);
        first = end + 1;
        for (int side = 0; instr && side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            order_block(c, moves, instr->blocks[side]);
    }
}

static bool is_displaced(const void *moves, const Instr *instr) { return map_get(moves, instr); }

static void copy_substitute(Rewriter *r, const Instr *instr) {
    rewrite_copy(r, map_get(r->pass, instr));
}

Function *order_operations(const Function *f) {
    Map moves = {0};
    order_block(f->algebra->c, &moves, f->body);
    return rewrite_where(f, is_displaced, copy_substitute, &moves);
}
