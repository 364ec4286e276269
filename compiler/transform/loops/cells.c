#include "transform/loops/cells.h"

#include "ir/nest.h"

enum { MOST_CELLS = 16, MOST_DOUBTS = 12 };

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    Cells *cells;
    Map versions; // The tensor before the loop, and all that is made from it.
    InstrList accesses;
} Finder;

// Each of these takes the tensor's newest version, which is the only one that may be used. It gives
// the next, or NULL if the loop does not suit.
static const Value *follow_block(Finder *f, const Block *block, const Value *newest);

static const Value *as_version(Finder *f, const Value *tensor) {
    map_put(f->algebra->c, &f->versions, tensor, tensor);
    return tensor;
}

static const Value *follow_update(Finder *f, const Instr *update, const Value *newest) {
    const Block *body = update->blocks[0];
    Instr *write = VEC_LAST(body->instrs);
    if (update->operands.items[0] != newest || write->kind != IR_WRITE || write->flag) return NULL;
    VEC_EACH (instr, body->instrs)
        if (instr != write && instr->traits & HAS_WRITES) return NULL;
    VEC_PUSH(f->algebra->c, f->accesses, write);
    return follow_block(f, body, newest) == newest ? as_version(f, update->results.items[0]) : NULL;
}

static const Value *follow_branch(Finder *f, const Instr *branch, const Value *newest) {
    const Value *sides[2], *merged = NULL;
    for (int side = 0; side < 2; side++)
        if (!(sides[side] = follow_block(f, branch->blocks[side], newest))) return NULL;
    VEC_EACH (result, branch->results) {
        if (!result->type.rank) continue;
        if (merged || branch->blocks[0]->yields.items[result_at] != sides[0] ||
            branch->blocks[1]->yields.items[result_at] != sides[1])
            return NULL;
        merged = as_version(f, result);
    }
    return merged ? merged : sides[0] == newest && sides[1] == newest ? newest : NULL;
}

static const Value *follow(Finder *f, Instr *instr, const Value *newest) {
    if (instr->kind == IR_UPDATE) return follow_update(f, instr, newest);
    if (instr->kind == IR_IF) return follow_branch(f, instr, newest);
    if (instr->kind == IR_READ && instr->operands.items[0] == newest) {
        VEC_PUSH(f->algebra->c, f->accesses, instr);
        return newest;
    }
    VEC_EACH (operand, instr->operands)
        if (map_get(&f->versions, operand)) return NULL;
    return instr_is_light(instr) ? newest : NULL;
}

static const Value *follow_block(Finder *f, const Block *block, const Value *newest) {
    VEC_EACH (instr, block->instrs)
        if (!(newest = follow(f, instr, newest))) break;
    return newest;
}

static bool follow_step(Finder *f) {
    const Block *body = f->loop->blocks[0];
    if (f->loop->results.count != 1 || !f->loop->results.items[0]->type.rank) return false;
    as_version(f, f->loop->operands.items[0]);
    return follow_block(f, body, as_version(f, body->params.items[1])) == body->yields.items[1];
}

// How a subscript moves over the steps. `first` is NULL unless that is even.
typedef struct {
    const Index *first, *low, *high;
    int64_t stride;
} Walk;

static Walk walk_of(const Finder *f, const Index *x) {
    Algebra *a = f->algebra;
    Value *axis = nest_axis(f->loop);
    const Index *stride = index_stride(a, x, axis);
    const Index *first = index_substitute(a, x, axis, index_const(a, 0));
    if (!stride || !index_is_const(stride) || index_inside(first, f->loop)) return (Walk){0};
    const Index *last = index_substitute(a, x, axis, index_offset(a, nest_extent(f->loop), -1));
    bool rises = stride->constant > 0;
    return (Walk){first, rises ? first : last, rises ? last : first, stride->constant};
}

static bool is_nonnegative(const Finder *f, const Index *x) {
    return index_nonnegative_given(f->algebra, x, f->loop->blocks[0]->facts);
}

// Whether the two are known never to meet, at any two steps. Otherwise adds to `gaps` what could
// still show that.
static bool never_meet(const Finder *f, Walk x, Walk y, Gaps *gaps) {
    Algebra *a = f->algebra;
    if (!x.first || !y.first) return false;
    const Index *apart = index_sub(a, x.first, y.first);
    bool keeps_distance = x.stride && x.stride == y.stride && index_is_const(apart);
    if (keeps_distance && apart->constant % x.stride) return true;
    for (int side = 0; side < 2; side++) {
        const Index *gap = side ? index_sub(a, x.low, y.high) : index_sub(a, y.low, x.high);
        if (is_nonnegative(f, index_offset(a, gap, -1))) return true;
        if (!keeps_distance && !is_nonnegative(f, index_scale(a, gap, -1)))
            VEC_PUSH(a->c, *gaps, index_offset(a, gap, -1));
    }
    return false;
}

static bool keep_apart(const Finder *f, IndexList x, IndexList y) {
    Gaps gaps = {0};
    VEC_EACH (subscript, x)
        if (never_meet(f, walk_of(f, subscript), walk_of(f, y.items[subscript_at]), &gaps))
            return true;
    VEC_PUSH(f->algebra->c, f->cells->doubts, gaps);
    return gaps.count && f->cells->doubts.count <= MOST_DOUBTS;
}

static Cell *cell_at(const Finder *f, const Instr *access) {
    VEC_EACH (cell, f->cells->all) {
        bool is_same = true;
        VEC_EACH (subscript, cell->at) is_same &= subscript == access->indices.items[subscript_at];
        if (is_same) return cell;
    }
    return NULL;
}

static bool add_cell(Finder *f, const Instr *write) {
    Compiler *c = f->algebra->c;
    Cell cell = {.at = write->indices};
    bool moves = false;
    VEC_EACH (subscript, cell.at) {
        Walk walk = walk_of(f, subscript);
        if (!walk.first) return false;
        moves |= walk.stride != 0;
    }
    VEC_EACH (other, f->cells->all)
        if (!keep_apart(f, cell.at, other->at)) return false;
    VEC_PUSH(c, f->cells->all, compiler_copy(c, &cell, sizeof cell));
    return moves && f->cells->all.count <= MOST_CELLS;
}

static bool is_in_every_step(const Finder *f, const Instr *access) {
    const Instr *owner = access->parent->owner;
    return (owner->kind == IR_UPDATE ? owner->parent->owner : owner) == f->loop;
}

static bool place_access(Finder *f, const Instr *access) {
    Cell *own = cell_at(f, access);
    if (own) {
        own->is_sure |= is_in_every_step(f, access);
        map_put(f->algebra->c, &f->cells->by_access, access, own);
        return true;
    }
    VEC_EACH (cell, f->cells->all)
        if (!keep_apart(f, cell->at, access->indices)) return false;
    return true;
}

// With a long stride, lanes would only gather and scatter.
static bool walks_rows(Algebra *a, const Instr *loop, const Cells *cells) {
    enum { LONGEST_STRIDE = 2 };
    VEC_EACH (cell, cells->all)
        VEC_EACH (subscript, cell->at) {
            int64_t stride = index_stride(a, subscript, nest_axis(loop))->constant;
            int64_t most = subscript_at == cell->at.count - 1 ? LONGEST_STRIDE : 0;
            if (stride < -most || stride > most) return false;
        }
    return true;
}

bool cells_find(Algebra *a, const Instr *loop, Cells *found) {
    *found = (Cells){0};
    Finder f = {.algebra = a, .loop = loop, .cells = found};
    if (!loop_runs_to_limit(loop) || loop->traits & ~MAY_MISBEHAVE ||
        nest_steps(loop) < FEW_STEPS || !follow_step(&f))
        return false;
    VEC_EACH (access, f.accesses)
        if (access->kind == IR_WRITE && !cell_at(&f, access) && !add_cell(&f, access)) return false;
    VEC_EACH (access, f.accesses)
        if (!place_access(&f, access)) return false;
    VEC_EACH (cell, found->all)
        if (!cell->is_sure) return false;
    return found->all.count > 1 && walks_rows(a, loop, found);
}
