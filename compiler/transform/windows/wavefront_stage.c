// Runs one stage of a stencil on a few rows of a strip. All columns are first taken to lie in the
// interior, so that no lane needs a mask. The few that do not are computed apart, and written over
// those.
#include "transform/windows/wavefront.h"

#include "ir/nest.h"
#include "transform/windows/stencil_reach.h"

typedef struct {
    Strip *strip;
    const Stage *stage;
    const Index *row; // The first.
    int64_t count;
    const Index *true_row;
} Rows;

// An element: where it is in the grid, and in the ring.
typedef struct {
    const Strip *strip;
    const Index *at[2], *row, *place;
} Cell;

static const Index *offset_to(const Cell *cell, int axis, const Index *old_subscript) {
    const Strip *s = cell->strip;
    Algebra *a = s->r->b.algebra;
    const Index *apart = index_sub(a, rewrite_index(s->r, old_subscript), cell->at[axis]);
    if (!s->stencil->wraps[axis]) return apart;
    const Index *known = stencil_offset(a, apart, s->cuts.sizes[axis]);
    if (known) return known;
    const Index *ahead = index_mod(a, index_offset(a, apart, WIDEST_REACH), s->cuts.sizes[axis]);
    return index_offset(a, ahead, -WIDEST_REACH);
}

static bool read_from_ring(Rewriter *r, const Instr *read) {
    const Cell *cell = r->pass;
    const Strip *s = cell->strip;
    Algebra *a = r->b.algebra;
    int grid = read->kind == IR_READ ? stencil_grid(s->stencil, read->operands.items[0]) : -1;
    if (grid < 0) return false;
    const Index *row = cell->row, *across = offset_to(cell, COLUMNS, VEC_LAST(read->indices));
    if (read->indices.count == 2)
        row = index_add(a, row, offset_to(cell, ROWS, read->indices.items[0]));
    Value *element =
        ring_read(s, row, grid, index_add(a, cell->place, index_scale(a, across, s->plan->lanes)));
    const Value *result = read->results.items[0];
    rewrite_bind(r, result, ir_cast(&r->b, element, result->type.dtype));
    return true;
}

static void copy_light_work(Rewriter *r, const Instr *holder) {
    VEC_EACH (instr, holder->blocks[0]->instrs) {
        if (instr->kind == IR_NEST)
            copy_light_work(r, instr);
        else if (instr->kind != IR_WRITE)
            rewrite_instr(r, instr);
    }
}

static int target(const Rows *rows, int result) {
    return stencil_grid(rows->strip->stencil, rows->stage->instr->results.items[result]);
}

static Cell cell_at(const Rows *rows, const Index *down, const Index *column, const Index *place) {
    Algebra *a = rows->strip->r->b.algebra;
    return (Cell){rows->strip,
                  {index_add(a, rows->true_row, down), column},
                  index_add(a, rows->row, down),
                  place};
}

// What the stage sets the cell to, in each of its results.
static ValueList compute(const Rows *rows, Cell cell) {
    Rewriter *r = rows->strip->r, outer = *r;
    const Stage *stage = rows->stage;
    for (int axis = 0; axis < 2; axis++) {
        const StageAxis *x = &stage->axes[axis];
        const Index *step = index_sub(r->b.algebra, cell.at[axis], rewrite_index(r, x->first));
        if (x->nest) rewrite_bind_axis(r, x->nest, step);
    }
    r->visit = read_from_ring;
    r->pass = &cell;
    r->settles = true;
    VEC_EACH (instr, stage->own) rewrite_instr(r, instr);
    copy_light_work(r, stage->instr);
    r->visit = outer.visit;
    r->pass = outer.pass;
    r->settles = outer.settles;
    ValueList elements = rewrite_values(r, stage->elements);
    if (stage->write && stage->write->flag) {
        Value *old = ring_read(cell.strip, cell.row, target(rows, 0), cell.place);
        Op add = old->type.dtype == DT_BOOL ? OP_OR : OP_ADD;
        elements.items[0] = ir_binary(&r->b, add, old, elements.items[0]);
    }
    return elements;
}

static void write_cell(const Rows *rows, Instr *update, Cell cell, ValueList elements) {
    VEC_EACH (element, elements)
        ring_write(cell.strip, update, cell.row, target(rows, element_at), cell.place, element);
}

// A column of the interior, which stands for them all.
static const Index *inner_column(const Rows *rows) {
    const StageAxis *x = &rows->stage->axes[COLUMNS];
    return index_offset(rows->strip->r->b.algebra, rewrite_index(rows->strip->r, x->first),
                        x->border);
}

static bool count_read(const void *count, const Instr *instr) {
    *(int *)count += instr->kind == IR_READ;
    return false;
}

// Neighbouring cells side by side share most of their reads, while there are registers for those.
static int64_t jammed_rows(const Rows *rows) {
    enum { MANY_READS = 16 };
    int reads = 0;
    instr_any(rows->stage->instr, count_read, &reads);
    return rows->count == 1 || reads < MANY_READS ? rows->count : 2;
}

static void sweep(const Rows *rows) {
    Strip *s = rows->strip;
    Builder *b = &s->r->b;
    Algebra *a = b->algebra;
    int64_t lanes = s->plan->lanes, down = jammed_rows(rows), across = JAMMED_VECTORS;
    Instr *update = ring_begin_update(s);
    const Index *extents[] = {index_const(a, rows->count / down),
                              index_div(a, s->cuts.vectors, index_const(a, across)),
                              index_const(a, lanes)};
    Grid g = ir_begin_grid(b, COUNT_OF(extents), extents);
    for (int i = 0; i < g.rank; i++) g.nests[i]->writes_apart = true;
    const Index *top = down == rows->count ? index_const(a, 0) : index_scale(a, g.axes[0], down);
    const Index *left = index_add(a, index_scale(a, g.axes[1], across * lanes), g.axes[2]);
    for (int64_t i = 0; i < down * across; i++) {
        Cell cell = cell_at(rows, index_offset(a, top, i / across), inner_column(rows),
                            index_offset(a, left, i % across * lanes));
        write_cell(rows, update, cell, compute(rows, cell));
    }
    ir_end_grid(b, &g, NULL, COMBINE_STACK);
    ring_end_update(s, update);
}

// A column that is computed apart. The strip may not have it.
typedef struct {
    const Index *column, *place;
    bool is_set; // If not, it keeps its elements.
    Value *is_here;
    ValueList elements; // Row by row, one for each result.
} Edge;
typedef VEC(Edge) Edges;

// Its place takes a division, which is done once for the whole task.
static Edge edge_at(const Strip *s, const Index *column, bool is_set) {
    Builder outside = s->r->b, *b = &outside;
    Algebra *a = b->algebra;
    b->block = s->task;
    const Index *at = index_sub(a, column, s->first_column);
    if (s->stencil->wraps[COLUMNS]) at = ir_opaque(b, index_mod(a, at, s->cuts.sizes[COLUMNS]));
    const Index *lane = index_div(a, at, s->cuts.vectors),
                *vector = index_mod(a, at, s->cuts.vectors);
    const Index *place = ir_opaque(b, index_add(a, index_scale(a, vector, s->plan->lanes), lane));
    Value *is_here = interval_holds(b, (Interval){index_const(a, 0), strip_width(s)}, at);
    return (Edge){column, place, is_set, is_here, {0}};
}

// As where the columns only wrap. The builder gives equal work the same value.
static bool is_like_interior(const Rows *rows, const Edge *edge) {
    for (int64_t i = 0; i < rows->count; i++) {
        const Index *down = index_const(rows->strip->r->b.algebra, i);
        ValueList own = compute(rows, cell_at(rows, down, edge->column, edge->place));
        ValueList usual = compute(rows, cell_at(rows, down, inner_column(rows), edge->place));
        VEC_EACH (element, own)
            if (element != usual.items[element_at]) return false;
    }
    return true;
}

static void add_edge(const Rows *rows, Edges *edges, const Index *column, bool is_set) {
    Edge edge = edge_at(rows->strip, column, is_set);
    if (!is_set || !is_like_interior(rows, &edge)) VEC_PUSH(rows->strip->r->b.c, *edges, edge);
}

static Edges edges_of(const Rows *rows) {
    const Strip *s = rows->strip;
    Algebra *a = s->r->b.algebra;
    const StageAxis *x = &rows->stage->axes[COLUMNS];
    const Index *first = rewrite_index(s->r, x->first);
    Edges edges = {0};
    if (!x->nest) {
        VEC_PUSH(a->c, edges, edge_at(s, first, true));
        return edges;
    }
    const Index *end = index_add(a, first, rewrite_index(s->r, x->extent));
    const Index *width = rewrite_index(s->r, rows->stage->instr->results.items[0]->type.sizes[1]);
    for (int64_t i = -first->constant; i < x->border; i++)
        add_edge(rows, &edges, index_offset(a, first, i), i >= 0);
    for (int64_t i = -x->border; i < index_sub(a, width, end)->constant; i++)
        add_edge(rows, &edges, index_offset(a, end, i), i < 0);
    return edges;
}

static void compute_edge(const Rows *rows, Edge *edge) {
    Builder *b = &rows->strip->r->b;
    ValueList zeros = {0};
    VEC_EACH (element, rows->stage->elements)
        VEC_PUSH(b->c, zeros, ir_int(b, element->type.dtype, 0));
    Instr *branch = ir_begin_if(b, edge->is_here);
    ValueList found = {0}, otherwise = {0};
    for (int64_t i = 0; i < rows->count; i++) {
        Cell cell = cell_at(rows, index_const(b->algebra, i), edge->column, edge->place);
        ValueList elements =
            edge->is_set
                ? compute(rows, cell)
                : VALUES(b->c, ring_read(cell.strip, cell.row, target(rows, 0), cell.place));
        VEC_EACH (element, elements) {
            VEC_PUSH(b->c, found, element);
            VEC_PUSH(b->c, otherwise, zeros.items[element_at]);
        }
    }
    edge->elements = ir_end_if(b, branch, found, otherwise);
}

static void write_edge(const Rows *rows, Instr *update, const Edge *edge) {
    Builder *b = &rows->strip->r->b;
    int count = rows->stage->elements.count;
    Instr *branch = ir_begin_if(b, edge->is_here);
    for (int64_t i = 0; i < rows->count; i++)
        write_cell(rows, update,
                   cell_at(rows, index_const(b->algebra, i), edge->column, edge->place),
                   ir_values(b->c, edge->elements.items + i * count, count));
    ir_end_if(b, branch, (ValueList){0}, (ValueList){0});
}

// The edges come first, since the sweep of an update overwrites what they read.
static void run_rows(const Rows *rows) {
    Strip *s = rows->strip;
    Edges edges = edges_of(rows);
    for (int i = 0; i < edges.count; i++) compute_edge(rows, &edges.items[i]);
    if (rows->stage->axes[COLUMNS].nest) sweep(rows);
    Instr *update = ring_begin_update(s);
    for (int i = 0; i < edges.count; i++) write_edge(rows, update, &edges.items[i]);
    ring_end_update(s, update);
    for (int i = 0; i < rows->stage->elements.count; i++)
        ring_fill_halos(s, rows->row, rows->count, target(rows, i));
}

// Whether so many rows are all wanted, and lie that far inside the stage's.
static Value *rows_lie_within(const Rows *rows, Interval wanted, int64_t border) {
    const Strip *s = rows->strip;
    Algebra *a = s->r->b.algebra;
    const StageAxis *x = &rows->stage->axes[ROWS];
    const Index *first = rewrite_index(s->r, x->first);
    const Index *end = index_add(a, first, rewrite_index(s->r, x->extent));
    Interval inside = {index_offset(a, first, border),
                       index_offset(a, end, 1 - border - rows->count)};
    wanted.end = index_offset(a, wanted.end, 1 - rows->count);
    return ir_binary(&s->r->b, OP_AND, interval_holds(&s->r->b, wanted, rows->row),
                     interval_holds(&s->r->b, inside, rows->true_row));
}

static Rows rows_from(Strip *s, const Stage *stage, const Index *row, int64_t count) {
    Builder *b = &s->r->b;
    row = ir_opaque(b, row);
    const Index *true_row = strip_true_row(s, row);
    return (Rows){s, stage, row, count, true_row};
}

static void run_singly(Strip *s, const Stage *stage, const Index *first, Interval wanted) {
    Algebra *a = s->r->b.algebra;
    Instr *each = ring_begin_loop(s, index_const(a, FRONT_ROWS));
    Rows row = rows_from(s, stage, index_add(a, first, index_var(a, nest_axis(each))), 1);
    RingBranch is_set = ring_begin_if(s, rows_lie_within(&row, wanted, 0));
    run_rows(&row);
    ring_end_if(s, is_set);
    ring_end_loop(s, each);
}

void stage_run(Strip *s, const Stage *stage, const Index *row, Interval wanted) {
    rewrite_locate(s->r, stage->instr);
    if (!stage->axes[ROWS].nest) {
        run_singly(s, stage, row, wanted);
        return;
    }
    Rows rows = rows_from(s, stage, row, FRONT_ROWS);
    RingBranch is_inside =
        ring_begin_if(s, rows_lie_within(&rows, wanted, stage->axes[ROWS].border));
    run_rows(&rows);
    ring_else(s, &is_inside);
    run_singly(s, stage, row, wanted);
    ring_end_if(s, is_inside);
}
