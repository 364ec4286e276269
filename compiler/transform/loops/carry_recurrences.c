// In `y[t] = f(y[t - 1])` each step would wait for the last one's store to come back from memory.
// The loop carries its last few elements as scalars too, and reads those.
#include "transform/passes.h"

#include "ir/devices.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { LONGEST_LAG = 4 };

// A carried tensor of which each step sets one element: each time another, or always the same.
typedef struct {
    const Value *tensor;
    const Instr *write;
    int lags;
    Slot recent[LONGEST_LAG]; // What was written one step ago, two steps ago, and so on.
} Recurrence;

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    VEC(Recurrence *) all;
} Recurrences;

static bool moves_evenly(Algebra *a, const Instr *loop, const Instr *write) {
    VEC_EACH (subscript, write->indices) {
        const Index *stride = index_stride(a, subscript, nest_axis(loop));
        if (!stride || !index_is_const(stride) ||
            index_inside(index_substitute(a, subscript, nest_axis(loop), index_const(a, 0)), loop))
            return false;
    }
    return true;
}

static const Instr *only_write(Algebra *a, const Instr *loop, int position) {
    const Block *body = loop->blocks[0];
    const Instr *update = value_def(body->yields.items[position + 1], IR_UPDATE);
    if (!update || update->operands.items[0] != body->params.items[position + 1] ||
        loop_resizes(loop, position))
        return NULL;
    const Instr *write = VEC_LAST(update->blocks[0]->instrs);
    VEC_EACH (instr, update->blocks[0]->instrs)
        if (instr != write && instr->traits & HAS_WRITES) return NULL;
    if (write->kind != IR_WRITE || write->flag || write->operands.items[1]->block == write->parent)
        return NULL;
    return moves_evenly(a, loop, write) ? write : NULL;
}

// How many steps ago the element that it reads was written, or 0 if not lately.
static int lag_of(const Recurrences *s, const Recurrence *k, const Instr *read) {
    Algebra *a = s->algebra;
    Value *axis = nest_axis(s->loop);
    if (read->kind != IR_READ || read->operands.items[0] != k->tensor) return 0;
    for (int lag = 1; lag <= LONGEST_LAG; lag++) {
        const Index *then = index_offset(a, index_var(a, axis), -lag);
        bool is_same = true;
        VEC_EACH (subscript, k->write->indices)
            is_same &=
                index_substitute(a, subscript, axis, then) == read->indices.items[subscript_at];
        if (is_same) return lag;
    }
    return 0;
}

static bool note_lags(const void *recurrences, const Instr *instr) {
    const Recurrences *s = recurrences;
    VEC_EACH (k, s->all) {
        int lag = lag_of(s, k, instr);
        if (lag > k->lags) k->lags = lag;
    }
    return false;
}

static bool find_recurrences(Algebra *a, const Instr *loop, Recurrences *s) {
    *s = (Recurrences){.algebra = a, .loop = loop};
    for (int i = 0; loop->kind == IR_LOOP && i < loop->results.count; i++) {
        Recurrence k = {loop->blocks[0]->params.items[i + 1], only_write(a, loop, i), 0, {{0}}};
        if (k.write) VEC_PUSH(a->c, s->all, compiler_copy(a->c, &k, sizeof k));
    }
    if (s->all.count) instr_any(loop, note_lags, s);
    VEC_EACH (k, s->all)
        if (k->lags) return true;
    return false;
}

static bool has_recurrence(const void *algebra, const Instr *loop) {
    // The host would give each of those scalars a kernel.
    return find_recurrences((Algebra *)algebra, loop, &(Recurrences){0}) &&
           (outermost_nest(loop) || !instr_keeps_to_gpu(loop));
}

// What the tensor holds at first where a step before the first would write. No step reads a place
// that is out of range, so zero stands for it.
static Value *earlier_element(Rewriter *r, const Instr *loop, const Recurrence *k, int lag) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    int position = 0;
    while (loop->blocks[0]->params.items[position + 1] != k->tensor) position++;
    Value *first = rewrite_value(r, loop->operands.items[position]), *inside = ir_bool(b, true);
    rewrite_bind_axis(r, loop, index_const(a, -lag));
    IndexList at = rewrite_indices(r, k->write->indices);
    VEC_EACH (subscript, at) {
        const Index *room = index_sub(a, first->type.sizes[subscript_at], subscript);
        inside = ir_binary(b, OP_AND, inside, ir_nonnegative(b, subscript));
        inside = ir_binary(b, OP_AND, inside, ir_nonnegative(b, index_offset(a, room, -1)));
    }
    Instr *branch = ir_begin_if(b, inside);
    ValueList element = VALUES(b->c, ir_read(b, first, at.items));
    return ir_end_if(b, branch, element, VALUES(b->c, ir_int(b, first->type.dtype, 0))).items[0];
}

static bool read_recent(Rewriter *r, const Instr *instr) {
    const Recurrences *s = r->pass;
    VEC_EACH (k, s->all) {
        int lag = lag_of(s, k, instr);
        if (!lag) continue;
        rewrite_bind(r, instr->results.items[0], k->recent[lag - 1].value);
        return true;
    }
    return false;
}

static void copy_step(Rewriter *r, const Block *body) {
    rewrite_block(r, body);
    VEC_EACH (k, ((const Recurrences *)r->pass)->all) {
        for (int i = k->lags - 1; i > 0; i--) k->recent[i] = k->recent[i - 1];
        k->recent[0].value = rewrite_value(r, k->write->operands.items[1]);
    }
}

static void carry(Rewriter *r, const Instr *loop) {
    Recurrences s;
    find_recurrences(r->b.algebra, loop, &s);
    Slots slots = {0};
    VEC_EACH (k, s.all) {
        for (int i = 0; i < k->lags; i++) {
            k->recent[i].value = earlier_element(r, loop, k, i + 1);
            VEC_PUSH(r->b.c, slots, &k->recent[i]);
        }
    }
    Rewriter inside = rewrite_with(r, read_recent, &s);
    rewrite_with_slots(&inside, loop, slots, copy_step);
}

Function *carry_recurrences(const Function *f) {
    return rewrite_where(f, has_recurrence, carry, f->algebra);
}
