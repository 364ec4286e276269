#include "ir/contraction.h"

#include "ir/nest.h"

// Below these, a tile is mostly padding or its packing is not repaid.
enum { FEWEST_ROWS = 5, FEWEST_TERMS = 8, LEAST_WORK = 4096, MOST_TERM_CYCLES = 8 };

// For each value inside a nest, a bit for each of the axes that it depends on.
typedef struct {
    Compiler *c;
    Map bits;
    uintptr_t gathered;
} Dependence;

static uintptr_t bits_of(const Dependence *d, const Value *value) {
    return (uintptr_t)map_get(&d->bits, value);
}

static void set_bits(Dependence *d, const Value *value, uintptr_t bits) {
    if (bits) map_put(d->c, &d->bits, value, (void *)bits); // NOLINT(performance-no-int-to-ptr)
}

static void gather_bits(void *data, Value *used) {
    Dependence *d = data;
    d->gathered |= bits_of(d, used);
}

static void spread(Dependence *d, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_NEST || instr->kind == IR_IF || instr->kind == IR_LOOP)
            spread(d, instr->blocks[0]);
        if (instr->kind == IR_IF) spread(d, instr->blocks[1]);
        d->gathered = 0;
        instr_visit_uses(instr, gather_bits, d);
        VEC_EACH (result, instr->results) set_bits(d, result, d->gathered);
    }
}

bool value_varies_with(Compiler *c, const Value *value, const Instr *nest) {
    Dependence d = {.c = c};
    set_bits(&d, nest_axis(nest), 1);
    spread(&d, nest->blocks[0]);
    return bits_of(&d, value);
}

// Fills in the reductions from `nest` inwards, and their term.
static bool find_sums(const Instr *nest, Contraction *found) {
    if (!nest || nest->kind != IR_NEST || nest->combines.count != 1) return false;
    Combine how = nest->combines.items[0];
    if (how != COMBINE_SUM && how != COMBINE_MIN && how != COMBINE_MAX) return false;
    found->total = nest->results.items[0];
    for (; nest; nest = nest_inner(nest)) {
        if (found->map_count + found->sum_count == MAX_RANK || !nest_is(nest, how)) return false;
        found->sums[found->sum_count++] = nest;
    }
    const Instr *innermost = found->sums[found->sum_count - 1];
    if (!nest_has_light_body(innermost)) return false;
    found->term = innermost->blocks[0]->yields.items[0];
    return dtype_bytes(found->term->type.dtype) >= 4;
}

static bool is_box(const Contraction *found, const Instr *root) {
    for (int i = 0; i < found->map_count; i++)
        if (instr_contains(root, found->maps[i]->parent) &&
            index_inside(nest_extent(found->maps[i]), root))
            return false;
    for (int i = 0; i < found->sum_count; i++)
        if (index_inside(nest_extent(found->sums[i]), root)) return false;
    return !(root->traits & ~MAY_MISBEHAVE);
}

static bool find_nests(const Instr *nest, Contraction *found) {
    for (; nest && nest_is(nest, COMBINE_STACK); nest = nest_inner(nest))
        found->maps[found->map_count++] = nest;
    if (found->map_count < 2) return false;
    const Block *body = found->maps[found->map_count - 1]->blocks[0];
    found->element = body->yields.items[0];
    return !found->element->type.rank && find_sums(block_only_nest(body), found) &&
           is_box(found, found->maps[0]);
}

static Dependence find_dependence(Compiler *c, const Contraction *found) {
    Dependence d = {.c = c};
    for (int i = 0; i < found->map_count; i++)
        set_bits(&d, nest_axis(found->maps[i]), (uintptr_t)1 << i);
    spread(&d, found->maps[0]->blocks[0]);
    return d;
}

static bool claim(Value **side, Value *value) {
    if (!*side) *side = value;
    return *side == value;
}

// The bits of the M and the N axes.
typedef struct {
    const Dependence *d;
    uintptr_t m, n;
    int cycles;
} Split;

// Walks down from the term to the values that depend on one group only.
static bool find_operands(Split *split, Contraction *found, Value *value) {
    if (value->type.dtype != found->term->type.dtype) return false;
    if (value_def(value, IR_CONST)) return true;
    uintptr_t bits = bits_of(split->d, value);
    if (!(bits & split->m)) return bits & split->n && claim(&found->right, value);
    if (!(bits & split->n)) return claim(&found->left, value);
    if (!value_def(value, IR_OP)) return false;
    split->cycles += op_info[value->def->op].cost;
    VEC_EACH (operand, value->def->operands)
        if (split->cycles > MOST_TERM_CYCLES || !find_operands(split, found, operand)) return false;
    return true;
}

static bool splits(Split split, Contraction *found) {
    found->left = found->right = NULL;
    return find_operands(&split, found, found->term) && found->left && found->right;
}

static double group_size(const Instr *const *nests, int count) {
    double size = 1;
    for (int i = 0; i < count; i++) size *= nest_steps(nests[i]);
    return size;
}

static void set_sizes(Contraction *found, double m, double n) {
    found->m = m;
    found->n = n;
    found->k = group_size(found->sums, found->sum_count);
}

// A distance over a few coordinates is quicker written out, with lanes along a long row. So is a
// product of the fewest terms, while its right operand stays in the cache.
static int fewest_terms(const Contraction *found) {
    enum { MANY = 64, CACHED_COLUMNS = 1 << 14 };
    const Instr *product = value_op(found->term, OP_MUL);
    bool is_product = product && product->operands.items[0] != product->operands.items[1];
    bool is_table = dtype_is_float(found->term->type.dtype) && found->map_count == 2 &&
                    found->sum_count == 1 && index_is_const(nest_extent(found->sums[0])) &&
                    !instr_on_gpu(found->sums[0]) && found->m >= MANY && found->n >= MANY;
    if (!is_table) return FEWEST_TERMS;
    return is_product ? FEWEST_TERMS + (found->n <= CACHED_COLUMNS) : MOST_WRITTEN_OUT + 1;
}

static bool is_worth_tiles(const Contraction *found) {
    // A convolution's windows need no packing, so even a few channels of output repay a tile.
    enum { FEWEST_CHANNELS = 2, MANY_TERMS = 64 };
    bool has_windows = found->sum_count > 1 && found->k >= MANY_TERMS &&
                       !instr_on_gpu(found->sums[0]) &&
                       nest_steps(found->sums[found->sum_count - 1]) < FEWEST_TERMS;
    return found->m >= (has_windows ? FEWEST_CHANNELS : FEWEST_ROWS) && found->n >= FEWEST_ROWS &&
           found->k >= fewest_terms(found) && found->m * found->n * found->k >= LEAST_WORK;
}

bool contraction_match_any_size(Compiler *c, const Instr *nest, Contraction *found) {
    *found = (Contraction){0};
    if (nest->kind != IR_NEST || !find_nests(nest, found)) return false;
    Dependence d = find_dependence(c, found);
    for (int count = 1; count < found->map_count; count++) {
        uintptr_t m = ((uintptr_t)1 << count) - 1;
        if (!splits((Split){&d, m, ~m, 0}, found)) continue;
        found->m_count = count;
        set_sizes(found, group_size(found->maps, count),
                  group_size(found->maps + count, found->map_count - count));
        return true;
    }
    return false;
}

bool contraction_match(Compiler *c, const Instr *nest, Contraction *found) {
    return contraction_match_any_size(c, nest, found) &&
           (nest->whole.rows > 0 || is_worth_tiles(found));
}

// Lists the nests that enclose `instr` with nothing else between, outermost first.
static void find_enclosing(const Instr *instr, Contraction *found) {
    enum { DEEPEST = 8 };
    int count = 0;
    for (const Instr *nest = instr->parent->owner; nest && nest->kind == IR_NEST && count < DEEPEST;
         nest = nest->parent->owner)
        count++;
    found->map_count = count;
    for (const Instr *nest = instr->parent->owner; count; nest = nest->parent->owner)
        found->maps[--count] = nest;
}

// Sorts the axes by which of the two operands depend on them.
static bool sort_axes(Compiler *c, const Dependence *d, BuriedContraction *found) {
    Contraction *inner = &found->inner;
    uintptr_t left = bits_of(d, inner->left), right = bits_of(d, inner->right);
    double sizes[] = {1, 1};
    for (int i = 0; i < inner->map_count; i++) {
        Instr *nest = (Instr *)inner->maps[i];
        bool in_left = left >> i & 1, in_right = right >> i & 1;
        if (in_left != in_right) {
            if (!found->root) found->root = nest;
            VEC_PUSH(c, found->groups[in_right], nest);
            sizes[in_right] *= nest_steps(nest);
        } else if (in_left && found->root) {
            VEC_PUSH(c, found->batch, nest);
        }
    }
    set_sizes(inner, sizes[0], sizes[1]);
    return found->root && is_worth_tiles(inner) && is_box(inner, found->root);
}

bool contraction_sums_float_products(const Contraction *found) {
    const Instr *product = value_op(found->term, OP_MUL);
    if (!product) return false;
    VEC_EACH (factor, product->operands)
        if (factor != found->left && factor != found->right) return false;
    return dtype_is_float(found->term->type.dtype) &&
           found->sums[0]->combines.items[0] == COMBINE_SUM;
}

bool contraction_adds_dots(const Contraction *found) {
    const Instr *dot = value_def(found->term, IR_OP);
    Scalar start;
    return dot && op_adds_dot(dot->op) && found->sums[0]->combines.items[0] == COMBINE_SUM &&
           value_constant(dot->operands.items[2], &start) && !start.i;
}

bool contraction_repays_moves(const Contraction *found) {
    return 1 / found->m + 1 / found->n + 1 / found->k < 0.15;
}

// As if the sum stood in the place of `outer`, and added up `term` if that is set.
static bool find_buried(Compiler *c, const Instr *sum, const Instr *outer, Value *term,
                        BuriedContraction *found) {
    *found = (BuriedContraction){0};
    Contraction *inner = &found->inner;
    find_enclosing(outer, inner);
    if (inner->map_count < 2 || !find_sums(sum, inner)) return false;
    if (term) inner->term = term;
    Dependence d = find_dependence(c, inner);
    uintptr_t used = bits_of(&d, inner->total);
    for (uintptr_t n = (uintptr_t)1 << (inner->map_count - 1); n; n >>= 1) {
        if (!(used & n)) continue;
        for (uintptr_t m = n >> 1; m; m >>= 1)
            if (splits((Split){&d, m, n, 0}, inner))
                return sort_axes(c, &d, found) &&
                       (!found->is_interleaved || contraction_repays_moves(inner));
        found->is_interleaved = true;
    }
    return false;
}

bool contraction_find_buried(Compiler *c, const Instr *sum, BuriedContraction *found) {
    return find_buried(c, sum, sum, NULL, found);
}

bool contraction_under_branch(Compiler *c, const Instr *sum) {
    return find_buried(c, sum, sum->parent->owner, NULL, &(BuriedContraction){0});
}

bool contraction_with_term(Compiler *c, const Instr *sum, Value *term, BuriedContraction *found) {
    return find_buried(c, sum, sum, term, found);
}

static bool is_contraction(const void *compiler, const Instr *instr) {
    Contraction found;
    return instr->kind == IR_NEST && contraction_match((Compiler *)compiler, instr, &found);
}

bool contraction_within(Compiler *c, const Instr *instr) {
    return instr_any(instr, is_contraction, c);
}

bool contraction_around(Compiler *c, const Instr *instr) {
    for (const Block *block = instr->parent; block->owner; block = block->parent)
        if (is_contraction(c, block->owner)) return true;
    return false;
}

bool contraction_operand_strides(Algebra *a, const Contraction *found, const Value *operand,
                                 const Instr *const *group, int count, MatrixStrides *strides) {
    if (!value_def(operand, IR_READ)) return false;
    const Index *position = access_position(a, operand->def);
    if (index_uses_results(position, found->maps[0])) return false;
    strides->own = joint_stride(a, position, group, count);
    strides->k = joint_stride(a, position, found->sums, found->sum_count);
    if (!strides->own || !strides->k) return false;
    if (index_inside(strides->own, found->maps[0]) || index_inside(strides->k, found->maps[0]))
        return false;
    return index_is(strides->own, 1) || index_is(strides->k, 1);
}

// The longest runs along one group whose elements are at most `longest_step` apart.
static Runs runs_along(Algebra *a, const Index *position, const Instr *const *nests, int count,
                       int64_t longest_step) {
    Runs runs = {.step = 1, .length = 1};
    for (int axes = 1; axes <= count; axes++) {
        const Instr *const *last = nests + count - axes;
        const Index *step = joint_stride(a, position, last, axes);
        if (step && index_is(nests_extent(a, last, axes), 1)) step = index_const(a, 1);
        if (!step || !index_is_const(step) || step->constant < 1 || step->constant > longest_step)
            break;
        runs = (Runs){false, axes, step->constant, group_size(last, axes), axes == count};
    }
    return runs;
}

bool contraction_find_runs(Algebra *a, const Contraction *found, Runs *runs) {
    enum { LONGEST_STEP = 4 };
    if (!value_def(found->right, IR_READ)) return false;
    const Index *position = access_position(a, found->right->def);
    const Instr *const *columns = found->maps + found->m_count;
    int count = found->map_count - found->m_count;
    if (!has_own_strides(a, position, columns, count, found->maps[0]) ||
        !has_own_strides(a, position, found->sums, found->sum_count, found->maps[0]))
        return false;
    Runs along_k = runs_along(a, position, found->sums, found->sum_count, 1);
    *runs = runs_along(a, position, columns, count, LONGEST_STEP);
    along_k.follow_k = true;
    // Runs that follow K must be transposed.
    if (along_k.length > 2 * runs->length / (double)runs->step) *runs = along_k;
    return true;
}

bool runs_hold_vectors(Algebra *a, const Contraction *found, const Runs *runs, int lanes) {
    if (runs->follow_k || runs->step != 1 || !runs->axes) return false;
    const Index *length = nests_extent(a, found->maps + found->map_count - runs->axes, runs->axes);
    return index_is_multiple(a, length, lanes);
}
