#include "ir/nest.h"

#include <math.h>

bool instr_any(const Instr *instr, bool (*holds)(const void *data, const Instr *instr),
               const void *data) {
    if (holds(data, instr)) return true;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs)
            if (instr_any(inner, holds, data)) return true;
    return false;
}

const Instr *outermost_nest(const Instr *instr) {
    const Instr *found = NULL;
    for (; instr; instr = instr->parent->owner)
        if (instr->kind == IR_NEST) found = instr;
    return found;
}

const Instr *nest_around_branches(const Instr *instr) {
    const Instr *owner = instr->parent->owner;
    while (owner && owner->kind == IR_IF) owner = owner->parent->owner;
    return owner && owner->kind == IR_NEST ? owner : NULL;
}

int nests_around(const Block *block) {
    int count = 0;
    for (; block->owner; block = block->parent) count += block->owner->kind == IR_NEST;
    return count;
}

static bool is_of_kind(const void *kind, const Instr *instr) {
    return instr->kind == *(const InstrKind *)kind;
}

bool instr_holds(const Instr *instr, InstrKind kind) { return instr_any(instr, is_of_kind, &kind); }

bool function_holds(const Function *f, InstrKind kind) {
    VEC_EACH (instr, f->body->instrs)
        if (instr_holds(instr, kind)) return true;
    return false;
}

bool instr_on_gpu(const Instr *instr) {
    const Instr *root = outermost_nest(instr);
    return placement_is_gpu((root ? root : instr)->placement);
}

bool instr_is_gpu_kernel(const Instr *instr) {
    return placement_is_gpu(instr->placement) && outermost_nest(instr) == instr;
}

bool instr_gets_gpu_grid(const Instr *instr) {
    return instr_is_gpu_kernel(instr) && host_runs_block(instr->parent);
}

static bool is_on_gpu(const void *unused, const Instr *instr) {
    (void)unused;
    return placement_is_gpu(instr->placement);
}

bool function_uses_gpus(const Function *f) {
    VEC_EACH (param, f->body->params)
        if (value_on_gpu(param)) return true;
    VEC_EACH (instr, f->body->instrs)
        if (instr_any(instr, is_on_gpu, NULL)) return true;
    return false;
}

static bool is_heavy(const void *unused, const Instr *instr) {
    (void)unused;
    VEC_EACH (result, instr->results)
        if (result->type.rank) return true;
    return instr->kind == IR_NEST || instr->kind == IR_LOOP;
}

bool instr_is_light(const Instr *instr) { return !instr_any(instr, is_heavy, NULL); }

static bool is_reduction(const void *unused, const Instr *instr) {
    (void)unused;
    VEC_EACH (how, instr->combines)
        if (combine_reduces(how)) return true;
    return false;
}

bool instr_reduces(const Instr *instr) { return instr_any(instr, is_reduction, NULL); }

bool instr_must_run(const Instr *instr) {
    bool makes_elements =
        instr->kind == IR_UPDATE || (instr->kind == IR_NEST && instr->results.count);
    return instr->traits & MAY_FAIL && (!makes_elements || instr->runs_whole);
}

bool instr_is_long(const Instr *instr) {
    return instr->kind == IR_PHILOX || (instr->kind == IR_OP && op_is_long(instr->op));
}

bool index_is_position(const Index *x) {
    for (int i = 0; i < x->value_count; i++)
        if (x->values[i]->def || !x->values[i]->low) return false;
    return true;
}

static bool is_position_or_choice(const Value *x, int depth) {
    if (value_def(x, IR_INDEX)) return index_is_position(x->def->indices.items[0]);
    if (!value_op(x, OP_SELECT)) return x->def ? x->def->kind == IR_CONST : x->low != NULL;
    Value *const *parts = x->def->operands.items;
    return depth && is_position_or_choice(parts[1], depth - 1) &&
           is_position_or_choice(parts[2], depth - 1);
}

bool value_chooses_position(const Value *x) {
    enum { DEEPEST = 3 };
    return x->type.dtype == DT_I64 && value_op(x, OP_SELECT) && is_position_or_choice(x, DEEPEST);
}

IndexList instr_subscripts(const Instr *instr) {
    if (instr->kind == IR_CHECK)
        instr = value_def(instr->operands.items[0], IR_NONNEG);
    else if (instr->kind != IR_READ)
        instr = NULL;
    return instr ? instr->indices : (IndexList){0};
}

const Index *branch_bound(const Instr *instr) {
    const Instr *test =
        instr && instr->kind == IR_IF ? value_def(instr->operands.items[0], IR_NONNEG) : NULL;
    return test ? test->indices.items[0] : NULL;
}

bool branch_tests_data(Compiler *c, const Instr *branch) {
    Map is_data = {0};
    VEC_EACH (instr, branch->parent->instrs) {
        ValueList used = instr_free_values(c, instr);
        bool follows = instr_holds(instr, IR_READ);
        VEC_EACH (value, used) follows |= map_get(&is_data, value) != NULL;
        VEC_EACH (result, instr->results)
            if (follows) map_put(c, &is_data, result, result);
    }
    return map_get(&is_data, branch->operands.items[0]);
}

bool instr_gathers(const void *nest, const Instr *instr) {
    if (instr->kind != IR_READ) return false;
    VEC_EACH (subscript, instr->indices)
        if (index_uses_results(subscript, nest)) return true;
    return false;
}

bool block_yields_scalars(const Block *block) {
    VEC_EACH (yield, block->yields)
        if (yield->type.rank) return false;
    return true;
}

const Instr *block_last_writer(const Block *block) {
    VEC_EACH (instr, block->instrs)
        if (instr->traits & HAS_WRITES) return instr == VEC_LAST(block->instrs) ? instr : NULL;
    return NULL;
}

Instr *block_only_nest(const Block *block) {
    Instr *found = NULL;
    VEC_EACH (instr, block->instrs) {
        if (instr_is_light(instr)) continue;
        if (found || instr->kind != IR_NEST) return NULL;
        found = instr;
    }
    return found;
}

Instr *nest_inner(const Instr *nest) {
    const Block *body = nest->blocks[0];
    Instr *inner = block_only_nest(body);
    if (!inner || VEC_LAST(body->instrs) != inner || inner->results.count != body->yields.count)
        return NULL;
    VEC_EACH (yield, body->yields)
        if (yield->def != inner) return NULL;
    VEC_EACH (instr, body->instrs)
        if (instr != inner && instr->traits & (HAS_WRITES | HAS_EFFECTS)) return NULL;
    return inner;
}

bool nest_all(const Instr *nest, bool (*is)(Combine how)) {
    VEC_EACH (how, nest->combines)
        if (!is(how)) return false;
    return true;
}

bool nest_scans(const Instr *nest) {
    VEC_EACH (how, nest->combines)
        if (combine_scans(how)) return true;
    return false;
}

bool index_inside(const Index *x, const Instr *instr) {
    for (int i = 0; i < x->value_count; i++)
        if (instr_contains(instr, x->values[i]->block)) return true;
    return false;
}

const Index *nest_longest_extent(Algebra *a, const Instr *inner, const Instr *outer) {
    const Index *extent = nest_extent(inner), *zero = index_const(a, 0);
    if (!index_inside(extent, outer)) return extent;
    const Index *growth = index_stride(a, extent, nest_axis(outer));
    if (!growth || !index_is_const(growth)) return NULL;
    extent =
        index_substitute(a, extent, nest_axis(outer),
                         growth->constant > 0 ? index_offset(a, nest_extent(outer), -1) : zero);
    if (index_inside(extent, outer)) return NULL;
    return index_nonnegative(a, extent) ? extent : index_max(a, extent, zero);
}

bool loop_runs_to_limit(const Instr *loop) {
    Scalar again;
    return loop->kind == IR_LOOP && loop->indices.count &&
           value_constant(loop->blocks[0]->yields.items[0], &again) && again.i;
}

bool loop_resizes(const Instr *loop, int position) {
    Type type = loop->blocks[0]->params.items[position + 1]->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (index_inside(type.sizes[axis], loop)) return true;
    return false;
}

bool index_uses_results(const Index *x, const Instr *instr) {
    for (int i = 0; i < x->value_count; i++)
        if (x->values[i]->def && instr_contains(instr, x->values[i]->block)) return true;
    return false;
}

typedef struct {
    const Instr *nest;
    const Index *zero;
} StepStart;

static const Index *zero_if_inside(void *data, Value *value) {
    const StepStart *start = data;
    bool is_inside = value != nest_axis(start->nest) && instr_contains(start->nest, value->block);
    return is_inside ? start->zero : NULL;
}

const Index *index_at_step_start(Algebra *a, const Index *x, const Instr *nest) {
    return index_rewrite(a, x, zero_if_inside, &(StepStart){nest, index_const(a, 0)});
}

const Index *access_position(Algebra *a, const Instr *access) {
    Type type = access->operands.items[0]->type;
    return index_flatten(a, access->indices.items, type.sizes, type.rank);
}

bool access_uses_axis(const Instr *access, const Instr *nest) {
    VEC_EACH (subscript, access->indices)
        if (index_mentions(subscript, nest_axis(nest))) return true;
    return false;
}

bool access_is_in_range(Algebra *a, const Instr *access, const Block *where) {
    VEC_EACH (subscript, access->indices) {
        const Index *size = access->operands.items[0]->type.sizes[subscript_at];
        const Index *room = index_offset(a, index_sub(a, size, subscript), -1);
        if (!index_nonnegative_given(a, subscript, where->facts) ||
            !index_nonnegative_given(a, room, where->facts))
            return false;
    }
    return true;
}

bool stride_collides(const Index *stride, DType t, int rows) {
    return stride && index_is_const(stride) &&
           stride->constant % (colliding_bytes(rows) / dtype_bytes(t)) == 0;
}

typedef struct {
    Algebra *algebra;
    const Instr *inner, *outer;
} Walk;

static bool strides_over(const void *data, const Instr *read) {
    const Walk *w = data;
    if (read->kind != IR_READ) return false;
    const Index *position = access_position(w->algebra, read);
    const Index *far = index_stride(w->algebra, position, nest_axis(w->inner));
    const Index *near = index_stride(w->algebra, position, nest_axis(w->outer));
    return far && near && !index_is(near, 0) &&
           fabs(index_estimate(near)) < fabs(index_estimate(far));
}

bool nest_strides_over(Algebra *a, const Instr *inner, const Instr *outer) {
    return instr_any(inner, strides_over, &(Walk){a, inner, outer});
}

static bool is_short_stride_of_map(const Term *term, const Instr *window) {
    const Atom *atom = term->atoms[0];
    if (term->degree != 1 || atom->kind != ATOM_VALUE || atom->value->def) return false;
    const Instr *map = atom->value->block->owner;
    return (term->coefficient == 1 || term->coefficient == 2) && map && map->kind == IR_NEST &&
           nest_all(map, combine_stacks) && instr_contains(map, window->parent) &&
           !index_mentions(nest_extent(window), atom->value);
}

static bool slides_with_map(const void *window, const Instr *read) {
    if (read->kind != IR_READ) return false;
    VEC_EACH (subscript, read->indices)
        for (int i = 0; index_mentions(subscript, nest_axis(window)) && i < subscript->term_count;
             i++)
            if (is_short_stride_of_map(&subscript->terms[i], window)) return true;
    return false;
}

bool nest_is_open_window(const Instr *nest) {
    return !index_is_known(nest_extent(nest)) && nest_all(nest, combine_reduces) &&
           instr_any(nest, slides_with_map, nest);
}

bool nest_scans_columns(Algebra *a, const Instr *nest) {
    enum { SHORT_COLUMN = 16 };
    const Instr *last = nest;
    while (nest_is(last, COMBINE_STACK) && nest_inner(last)) last = nest_inner(last);
    return last != nest && nest_scans(last) && nest_steps(last) > SHORT_COLUMN &&
           nest_strides_over(a, last, last->parent->owner);
}

bool value_is_column_scan(Algebra *a, const Value *tensor) {
    const Instr *maker = value_def(tensor, IR_NEST);
    return maker && nest_scans_columns(a, maker);
}

const Index *nests_extent(Algebra *a, const Instr *const *nests, int count) {
    const Index *extent = index_const(a, 1);
    for (int i = 0; i < count; i++) extent = index_mul(a, extent, nest_extent(nests[i]));
    return extent;
}

bool has_own_strides(Algebra *a, const Index *position, const Instr *const *nests, int count,
                     const Instr *root) {
    for (int i = 0; i < count; i++) {
        const Index *stride = index_stride(a, position, nest_axis(nests[i]));
        if (!stride || index_inside(stride, root)) return false;
    }
    return !index_uses_results(position, root);
}

const Index *joint_stride(Algebra *a, const Index *position, const Instr *const *nests, int count) {
    const Index *joint = NULL, *expected = NULL;
    for (int i = count - 1; i >= 0; i--) {
        if (index_is(nest_extent(nests[i]), 1)) continue;
        const Index *stride = index_stride(a, position, nest_axis(nests[i]));
        if (!stride || index_inside(stride, nests[0]) || (expected && stride != expected))
            return NULL;
        if (!joint) joint = stride;
        expected = index_mul(a, stride, nest_extent(nests[i]));
    }
    return joint ? joint : index_const(a, 0);
}

const Value *nest_copied_tensor(Algebra *a, const Instr *root) {
    if (!nest_is(root, COMBINE_STACK) || root->traits & MAY_FAIL) return NULL;
    Type type = root->results.items[0]->type;
    const Index *axes[MAX_RANK];
    const Instr *nest = root;
    for (int axis = 0; axis < type.rank; axis++) {
        if (axis) nest = nest_inner(nest);
        if (!nest || !nest_is(nest, COMBINE_STACK) || nest->join_axis) return NULL;
        axes[axis] = index_var(a, nest_axis(nest));
    }
    const Instr *read = value_def(nest->blocks[0]->yields.items[0], IR_READ);
    // A read from before the nest does not keep its tensor alive.
    if (!read || !instr_contains(root, read->parent)) return NULL;
    if (access_position(a, read) != index_flatten(a, axes, type.sizes, type.rank)) return NULL;
    const Value *source = read->operands.items[0];
    return instr_contains(root, source->block) ? NULL : source;
}

// The writes inside `instr` to updates that enclose it.
static void find_writes(Compiler *c, const Instr *instr, InstrList *writes) {
    if (instr->kind == IR_WRITE) VEC_PUSH(c, *writes, (Instr *)instr);
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs)
            if (inner->traits & HAS_WRITES) find_writes(c, inner, writes);
}

// Whether the subscript differs from step to step, whatever happens inside the nest.
static bool follows_axis(Algebra *a, const Index *subscript, const Instr *nest) {
    const Index *stride = index_stride(a, subscript, nest_axis(nest));
    if (!stride || !index_is_const(stride) || !stride->constant) return false;
    return !index_inside(index_substitute(a, subscript, nest_axis(nest), index_const(a, 0)), nest);
}

// Whether the writes are to one tensor, and agree on that axis. On a GPU they must be the nest's
// own, since the threads that share the nests inside it keep no order.
static bool share_subscript(const Instr *nest, InstrList writes, int axis) {
    const Instr *first = writes.items[0];
    VEC_EACH (write, writes)
        if (write->kind != IR_WRITE || (write->parent != nest->blocks[0] && instr_on_gpu(nest)) ||
            write->operands.items[0] != first->operands.items[0] ||
            write->indices.items[axis] != first->indices.items[axis])
            return false;
    return true;
}

bool nest_writes_apart(Algebra *a, const Instr *nest) {
    if (!(nest->traits & HAS_WRITES) || nest->writes_apart || index_is(nest_extent(nest), 1))
        return true;
    InstrList writes = {0};
    find_writes(a->c, nest, &writes);
    if (!writes.count || (writes.count == 1 && writes.items[0]->is_distinct)) return true;
    VEC_EACH (subscript, writes.items[0]->indices)
        if (follows_axis(a, subscript, nest) &&
            (writes.count == 1 || share_subscript(nest, writes, subscript_at)))
            return true;
    return false;
}

typedef struct {
    const Value *base;
    const Instr *write;
    Algebra *algebra;
    const Instr *update; // NULL if reading the written element is no safer than reading another.
} Overwrite;

// The least or the greatest that a subscript of the write comes to, or NULL.
static const Index *written_extreme(const Overwrite *o, const Index *x, bool greatest) {
    Algebra *a = o->algebra;
    for (const Instr *outer = o->write->parent->owner; outer != o->update;
         outer = outer->parent->owner) {
        if (outer->kind != IR_NEST) continue;
        const Index *stride = index_stride(a, x, nest_axis(outer));
        if (!stride || !index_is_const(stride)) return NULL;
        bool is_last = (stride->constant > 0) == greatest;
        x = index_substitute(a, x, nest_axis(outer),
                             is_last ? index_offset(a, nest_extent(outer), -1) : index_const(a, 0));
    }
    return index_inside(x, o->update) ? NULL : x;
}

// Whether the subscript lies beside all that is written, as an elimination's pivot row does.
static bool lies_beside(const Overwrite *o, const Index *read, const Index *written,
                        IndexList facts) {
    if (!index_inside(written, o->update) && indices_take_turns(o->algebra, read, written))
        return true;
    for (int above = 0; above < 2; above++) {
        const Index *edge = written_extreme(o, written, above);
        if (!edge) return false;
        const Index *gap =
            index_scale(o->algebra, index_sub(o->algebra, read, edge), above ? 1 : -1);
        if (index_nonnegative_given(o->algebra, index_offset(o->algebra, gap, -1), facts))
            return true;
    }
    return false;
}

static bool uses_overwritten(const void *data, const Instr *instr) {
    const Overwrite *o = data;
    bool uses_base = false;
    VEC_EACH (operand, instr->operands) uses_base |= operand == o->base;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (yield, instr->blocks[side]->yields) uses_base |= yield == o->base;
    if (!uses_base) return false;
    if (instr->kind != IR_READ || !o->write) return true;
    bool is_elsewhere = false;
    VEC_EACH (read, instr->indices) {
        const Index *written = o->write->indices.items[read_at];
        if (read == written) continue;
        if (lies_beside(o, read, written, instr->parent->facts)) return false;
        is_elsewhere = true;
    }
    return is_elsewhere;
}

// Whether the write comes last in its step, and no other step names the same element.
static bool writes_once(Algebra *a, const Instr *write, const Instr *update) {
    for (const Instr *instr = write; instr != update; instr = instr->parent->owner) {
        if (instr->kind == IR_LOOP || VEC_LAST(instr->parent->instrs) != instr) return false;
        if (instr->kind == IR_NEST && !nest_writes_apart(a, instr)) return false;
    }
    return true;
}

// Whether the update is light work that ends in its only write, so that all else is read before.
static bool writes_one_element(const Instr *write, const Instr *update) {
    for (const Instr *instr = write; instr != update; instr = instr->parent->owner) {
        if (instr->kind == IR_NEST && !index_is(nest_extent(instr), 1)) return false;
        VEC_EACH (other, instr->parent->instrs)
            if (other != instr && !instr_is_light(other)) return false;
    }
    return true;
}

bool update_has_hazard(Algebra *a, const Instr *update) {
    if (update->flag) return false;
    InstrList writes = {0};
    find_writes(a->c, update, &writes);
    bool is_simple = writes.count == 1 && writes_once(a, writes.items[0], update);
    if (is_simple && writes_one_element(writes.items[0], update)) return false;
    Overwrite overwrite = {update->operands.items[0], is_simple ? writes.items[0] : NULL, a,
                           update};
    VEC_EACH (instr, update->blocks[0]->instrs)
        if (instr_any(instr, uses_overwritten, &overwrite)) return true;
    return false;
}

bool nest_has_light_body(const Instr *nest) {
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (!instr_is_light(instr)) return false;
    return true;
}

bool loop_resizes_any(const Instr *loop) {
    for (int i = 0; i < loop->results.count; i++)
        if (loop_resizes(loop, i)) return true;
    return false;
}

bool sizes_inside(Type type, const Instr *instr) {
    for (int axis = 0; axis < type.rank; axis++)
        if (index_inside(type.sizes[axis], instr)) return true;
    return false;
}

double nest_steps(const Instr *nest) {
    enum { UNBOUNDED_LOOP_STEPS = 100 };
    return nest->indices.count ? fmax(index_estimate(nest_extent(nest)), 1) : UNBOUNDED_LOOP_STEPS;
}

double type_elements(Type type) {
    double count = 1;
    for (int axis = 0; axis < type.rank; axis++) count *= fmax(index_estimate(type.sizes[axis]), 1);
    return count;
}

double instr_cycles(const Instr *instr) {
    enum { PHILOX_CYCLES = 20, SORT_CYCLES = 100, CALL_CYCLES = 1000 };
    switch (instr->kind) {
    case IR_CONST:
    case IR_TABLE:
    case IR_INDEX: return 0;
    case IR_OP: return op_info[instr->op].cost;
    case IR_PHILOX: return PHILOX_CYCLES;
    case IR_NEST:
    case IR_LOOP:
        return nest_steps(instr) * (block_cycles(instr->blocks[0]) + instr->results.count);
    case IR_UPDATE: return block_cycles(instr->blocks[0]);
    case IR_IF: return 1 + fmax(block_cycles(instr->blocks[0]), block_cycles(instr->blocks[1]));
    case IR_ARGSORT:
    case IR_SORT: return SORT_CYCLES * type_elements(instr->operands.items[0]->type);
    default: return instr->traits & HAS_EFFECTS ? CALL_CYCLES : 1;
    }
}

double block_cycles(const Block *block) {
    double cycles = 0;
    VEC_EACH (instr, block->instrs) cycles += instr_cycles(instr);
    return cycles;
}

int instr_code_size(const Instr *instr) {
    int size = instr->kind == IR_OP ? op_info[instr->op].cost : 1;
    for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
        VEC_EACH (inner, instr->blocks[side]->instrs) size += instr_code_size(inner);
    return size;
}

static bool atom_is_known(const Atom *atom) {
    if (atom->kind == ATOM_VALUE) return atom->value->high && index_is_known(atom->value->high);
    bool left = index_is_known(atom->left), right = index_is_known(atom->right);
    if (atom->kind == ATOM_MOD) return right;
    return atom->kind == ATOM_MIN ? left || right : left && right;
}

bool index_is_known(const Index *x) {
    for (int t = 0; t < x->term_count; t++)
        for (int i = 0; i < x->terms[t].degree; i++)
            if (!atom_is_known(x->terms[t].atoms[i])) return false;
    return true;
}

static bool has_unknown_extent(const void *unused, const Instr *instr) {
    (void)unused;
    return instr->kind == IR_NEST && !index_is_known(nest_extent(instr));
}

bool instr_work_is_known(const Instr *instr) { return !instr_any(instr, has_unknown_extent, NULL); }

bool steps_divide_evenly(const Function *f, double steps) {
    return f->threads && 5 * steps >= 4 * ceil(steps / f->threads) * f->threads;
}

bool host_runs_block(const Block *block) {
    for (; block->owner; block = block->parent) {
        const Instr *nest = block->owner;
        if (nest->kind == IR_LOOP && nest->flag) return false;
        if (nest->kind != IR_NEST) continue;
        if (!nest_has_few_steps(nest)) return false;
    }
    return true;
}

double nest_steps_in_all(const Instr *nest) {
    double steps = 1;
    for (const Instr *outer = nest; outer; outer = outer->parent->owner)
        if (outer->kind == IR_NEST || outer->kind == IR_LOOP) steps *= nest_steps(outer);
    return steps;
}

static bool is_long(const void *unused, const Instr *instr) {
    (void)unused;
    return instr_is_long(instr);
}

bool instr_holds_long(const Instr *instr) { return instr_any(instr, is_long, NULL); }
