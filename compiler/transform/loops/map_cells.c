// A loop that rotates two rows, swaps elements or runs butterflies sets several places of a tensor
// at each step. If the steps keep to their own, they become a nest, which can have lanes. A step
// reads its cells, works on them as scalars, and writes them last.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/loops/cells.h"

typedef struct {
    const Instr *loop;
    Cells cells;
    Slots slots; // One for each cell.
} Mapper;

static bool has_own_cells(const void *algebra, const Instr *loop) {
    return cells_find((Algebra *)algebra, loop, &(Cells){0});
}

static Slot *slot_of(const Mapper *m, const Instr *access) {
    const Cell *own = map_get(&m->cells.by_access, access);
    VEC_EACH (cell, m->cells.all)
        if (cell == own) return m->slots.items[cell_at];
    return NULL;
}

// Every version of a tensor stands for the first.
static bool use_cells(Rewriter *r, const Instr *instr) {
    const Mapper *m = r->pass;
    Slot *slot = slot_of(m, instr);
    if (instr->kind == IR_IF) {
        rewrite_with_slots(r, instr, m->slots, rewrite_block);
    } else if (instr->kind == IR_UPDATE) {
        rewrite_block(r, instr->blocks[0]);
        rewrite_bind(r, instr->results.items[0], rewrite_value(r, instr->operands.items[0]));
    } else if (!slot) {
        return false;
    } else if (instr->kind == IR_WRITE) {
        slot->value = rewrite_value(r, instr->operands.items[1]);
    } else {
        rewrite_bind(r, instr->results.items[0], slot->value);
    }
    return true;
}

// Leaves the cells' new values in the slots.
static void run_step(Rewriter *outer, Mapper *m, Value *tensor) {
    Rewriter copier = rewrite_with(outer, use_cells, m), *r = &copier;
    const Block *body = m->loop->blocks[0];
    rewrite_bind(r, body->params.items[1], tensor);
    VEC_EACH (cell, m->cells.all) {
        Slot slot = {.value = ir_read(&r->b, tensor, rewrite_indices(r, cell->at).items)};
        VEC_PUSH(r->b.c, m->slots, compiler_copy(r->b.c, &slot, sizeof slot));
    }
    rewrite_block(r, body);
}

// Such a one may well be short, and the loop around it is one kernel unless it holds a nest.
static bool is_open_inner_loop(const Instr *loop) {
    const Instr *outer = loop->parent->owner;
    while (outer && outer->kind != IR_LOOP) outer = outer->parent->owner;
    return outer && !instr_holds(outer, IR_NEST) && !index_is_known(nest_extent(loop));
}

static Value *update_in_place(Rewriter *r, Mapper *m) {
    Builder *b = &r->b;
    Value *tensor = rewrite_value(r, m->loop->operands.items[0]);
    Instr *update = ir_begin_update(b, tensor), *steps = rewrite_open_steps(r, m->loop);
    update->flag = steps->writes_apart = true;
    steps->stays = is_open_inner_loop(m->loop);
    run_step(r, m, tensor);
    VEC_EACH (cell, m->cells.all)
        ir_write(b, update, rewrite_indices(r, cell->at).items, m->slots.items[cell_at]->value,
                 false);
    ir_end_nest(b, steps);
    return ir_end_update(b, update);
}

static Value *is_worthwhile_and_safe(Rewriter *r, const Mapper *m) {
    Builder *b = &r->b;
    const Index *steps = rewrite_index(r, nest_extent(m->loop));
    Value *all = ir_nonnegative(b, index_offset(b->algebra, steps, -FEW_STEPS));
    VEC_EACH (gaps, m->cells.doubts) {
        Value *any = ir_bool(b, false);
        VEC_EACH (gap, gaps)
            any = ir_binary(b, OP_OR, any, ir_nonnegative(b, rewrite_index(r, gap)));
        all = ir_binary(b, OP_AND, all, any);
    }
    return all;
}

static void map_steps(Rewriter *r, const Instr *loop) {
    Mapper m = {.loop = loop};
    cells_find(r->b.algebra, loop, &m.cells);
    Value *suits = is_worthwhile_and_safe(r, &m);
    Instr *branch =
        value_def(suits, IR_CONST) && suits->def->constant.i ? NULL : ir_begin_if(&r->b, suits);
    rewrite_bind(r, loop->results.items[0], update_in_place(r, &m));
    if (branch) rewrite_else_copy(r, branch, loop);
}

Function *map_cells(const Function *f) {
    if (!function_holds(f, IR_LOOP)) return (Function *)f;
    return rewrite_cpu_where(f, has_own_cells, map_steps, f->algebra);
}
