// Short rows and long ones want different code. Where their sizes are open, this makes two copies
// of the kernel, in a branch that tells the later passes which is which.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/recurrences.h"
#include "ir/rewrite.h"
#include "transform/rows/needs.h"

bool needs_hold(Algebra *a, const Instr *rows, Needs *find) {
    IndexList needs = {0};
    if (!find(a, rows, &needs)) return false;
    VEC_EACH (need, needs)
        if (!index_nonnegative_given(a, need, rows->parent->facts)) return false;
    return true;
}

typedef struct {
    Algebra *algebra;
    const Instr *kernel;
    IndexList *open; // The needs that only the running program can settle.
} Search;

static bool could_hold(const Search *s, const Instr *rows, Needs *find) {
    Algebra *a = s->algebra;
    IndexList needs = {0}, facts = rows->parent->facts;
    s->open->count = 0;
    if (!find(a, rows, &needs)) return false;
    VEC_EACH (need, needs) {
        if (index_nonnegative_given(a, need, facts)) continue;
        if (index_inside(need, s->kernel) ||
            index_nonnegative_given(a, index_sub(a, index_const(a, -1), need), facts))
            return false;
        VEC_PUSH(a->c, *s->open, need);
    }
    return true;
}

static bool lacks_room(const void *search, const Instr *instr) {
    const Search *s = search;
    VEC_EACH (result, instr->results) {
        if (!result->type.rank || instr == s->kernel) continue;
        const Index *room = lane_tensor_room(s->algebra, s->kernel, result->type);
        if (!room) return true;
        VEC_PUSH(s->algebra->c, *s->open, room);
    }
    return false;
}

// Those of scheduling, which gives such rows a lane each.
static bool recurrences_needs(Algebra *a, const Instr *rows, IndexList *needs) {
    if (!rows_run_recurrences(rows)) return false;
    VEC_PUSH(a->c, *needs, index_offset(a, nest_extent(rows), -FEWEST_RECURRENCES));
    return !instr_any(rows, lacks_room, &(Search){a, rows, needs});
}

static bool may_batch(const void *search, const Instr *rows) {
    return could_hold(search, rows, batch_passes_needs);
}

static bool may_be_short_rows(const void *search, const Instr *rows) {
    return could_hold(search, rows, repeat_rows_needs) ||
           could_hold(search, rows, turn_rows_needs) ||
           could_hold(search, rows, split_bands_needs) ||
           could_hold(search, rows, recurrences_needs) || may_batch(search, rows);
}

typedef struct {
    Algebra *algebra;
    bool (*may_suit)(const void *search, const Instr *rows);
} Round;

static IndexList open_needs(const Round *round, const Instr *kernel) {
    IndexList open = {0};
    bool is_found = kernel->kind == IR_NEST && outermost_nest(kernel) == kernel &&
                    !(kernel->traits & (HAS_WRITES | HAS_EFFECTS)) &&
                    instr_any(kernel, round->may_suit, &(Search){round->algebra, kernel, &open});
    return is_found ? open : (IndexList){0};
}

static bool has_open_needs(const void *round, const Instr *kernel) {
    return open_needs(round, kernel).count;
}

static void branch(Rewriter *r, const Instr *kernel) {
    Builder *b = &r->b;
    Instr *versions = ir_begin_if(b, rewrite_bounds(r, open_needs(r->pass, kernel)));
    ValueList results[2];
    for (int side = 0; side < 2; side++) {
        b->block = versions->blocks[side];
        rewrite_copy(r, kernel);
        results[side] = rewrite_values(r, kernel->results);
    }
    rewrite_bind_all(r, kernel->results, ir_end_if(b, versions, results[0], results[1]));
}

// Rows that turn out to be long may still hold loops that want a batch.
Function *branch_on_short_rows(const Function *f) {
    f = rewrite_cpu_where(f, has_open_needs, branch, &(Round){f->algebra, may_be_short_rows});
    return rewrite_cpu_where(f, has_open_needs, branch, &(Round){f->algebra, may_batch});
}
