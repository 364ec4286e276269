// A loop saves what it carries at the start of each step. The sweep is then a loop over the steps
// from the last to the first, each of which is replayed. A replay takes the step's products from
// tapes too, if that pays. What no replay needs is dead code.
#include "transform/gradient/reverse.h"

#include "ir/nest.h"

// One thing that is saved for each step: a carried value, or where a journal stood.
typedef struct {
    const Value *param;
    Slot *cursor;
    Slot *tape;       // If its size is fixed.
    Journal *journal; // If not.
    bool is_stack;
} Track;

typedef struct {
    Reverse *g;
    const Instr *loop;
    VEC(Track) tracks; // The cursors come first, and a size before its tensor.
    VEC(Track) made;   // Of values that a step makes.
    Chain **chains;    // By carried value.
    Slot counter;      // Of the steps, if the loop may stop early.
    const Index *steps;
} Taping;

static const Index *most_steps(Reverse *g, const Instr *loop) {
    Algebra *a = g->b->algebra;
    return index_max(a, rewrite_index(g->r, nest_extent(loop)), index_const(a, 0));
}

// A loop that may stop early has tapes that grow, unless its limit is modest. A GPU's kernel cannot
// grow them.
static Slot *new_tape(Reverse *g, const Instr *loop, DType dtype, const Index *count) {
    enum { MODEST = 1 << 16 };
    if (!loop->indices.count) return tape_new(g->b, dtype, NULL);
    const Index *capacity = index_mul(g->b->algebra, most_steps(g, loop), count);
    bool is_modest = index_is_known(capacity) ? index_estimate(capacity) <= MODEST
                                              : outermost_nest(loop) && instr_on_gpu(loop);
    return tape_new(g->b, dtype, loop_runs_to_limit(loop) || is_modest ? capacity : NULL);
}

static const Index *element_count(Reverse *g, const Value *old) {
    Type type = rewrite_type(g->r, old->type);
    return index_product(g->b->algebra, type.sizes, type.rank);
}

static void locate_beside(Reverse *g, const Instr *loop, const Value *old) {
    rewrite_locate(g->r, loop);
    if (old->type.rank) g->b->placement = old->placement;
}

static Track stack_track(Reverse *g, const Instr *loop, const Value *old) {
    locate_beside(g, loop, old);
    Slot *stack = stack_new(g->b, most_steps(g, loop), rewrite_type(g->r, old->type));
    return (Track){.param = old, .tape = stack, .is_stack = true};
}

static void add_track(Taping *t, int position, Slots *slots) {
    Reverse *g = t->g;
    const Value *param = t->loop->blocks[0]->params.items[position + 1];
    Track track = {.param = param};
    locate_beside(g, t->loop, param);
    if (loop_resizes(t->loop, position)) {
        track.journal = journal_new(g->b, param->type.dtype);
        VEC_PUSH(g->b->c, *slots, track.journal->tape);
        VEC_PUSH(g->b->c, *slots, track.journal->cursor);
        rewrite_locate(g->r, t->loop);
        Track cursor = {.cursor = track.journal->cursor};
        cursor.tape = new_tape(g, t->loop, DT_I64, index_const(g->b->algebra, 1));
        VEC_PUSH(g->b->c, t->tracks, cursor);
    } else if (loop_runs_to_limit(t->loop) && param->type.rank < MAX_RANK) {
        track = stack_track(g, t->loop, param);
    } else {
        track.tape = new_tape(g, t->loop, param->type.dtype, element_count(g, param));
    }
    VEC_PUSH(g->b->c, t->tracks, track);
}

// A string only reaches messages, which a replay leaves out, unless it is compared: that is
// refused.
static bool is_saved(const Instr *loop, int position) {
    const Block *body = loop->blocks[0];
    const Value *param = body->params.items[position + 1];
    return param->type.dtype != DT_STR && body->yields.items[position + 1] != param;
}

static Slots plan_tracks(Taping *t) {
    Reverse *g = t->g;
    const Instr *loop = t->loop;
    for (int i = 0; i < loop->results.count; i++)
        if (is_saved(loop, i)) t->chains[i] = chain_begin(g, loop, i);
    Slots slots = journal_slots(g, loop, false), cursors = journal_slots(g, loop, true);
    rewrite_locate(g->r, loop);
    VEC_EACH (cursor, cursors) {
        Slot *tape = new_tape(g, loop, DT_I64, index_const(g->b->algebra, 1));
        VEC_PUSH(g->b->c, t->tracks, ((Track){.cursor = cursor, .tape = tape}));
    }
    for (int i = 0; i < loop->results.count; i++)
        if (is_saved(loop, i) && !t->chains[i]) add_track(t, i, &slots);
    VEC_EACH (track, t->tracks)
        if (track.tape) VEC_PUSH(g->b->c, slots, track.tape);
    ValueList made = values_worth_saving(g->b->c, loop);
    VEC_EACH (value, made) {
        VEC_PUSH(g->b->c, t->made, stack_track(g, loop, value));
        VEC_PUSH(g->b->c, slots, VEC_LAST(t->made).tape);
    }
    t->counter.value = ir_int(g->b, DT_I64, 0);
    if (!loop_runs_to_limit(loop)) VEC_PUSH(g->b->c, slots, &t->counter);
    return slots;
}

static const Index *offset_of(Taping *t, const Track *track) {
    Algebra *a = t->g->b->algebra;
    const Index *step = rewrite_axis(t->g->r, t->loop);
    return track->param ? index_mul(a, step, element_count(t->g, track->param)) : step;
}

static void save(Taping *t, const Track *track) {
    Reverse *g = t->g;
    Value *value = track->param ? rewrite_value(g->r, track->param) : track->cursor->value;
    if (track->journal)
        journal_append(g->b, track->journal, value);
    else if (track->is_stack)
        stack_store(g->b, track->tape, rewrite_axis(g->r, t->loop), value);
    else
        tape_store(g->b, track->tape, offset_of(t, track), value);
}

static Value *load(Taping *t, const Track *track) {
    Reverse *g = t->g;
    if (track->is_stack) return stack_load(g->b, track->tape, rewrite_axis(g->r, t->loop));
    Type type = track->param ? rewrite_type(g->r, track->param->type) : ir_scalar_type(DT_I64);
    return track->journal ? journal_next(g->b, track->journal, type)
                          : tape_load(g->b, track->tape, offset_of(t, track), type);
}

static void save_and_run_step(Rewriter *r, const Block *body) {
    Reverse *g = r->pass;
    Taping *t = map_get(&g->tapings, body->owner);
    VEC_EACH (track, t->tracks) save(t, &track);
    t->counter.value =
        ir_binary(g->b, OP_ADD, rewrite_value(r, nest_axis(t->loop)), ir_int(g->b, DT_I64, 1));
    rewrite_block(r, body);
    VEC_EACH (track, t->made) save(t, &track);
}

static void set_chains(const Taping *t, JournalState state) {
    for (int i = 0; i < t->loop->results.count; i++)
        if (t->chains[i]) t->chains[i]->positions->state = t->chains[i]->elements->state = state;
}

void tape_loop(Reverse *g, const Instr *loop) {
    Algebra *a = g->b->algebra;
    Taping *t = NEW(g->b->c, Taping);
    *t = (Taping){
        .g = g, .loop = loop, .chains = NEW_ARRAY(g->b->c, Chain *, loop->results.count + 1)};
    map_put(g->b->c, &g->tapings, loop, t);
    Slots slots = plan_tracks(t);
    rewrite_locate(g->r, loop);
    rewrite_with_slots(g->r, loop, slots, save_and_run_step);
    t->steps = loop_runs_to_limit(loop)
                   ? most_steps(g, loop)
                   : index_max(a, ir_as_index(a, t->counter.value), index_const(a, 0));
    for (int i = 0; i < loop->results.count; i++)
        if (t->chains[i]) t->chains[i]->at.value = t->chains[i]->positions->cursor->value;
    set_chains(t, JOURNAL_IS_IDLE);
}

static void restore_step(Taping *t) {
    Reverse *g = t->g;
    const Instr *loop = t->loop;
    ValueList params = loop->blocks[0]->params;
    for (int i = 0; i < loop->results.count; i++)
        rewrite_bind(g->r, params.items[i + 1], rewrite_value(g->r, loop->operands.items[i]));
    VEC_EACH (track, t->tracks) {
        Value *value = load(t, &track);
        if (track.param)
            rewrite_bind(g->r, track.param, restored(g, track.param, value));
        else
            track.cursor->value = value;
    }
    for (int i = 0; i < loop->results.count; i++)
        if (t->chains[i]) chain_rewind(g, t->chains[i], params.items[i + 1]);
}

static void sweep_step(Taping *t, Slot *adjoints) {
    Reverse *g = t->g;
    const Block *body = t->loop->blocks[0];
    int count = t->loop->results.count;
    make_home(g, body);
    restore_step(t);
    VEC_EACH (track, t->made) map_put(g->b->c, &g->loaded, track.param->def, load(t, &track));
    replay_block(g, body);
    VEC_EACH (track, t->made) map_put(g->b->c, &g->loaded, track.param->def, NULL);
    for (int i = 0; i < count; i++) {
        locate_beside(g, t->loop, body->yields.items[i + 1]);
        adjoint_add(g, body->yields.items[i + 1], adjoints[i].value);
    }
    sweep_block(g, body);
    for (int i = 0; i < count; i++) {
        const Value *param = body->params.items[i + 1];
        if (!adjoints[i].value) continue;
        locate_beside(g, t->loop, param);
        adjoints[i].value = adjoint_take(g, param);
        if (!adjoints[i].value) adjoints[i].value = derivative_zeros(g->r, param);
    }
}

// False if no result has an adjoint.
static bool start_sweep(Taping *t, Slot *adjoints, Slots *slots) {
    Reverse *g = t->g;
    bool any = false;
    for (int i = 0; i < t->loop->results.count; i++) {
        const Value *result = t->loop->results.items[i];
        if (t->chains[i]) {
            t->chains[i]->state.value = rewrite_value(g->r, result);
            VEC_PUSH(g->b->c, *slots, &t->chains[i]->state);
            VEC_PUSH(g->b->c, *slots, &t->chains[i]->at);
        }
        if (!is_active(&g->activity, result)) continue;
        locate_beside(g, t->loop, result);
        adjoints[i] = (Slot){adjoint_take(g, result), loop_resizes(t->loop, i)};
        any |= adjoints[i].value != NULL;
        if (!adjoints[i].value) adjoints[i].value = derivative_zeros(g->r, result);
        VEC_PUSH(g->b->c, *slots, &adjoints[i]);
    }
    return any;
}

bool sweep_loop(Reverse *g, const Instr *old) {
    Builder *b = g->b;
    Algebra *a = b->algebra;
    Taping *t = map_get(&g->tapings, old);
    Slot *adjoints = NEW_ARRAY(b->c, Slot, old->results.count + 1);
    Slots slots = {0};
    if (!start_sweep(t, adjoints, &slots) && !instr_contributes(&g->activity, old)) return false;
    rewrite_locate(g->r, old);
    set_chains(t, JOURNAL_REPLAYS);
    Instr *loop = ir_begin_loop(b, t->steps);
    loop->is_sweep = true;
    slots_carry(b, loop, slots);
    rewrite_bind_axis(g->r, old,
                      index_sub(a, index_offset(a, t->steps, -1), index_var(a, nest_axis(loop))));
    sweep_step(t, adjoints);
    rewrite_locate(g->r, old);
    slots_end_loop(b, loop, ir_bool(b, true), (ValueList){0}, slots);
    set_chains(t, JOURNAL_IS_IDLE);
    for (int i = 0; i < old->results.count; i++) {
        const Value *first = old->operands.items[i];
        locate_beside(g, old, first);
        adjoint_add(g, first, adjoints[i].value);
        if (t->chains[i]) chain_hand_back(g, t->chains[i], old->results.items[i]);
    }
    return true;
}
