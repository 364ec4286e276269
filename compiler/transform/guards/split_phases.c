// A transposed convolution takes a tap only `if (i + 1 - p) % 2 == 0`. Here each phase of the
// result gets a sum of its own, over just its taps, which is a plain convolution. The result then
// takes its elements from those in turn.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/folds.h"
#include "transform/maps.h"

enum { MOST_PHASES = 16, MOST_STRIDED_AXES = 3, FEWEST_TERMS = 32, LEAST_CYCLES = 1 << 18 };

// A term counts only where `test`, which is made of one map's axis and one sum's, is a multiple of
// `period`.
typedef struct {
    const Index *test;
    int map, sum;
    int64_t period;
} Stride;

typedef struct {
    Algebra *algebra;
    Maps maps;
    Folds sums;
    Stride strides[MOST_STRIDED_AXES];
    int count;
    int64_t phases;
    const Instr *weight; // The read of the taps' weights, or NULL.
} Phasing;

// The position of the nest along which `x` moves by one, or -1.
static int moving_nest(Algebra *a, const Index *x, const Instr *const *nests, int count) {
    for (int i = 0; i < count; i++) {
        const Index *stride = index_stride(a, x, nest_axis(nests[i]));
        if (stride && (index_is(stride, 1) || index_is(stride, -1))) return i;
    }
    return -1;
}

// The builder records `x % n == 0` as `-(x % n) >= 0`.
static void add_stride(Phasing *p, const Index *fact) {
    if (fact->term_count != 1 || fact->constant || fact->terms->degree != 1 ||
        fact->terms->coefficient != -1 || p->count == MOST_STRIDED_AXES)
        return;
    const Atom *atom = fact->terms->atoms[0];
    if (atom->kind != ATOM_MOD || !index_is_const(atom->right) || atom->left->term_count != 2)
        return;
    Stride s = {atom->left, moving_nest(p->algebra, atom->left, p->maps.nests, p->maps.count),
                moving_nest(p->algebra, atom->left, p->sums.nests, p->sums.count),
                atom->right->constant};
    if (s.map < 0 || s.sum < 0 || s.period < 2 || s.period > MOST_PHASES / p->phases) return;
    for (int i = 0; i < p->count; i++)
        if (p->strides[i].map == s.map || p->strides[i].sum == s.sum) return;
    p->strides[p->count++] = s;
    p->phases *= s.period;
}

static bool find_phasing(Algebra *a, const Instr *root, Phasing *p) {
    if (root->kind != IR_NEST || outermost_nest(root) != root) return false;
    *p = (Phasing){.algebra = a, .maps = maps_of_tensor(root), .phases = 1};
    const Instr *sum = p->maps.count ? block_only_nest(maps_body(&p->maps)) : NULL;
    if (!sum || !nest_is(sum, COMBINE_SUM) || instr_cycles(root) < LEAST_CYCLES) return false;
    p->sums = folds_from(sum);
    const Instr *last = folds_last(&p->sums);
    if (!folds_form_box(&p->sums, root) || !nest_has_light_body(last) ||
        p->maps.count + p->sums.count > MAX_RANK || p->sums.terms < FEWEST_TERMS)
        return false;
    const Value *term = last->blocks[0]->yields.items[0];
    for (const Instr *branch; (branch = value_def(term, IR_IF));) {
        int position = result_position(term);
        if (!value_is_float_zero(branch->blocks[1]->yields.items[position])) break;
        VEC_EACH (fact, branch->blocks[0]->facts) add_stride(p, fact);
        term = branch->blocks[0]->yields.items[position];
    }
    return p->count;
}

// Every `period`th step of a nest, from `first` on.
typedef struct {
    const Instr *nest;
    int64_t first, period;
    bool is_reversed;
} Steps;

static const Index *open_steps(Rewriter *r, Grid *grid, Steps steps) {
    Algebra *a = r->b.algebra;
    const Index *left = index_offset(a, rewrite_index(r, nest_extent(steps.nest)), -steps.first);
    const Index *count = index_ceil_div(a, left, steps.period);
    const Index *axis = ir_grid_add(grid, a, ir_begin_nest(&r->b, count, NULL)), *step = axis;
    if (steps.is_reversed) step = index_offset(a, index_sub(a, count, axis), -1);
    rewrite_bind_axis(r, steps.nest,
                      index_offset(a, index_scale(a, step, steps.period), steps.first));
    return axis;
}

static int64_t first_tap(const Phasing *p, const Stride *s, int64_t phase) {
    Algebra *a = p->algebra;
    const Index *test =
        index_substitute(a, s->test, nest_axis(p->maps.nests[s->map]), index_const(a, phase));
    int64_t tap = 0;
    while (!index_is_multiple(
        a, index_substitute(a, test, nest_axis(p->sums.nests[s->sum]), index_const(a, tap)),
        s->period))
        tap++;
    return tap;
}

// The steps of the maps and then of the sums.
typedef struct {
    Steps steps[MAX_RANK];
    int count;
} Phase;

// Its number has a digit for each stride, the first the lowest. Windows then run forwards.
static Phase phase_at(const Phasing *p, int64_t number) {
    Phase phase = {.count = p->maps.count + p->sums.count};
    Steps *maps = phase.steps, *sums = maps + p->maps.count;
    for (int i = 0; i < p->maps.count; i++) maps[i] = (Steps){p->maps.nests[i], 0, 1, false};
    for (int i = 0; i < p->sums.count; i++) sums[i] = (Steps){p->sums.nests[i], 0, 1, false};
    for (const Stride *s = p->strides; s < p->strides + p->count; s++) {
        maps[s->map].period = sums[s->sum].period = s->period;
        maps[s->map].first = number % s->period;
        sums[s->sum].first = first_tap(p, s, maps[s->map].first);
        sums[s->sum].is_reversed = s->test->terms[0].coefficient != s->test->terms[1].coefficient;
        number /= s->period;
    }
    return phase;
}

// Whether it reads the taps' weights, and could do so under no branch.
static bool is_weight(const Phasing *p, const Instr *read) {
    if (read->kind != IR_READ || read->traits ||
        !access_uses_axis(read, p->sums.nests[p->strides->sum]) ||
        index_uses_results(access_position(p->algebra, read), p->maps.nests[0]))
        return false;
    for (const Stride *s = p->strides; s < p->strides + p->count; s++)
        if (access_uses_axis(read, p->maps.nests[s->map])) return false;
    return true;
}

static bool note_weight(const void *phasing, const Instr *read) {
    Phasing *p = (Phasing *)phasing;
    if (is_weight(p, read)) p->weight = read;
    return p->weight;
}

// A phase's weights, as a dense tensor with an axis for each nest that they depend on.
typedef struct {
    const Phase *phase;
    const Instr *read;
    Value *stored;
    const Index *axes[MAX_RANK]; // Where the phase's nests stand.
} Weights;

static Value *store_weights(Rewriter *r, const Phase *phase, const Instr *read) {
    Grid grid = {0};
    for (int i = 0; i < phase->count; i++)
        if (access_uses_axis(read, phase->steps[i].nest)) open_steps(r, &grid, phase->steps[i]);
    grid.nests[0]->flag = true;
    Value *weight = ir_read(&r->b, rewrite_value(r, read->operands.items[0]),
                            rewrite_indices(r, read->indices).items);
    return ir_end_grid(&r->b, &grid, weight, COMBINE_STACK);
}

static bool read_weights(Rewriter *r, const Instr *read) {
    const Weights *w = r->pass;
    if (read != w->read) return false;
    const Index *at[MAX_RANK];
    for (int i = 0, rank = 0; i < w->phase->count; i++)
        if (access_uses_axis(read, w->phase->steps[i].nest)) at[rank++] = w->axes[i];
    rewrite_bind(r, read->results.items[0], ir_read(&r->b, w->stored, at));
    return true;
}

static Value *sum_phase(Rewriter *outer, const Phasing *p, Phase phase) {
    Weights w = {
        &phase, p->weight, p->weight ? store_weights(outer, &phase, p->weight) : NULL, {0}};
    Rewriter reader = rewrite_with(outer, read_weights, &w), *r = &reader;
    const Instr *root = p->maps.nests[0];
    Grid maps = {0}, sums = {0};
    rewrite_forget(r, root);
    for (int i = 0; i < phase.count; i++)
        w.axes[i] = open_steps(r, i < p->maps.count ? &maps : &sums, phase.steps[i]);
    Value *term = rewrite_slice(r, root, p->sums.term->yields.items[0]);
    return ir_end_grid(&r->b, &maps, ir_end_grid(&r->b, &sums, term, COMBINE_SUM), COMBINE_STACK);
}

// Reads from the phase that the grid stands in, among so many that differ in the first strides.
static Value *read_phase(Builder *b, const Phasing *p, const Grid *grid, Value *const *totals,
                         int64_t count, int stride) {
    Algebra *a = b->algebra;
    if (count == 1) {
        const Index *at[MAX_RANK];
        for (int i = 0; i < grid->rank; i++) at[i] = grid->axes[i];
        for (const Stride *s = p->strides; s < p->strides + p->count; s++)
            at[s->map] = index_div(a, at[s->map], index_const(a, s->period));
        return ir_read(b, totals[0], at);
    }
    int64_t each = 1;
    for (int i = 0; i < stride; i++) each *= p->strides[i].period;
    if (count == each) return read_phase(b, p, grid, totals, count, stride - 1);
    const Stride *s = &p->strides[stride];
    const Index *phase = index_mod(a, grid->axes[s->map], index_const(a, s->period));
    Instr *is_last = ir_begin_if(b, ir_nonnegative(b, index_offset(a, phase, 1 - count / each)));
    ValueList last = VALUES(b->c, read_phase(b, p, grid, totals + count - each, each, stride));
    b->block = is_last->blocks[1];
    ValueList earlier = VALUES(b->c, read_phase(b, p, grid, totals, count - each, stride));
    return ir_end_if(b, is_last, last, earlier).items[0];
}

static void split(Rewriter *r, const Instr *root) {
    Phasing p;
    find_phasing(r->b.algebra, root, &p);
    instr_any(root, note_weight, &p);
    Value *totals[MOST_PHASES];
    for (int64_t i = 0; i < p.phases; i++) totals[i] = sum_phase(r, &p, phase_at(&p, i));
    Grid grid = maps_open(r, &p.maps);
    rewrite_bind(r, p.sums.nests[0]->results.items[0],
                 read_phase(&r->b, &p, &grid, totals, p.phases, p.count - 1));
    Value *element = rewrite_slice(r, root, maps_body(&p.maps)->yields.items[0]);
    rewrite_bind(r, root->results.items[0], ir_end_grid(&r->b, &grid, element, COMBINE_STACK));
}

static bool has_phases(const void *algebra, const Instr *root) {
    return find_phasing((Algebra *)algebra, root, &(Phasing){0});
}

Function *split_phases(const Function *f) {
    return rewrite_cpu_where(f, has_phases, split, f->algebra);
}
