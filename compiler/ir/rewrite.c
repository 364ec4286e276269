#include "ir/rewrite.h"

#include "ir/build_gradient.h"
#include "ir/devices.h"
#include "ir/nest.h"
#include "ir/prune.h"

static Value **binding(const Rewriter *r, const Value *old) {
    return &r->values[value_slot(r->from, old)];
}

void rewrite_bind(Rewriter *r, const Value *old, Value *value) { *binding(r, old) = value; }

void rewrite_bind_all(Rewriter *r, ValueList old, ValueList values) {
    for (int i = 0; i < old.count; i++) rewrite_bind(r, old.items[i], values.items[i]);
}

void rewrite_bind_axis(Rewriter *r, const Instr *nest, const Index *at) {
    rewrite_bind(r, nest_axis(nest), ir_index(&r->b, at));
}

const Index *rewrite_axis(Rewriter *r, const Instr *nest) {
    return ir_as_index(r->b.algebra, rewrite_value(r, nest_axis(nest)));
}

bool rewrite_is_bound(const Rewriter *r, const Value *old) { return *binding(r, old) != NULL; }

Value *rewrite_value(Rewriter *r, const Value *old) {
    Value *value = *binding(r, old);
    if (!value) diag_internal(r->b.c, "a pass uses %%%d before it has copied it", old->id);
    return value;
}

ValueList rewrite_values(Rewriter *r, ValueList old) {
    ValueList values = ir_values(r->b.c, old.items, old.count);
    for (int i = 0; i < old.count; i++) values.items[i] = rewrite_value(r, old.items[i]);
    return values;
}

static const Index *bound_index(void *data, Value *old) {
    Rewriter *r = data;
    return ir_as_index(r->b.algebra, rewrite_value(r, old));
}

const Index *rewrite_index(Rewriter *r, const Index *old) {
    const Index *x = index_rewrite(r->b.algebra, old, bound_index, r);
    return r->settles ? index_given(r->b.algebra, x, r->b.block->facts) : x;
}

IndexList rewrite_indices(Rewriter *r, IndexList old) {
    IndexList indices = {0};
    VEC_EACH (index, old) VEC_PUSH(r->b.c, indices, rewrite_index(r, index));
    return indices;
}

Type rewrite_type(Rewriter *r, Type old) {
    const Index *sizes[MAX_RANK];
    for (int axis = 0; axis < old.rank; axis++) sizes[axis] = rewrite_index(r, old.sizes[axis]);
    return ir_type(r->b.c, old.dtype, old.rank, sizes);
}

Value *rewrite_bounds(Rewriter *r, IndexList old) {
    Value *all = ir_bool(&r->b, true);
    VEC_EACH (bound, old)
        all = ir_binary(&r->b, OP_AND, all, ir_nonnegative(&r->b, rewrite_index(r, bound)));
    return all;
}

static bool has_own_placement(const Instr *instr) {
    switch (instr->kind) {
    case IR_TABLE:
    case IR_BLANK:
    case IR_NEST:
    case IR_UPDATE:
    case IR_ARGSORT:
    case IR_SORT:
    case IR_TRANSFER:
    case IR_LOAD:
    case IR_TALLY:
    case IR_CALL: return true;
    default: return false;
    }
}

// Scalars, branches and loops run wherever the code around them does.
void rewrite_locate(Rewriter *r, const Instr *instr) {
    r->b.at = instr->at;
    while (!has_own_placement(instr) && instr->parent->owner) instr = instr->parent->owner;
    r->b.placement = has_own_placement(instr) ? instr->placement : NULL;
}

void rewrite_constants(Rewriter *r, const Instr *user) {
    ValueList used = instr_free_values(r->b.c, user);
    VEC_EACH (value, used)
        if (value_def(value, IR_CONST)) rewrite_copy(r, value->def);
}

Instr *rewrite_open_steps(Rewriter *r, const Instr *loop) {
    Algebra *a = r->b.algebra;
    const Index *steps = index_max(a, rewrite_index(r, nest_extent(loop)), index_const(a, 0));
    Instr *nest = ir_begin_nest(&r->b, steps, nest_axis(loop)->name);
    rewrite_bind_axis(r, loop, index_var(a, nest_axis(nest)));
    return nest;
}

Instr *rewrite_open_nest(Rewriter *r, const Instr *old) {
    rewrite_locate(r, old);
    Instr *nest = ir_begin_nest(&r->b, rewrite_index(r, nest_extent(old)), nest_axis(old)->name);
    nest->flag = old->flag;
    nest->stays = old->stays;
    nest->runs_whole = old->runs_whole;
    nest->writes_apart = old->writes_apart;
    nest->squares = old->squares;
    nest->whole = old->whole;
    if (old->whole.diagonal) nest->whole.diagonal = rewrite_index(r, old->whole.diagonal);
    nest->join_axis = old->join_axis;
    rewrite_bind_axis(r, old, index_var(r->b.algebra, nest_axis(nest)));
    return nest;
}

void rewrite_yield(Rewriter *r, Instr *nest, const Instr *old, int position, Value *value) {
    Combine how = old->combines.items[position];
    if (how != COMBINE_CONCAT) {
        ir_yield(&r->b, nest, value, how);
        return;
    }
    const Index *total = old->results.items[position]->type.sizes[old->join_axis];
    ir_yield_piece(&r->b, nest, value, rewrite_index(r, old->indices.items[1]),
                   rewrite_index(r, total));
}

// A row of a larger tensor stays where it is: made once elsewhere, it would have to be copied.
static bool is_row(const Instr *nest) {
    if (!nest->parent->owner || nest->parent->owner->kind != IR_NEST) return false;
    VEC_EACH (yield, nest->parent->yields)
        if (yield->def == nest && yield->type.rank) return true;
    return false;
}

ValueList rewrite_close_nest(Rewriter *r, Instr *nest, const Instr *old) {
    return nest->stays || is_row(old) ? ir_end_nest_here(&r->b, nest) : ir_end_nest(&r->b, nest);
}

static ValueList copy_yielding(Rewriter *r, const Block *block) {
    rewrite_block(r, block);
    return rewrite_values(r, block->yields);
}

static void copy_nest(Rewriter *r, const Instr *old) {
    // On a GPU, a nest that only writes is what makes a kernel of that.
    if ((old->results.count || !instr_on_gpu(old)) && nest_all(old, combine_folds) &&
        index_is(rewrite_index(r, nest_extent(old)), 1)) {
        rewrite_bind_axis(r, old, index_const(r->b.algebra, 0));
        rewrite_bind_all(r, old->results, copy_yielding(r, old->blocks[0]));
        return;
    }
    Instr *nest = rewrite_open_nest(r, old);
    const Block *body = old->blocks[0];
    rewrite_block(r, body);
    for (int i = 0; i < body->yields.count; i++)
        rewrite_yield(r, nest, old, i, rewrite_value(r, body->yields.items[i]));
    rewrite_bind_all(r, old->results, rewrite_close_nest(r, nest, old));
}

static void copy_if(Rewriter *r, const Instr *old, Slots slots, BlockCopier copy) {
    Value *condition = rewrite_value(r, old->operands.items[0]);
    Scalar known;
    if (value_constant(condition, &known)) {
        copy(r, old->blocks[!known.i]);
        rewrite_bind_all(r, old->results, rewrite_values(r, old->blocks[!known.i]->yields));
        return;
    }
    Instr *branch = ir_begin_if(&r->b, condition);
    ValueList before = slots_after(r->b.c, (ValueList){0}, slots), sides[2];
    for (int side = 0; side < 2; side++) {
        r->b.block = branch->blocks[side];
        slots_set(slots, before);
        copy(r, old->blocks[side]);
        sides[side] = slots_after(r->b.c, rewrite_values(r, old->blocks[side]->yields), slots);
    }
    ValueList results = ir_end_if(&r->b, branch, sides[0], sides[1]);
    rewrite_bind_all(r, old->results, results);
    slots_set(slots, results);
}

static void copy_loop(Rewriter *r, const Instr *old, Slots slots, BlockCopier copy) {
    const Block *body = old->blocks[0];
    const Index *limit = old->indices.count ? rewrite_index(r, old->indices.items[0]) : NULL;
    ValueList firsts = rewrite_values(r, old->operands), results = {0}, next = {0};
    if (limit && index_is_const(limit) && limit->constant <= 0) {
        rewrite_bind_all(r, old->results, firsts);
        return;
    }
    Instr *loop = ir_begin_loop(&r->b, limit);
    loop->flag = old->flag;
    loop->is_sweep = old->is_sweep;
    rewrite_bind(r, nest_axis(old), nest_axis(loop));
    for (int i = 0; i < firsts.count; i++) {
        Value *param = body->params.items[i + 1], *value = firsts.items[i];
        rewrite_bind(r, old->results.items[i], value);
        if (body->yields.items[i + 1] != param) {
            bool is_slice = r->sliced && map_get(r->sliced, param);
            value =
                ir_carry(&r->b, loop, value, is_slice ? value->type : rewrite_type(r, param->type));
            VEC_PUSH(r->b.c, results, old->results.items[i]);
            VEC_PUSH(r->b.c, next, body->yields.items[i + 1]);
        }
        rewrite_bind(r, param, value);
    }
    slots_carry(&r->b, loop, slots);
    copy(r, body);
    Value *again = rewrite_value(r, body->yields.items[0]);
    rewrite_bind_all(r, results,
                     slots_end_loop(&r->b, loop, again, rewrite_values(r, next), slots));
}

void rewrite_with_slots(Rewriter *r, const Instr *old, Slots slots, BlockCopier copy) {
    (old->kind == IR_IF ? copy_if : copy_loop)(r, old, slots, copy);
}

static void copy_rule(Rewriter *r, const Instr *old, ValueList operands) {
    Instr *rule = ir_begin_rule(&r->b, operands, old->results.count);
    for (int side = 0; side < 2; side++) {
        rewrite_bind_all(r, old->blocks[side]->params, rule->blocks[side]->params);
        r->b.block = rule->blocks[side];
        rule->blocks[side]->yields = copy_yielding(r, old->blocks[side]);
    }
    rewrite_bind_all(r, old->results, ir_end_rule(&r->b, rule));
}

static void copy_derive(Rewriter *r, const Instr *old) {
    Derivative d = derivative_of(old);
    d.inputs = rewrite_values(r, d.inputs);
    d.outputs = rewrite_values(r, d.outputs);
    d.seeds = rewrite_values(r, d.seeds);
    rewrite_bind_all(r, old->results, ir_derive(&r->b, d));
}

static Value *copy_update(Rewriter *r, const Instr *old, Value *base) {
    Instr *update = ir_begin_update(&r->b, base);
    update->flag = old->flag;
    rewrite_bind_all(r, old->blocks[0]->params, update->blocks[0]->params);
    rewrite_block(r, old->blocks[0]);
    return ir_end_update(&r->b, update);
}

static Value *copy_load(Rewriter *r, const Instr *old, Value *path) {
    Type type = VEC_LAST(old->results)->type;
    Value *tensor = ir_load(&r->b, path, old->text, type.dtype, type.rank);
    rewrite_bind_all(r, old->results, tensor->def->results);
    return tensor;
}

static void copy_call(Rewriter *r, const Instr *old, ValueList operands) {
    Type *types = NEW_ARRAY(r->b.c, Type, old->results.count);
    for (int i = 0; i < old->results.count; i++)
        types[i] = rewrite_type(r, old->results.items[i]->type);
    rewrite_bind_all(r, old->results,
                     ir_call(&r->b, old->text, operands, types, old->results.count));
}

static Value *keep_rounding(const Rewriter *r, const Instr *old, Value *value) {
    bool may_fuse = value_op(value, OP_MUL) || value_def(value, IR_NARROW);
    if (may_fuse && (old->flag || r->duplicating)) value->def->flag = true;
    return value;
}

static Value *copy_read(Rewriter *r, Value *tensor, const Index **subscripts) {
    const Block *block = r->b.block;
    for (int axis = 0; block->owner && block->owner->kind == IR_IF && axis < tensor->type.rank;
         axis++)
        subscripts[axis] = index_given(r->b.algebra, subscripts[axis], block->facts);
    return ir_read(&r->b, tensor, subscripts);
}

static Value *copy_mark(Builder *b, const Instr *old, Value *x) {
    const Value *result = old->results.items[0];
    if (result->high) return ir_within(b, x, result->low->constant, result->high->constant);
    if (result->low) return ir_index(b, ir_opaque(b, ir_as_index(b->algebra, x)));
    return ir_mark(b, x, old->flag);
}

// Returns the last result, if there is one.
static Value *copy_plain(Rewriter *r, const Instr *old) {
    Builder *b = &r->b;
    ValueList in = rewrite_values(r, old->operands);
    const Index *at[MAX_RANK] = {0};
    for (int i = 0; i < old->indices.count; i++) at[i] = rewrite_index(r, old->indices.items[i]);
    DType t = old->results.count ? VEC_LAST(old->results)->type.dtype : DT_BOOL;
    switch (old->kind) {
    case IR_CONST: return t == DT_STR ? ir_string(b, old->text) : ir_const(b, t, old->constant);
    case IR_TABLE: return ir_table(b, rewrite_type(r, old->results.items[0]->type), old->data);
    case IR_BLANK: return ir_blank(b, rewrite_type(r, old->results.items[0]->type));
    case IR_INDEX: return ir_index(b, at[0]);
    case IR_NONNEG: return ir_nonnegative(b, at[0]);
    case IR_FIXED: return ir_is_fixed(b, at[0]);
    case IR_OP: return keep_rounding(r, old, ir_op(b, old->op, in.items));
    case IR_CAST: return ir_cast(b, in.items[0], t);
    case IR_NARROW: return keep_rounding(r, old, ir_narrow(b, in.items[0], t));
    case IR_READ: return copy_read(r, in.items[0], at);
    case IR_UPDATE: return copy_update(r, old, in.items[0]);
    case IR_WRITE:
        ir_write(b, in.items[0]->block->owner, at, in.items[1], old->flag)->is_distinct =
            old->is_distinct;
        break;
    case IR_PREFETCH: ir_prefetch(b, in.items[0], at); break;
    case IR_ARGSORT:
        return old->indices.count ? ir_argsort_first(b, in.items[0], old->flag, at[0])
                                  : ir_argsort(b, in.items[0], old->flag);
    case IR_SORTED: return ir_sorted(b, in.items[0], in.items[1], old->flag);
    case IR_SORT: return ir_sort(b, in.items[0], old->flag, at[0], at[1]);
    case IR_TRANSFER:
        if (old->flag) return ir_pin(b, in.items[0]);
        return ir_transfer(b, in.items[0], in.count > 1 ? in.items[1] : NULL);
    case IR_GPU_INDEX: return ir_gpu_index(b, in.count ? in.items[0] : NULL);
    case IR_CHECK: ir_check(b, in.items[0], old->text, values_after_first(in)); break;
    case IR_PRINT: ir_print(b, old->text, in); break;
    case IR_FORMAT: return ir_format(b, old->text, in);
    case IR_SAME_TEXT: return ir_same_text(b, in.items[0], in.items[1]);
    case IR_LOAD: return copy_load(r, old, in.items[0]);
    case IR_SAVE: ir_save(b, in.items[0], values_after_first(in)); break;
    case IR_EXISTS: return ir_exists(b, in.items[0]);
    case IR_PHILOX: return ir_philox(b, in.items[0], in.items[1], at[0]);
    case IR_CALL: copy_call(r, old, in); break;
    case IR_MARK: return copy_mark(b, old, in.items[0]);
    case IR_DERIVE: copy_derive(r, old); break;
    case IR_RULE: copy_rule(r, old, in); break;
    case IR_TALLY: return ir_tally(b, rewrite_type(r, old->results.items[0]->type));
    case IR_ADD_TO: ir_add_to(b, in.items[0], old->indices.count ? at : NULL, in.items[1]); break;
    case IR_TOTAL: return ir_total(b, in.items[0]);
    case IR_NEST:
    case IR_IF:
    case IR_LOOP: break;
    }
    return NULL;
}

void rewrite_copy(Rewriter *r, const Instr *instr) {
    const Placement *outer = r->b.placement;
    rewrite_locate(r, instr);
    if (instr->kind == IR_NEST) {
        copy_nest(r, instr);
    } else if (instr->kind == IR_IF || instr->kind == IR_LOOP) {
        rewrite_with_slots(r, instr, (Slots){0}, rewrite_block);
    } else {
        Value *result = copy_plain(r, instr);
        if (result) rewrite_bind(r, VEC_LAST(instr->results), result);
    }
    r->b.placement = outer;
}

void rewrite_instr(Rewriter *r, const Instr *instr) {
    const Placement *outer = r->b.placement;
    rewrite_locate(r, instr);
    if (r->visit && r->visit(r, instr))
        r->changed = true;
    else
        rewrite_copy(r, instr);
    r->b.placement = outer;
}

void rewrite_block(Rewriter *r, const Block *block) {
    VEC_EACH (instr, block->instrs) rewrite_instr(r, instr);
}

void rewrite_access(Rewriter *r, const Instr *access, Value *tensor, const Index *const *at) {
    if (access->kind == IR_READ) {
        rewrite_bind(r, access->results.items[0], ir_read(&r->b, tensor, at));
        return;
    }
    Value *value = rewrite_value(r, access->operands.items[1]);
    ir_write(&r->b, tensor->block->owner, at, value, access->flag)->is_distinct =
        access->is_distinct;
}

void rewrite_else_copy(Rewriter *r, Instr *branch, const Instr *old) {
    ValueList special = rewrite_values(r, old->results);
    r->b.block = branch->blocks[1];
    rewrite_copy(r, old);
    ValueList plain = rewrite_values(r, old->results);
    rewrite_bind_all(r, old->results, ir_end_if(&r->b, branch, special, plain));
}

void rewrite_block_with(Rewriter *r, const Block *block, RewriteVisit visit, void *pass) {
    Rewriter outer = *r;
    r->visit = visit;
    r->pass = pass;
    rewrite_block(r, block);
    r->visit = outer.visit;
    r->pass = outer.pass;
}

ValueList rewrite_steps(Rewriter *r, const Instr *nest, const Index *first, int64_t count) {
    Builder *b = &r->b;
    ValueList *steps = NEW_ARRAY(b->c, ValueList, nest->results.count), results = {0};
    for (int64_t step = 0; step < count; step++) {
        rewrite_bind_axis(r, nest, index_offset(b->algebra, first, step));
        rewrite_block(r, nest->blocks[0]);
        VEC_EACH (yield, nest->blocks[0]->yields)
            VEC_PUSH(b->c, steps[yield_at], rewrite_value(r, yield));
    }
    rewrite_locate(r, nest);
    VEC_EACH (how, nest->combines)
        VEC_PUSH(b->c, results,
                 how == COMBINE_STACK ? ir_stack(b, steps[how_at])
                                      : ir_fold(b, how, steps[how_at]));
    return results;
}

void rewrite_write_out(Rewriter *r, const Instr *nest) {
    const Index *first = index_const(r->b.algebra, 0);
    rewrite_bind_all(r, nest->results, rewrite_steps(r, nest, first, nest_extent(nest)->constant));
}

ValueList rewrite_loop_step(Rewriter *r, const Instr *loop, const Index *step, ValueList carried) {
    const Block *body = loop->blocks[0];
    rewrite_bind_axis(r, loop, step);
    rewrite_bind_all(r, values_after_first(body->params), carried);
    rewrite_block(r, body);
    return rewrite_values(r, values_after_first(body->yields));
}

void rewrite_loop_steps(Rewriter *r, const Instr *loop, int64_t count) {
    ValueList carried = rewrite_values(r, loop->operands);
    for (int64_t step = 0; step < count; step++)
        carried = rewrite_loop_step(r, loop, index_const(r->b.algebra, step), carried);
    rewrite_bind_all(r, loop->results, carried);
}

ValueList rewrite_loop_from(Rewriter *r, const Instr *loop, const Index *first, const Index *limit,
                            ValueList carried) {
    Builder *b = &r->b;
    Instr *copy = ir_begin_loop(b, limit);
    ValueList params = {0};
    VEC_EACH (value, carried) VEC_PUSH(b->c, params, ir_carry(b, copy, value, value->type));
    const Index *step = index_add(b->algebra, first, index_var(b->algebra, nest_axis(copy)));
    ValueList next = rewrite_loop_step(r, loop, step, params);
    return ir_end_loop(b, copy, rewrite_value(r, loop->blocks[0]->yields.items[0]), next);
}

void rewrite_whole_loop(Rewriter *r, const Instr *loop) {
    rewrite_loop_steps(r, loop, nest_extent(loop)->constant);
}

void rewrite_forget(Rewriter *r, const Instr *root) {
    for (int side = 0; side < COUNT_OF(root->blocks) && root->blocks[side]; side++) {
        VEC_EACH (param, root->blocks[side]->params) rewrite_bind(r, param, NULL);
        VEC_EACH (instr, root->blocks[side]->instrs) {
            VEC_EACH (result, instr->results) rewrite_bind(r, result, NULL);
            rewrite_forget(r, instr);
        }
    }
}

Value *rewrite_slice(Rewriter *r, const Instr *root, const Value *old) {
    if (!*binding(r, old) && old->def && instr_contains(root, old->block)) {
        ValueList needed = instr_free_values(r->b.c, old->def);
        VEC_EACH (value, needed) rewrite_slice(r, root, value);
        rewrite_copy(r, old->def);
    }
    return rewrite_value(r, old);
}

Value *rewrite_slice_out_of(Rewriter *r, const Instr *root, const Value *old, const Index *steps) {
    Builder *b = &r->b;
    const Index *last = index_offset(b->algebra, steps, -1);
    if (!(root->traits & MAY_MISBEHAVE) || ir_proves(b, last)) return rewrite_slice(r, root, old);
    Instr *branch = ir_begin_if(b, ir_nonnegative(b, last));
    ValueList value = VALUES(b->c, rewrite_slice(r, root, old));
    return ir_end_if(b, branch, value, VALUES(b->c, ir_int(b, old->type.dtype, 0))).items[0];
}

Rewriter rewrite_begin(const Function *f, RewriteVisit visit, void *pass) {
    Rewriter r = {.from = f, .values = VALUE_TABLE(f, Value *), .visit = visit, .pass = pass};
    r.b = ir_new_function(f->algebra, f->name);
    VEC_EACH (old, f->body->params) {
        Value *param = ir_param(&r.b, ir_scalar_type(old->type.dtype), old->name);
        if (old->low && index_is_const(old->low)) param->low = old->low;
        param->high = old->high;
        param->placement = old->placement;
        rewrite_bind(&r, old, param);
    }
    r.b.function->nan_checks = f->nan_checks;
    r.b.function->threads = f->threads;
    r.b.function->machine = f->machine;
    r.b.function->has_byte_dots = f->has_byte_dots;
    r.b.function->has_half_dots = f->has_half_dots;
    r.b.function->derivative_order = f->derivative_order;
    r.b.function->is_batch = f->is_batch;
    r.b.function->dropped_axes = f->dropped_axes;
    r.b.function->has_large_items = f->has_large_items;
    r.b.function->writable = rewrite_values(&r, f->writable);
    r.b.function->last_values = f->last_values;
    return r;
}

// Only now, because the pass may have bound sizes to something else.
void rewrite_body(Rewriter *r) {
    const Block *old = r->from->body;
    for (int i = 0; i < old->params.count; i++)
        r->b.block->params.items[i]->type = rewrite_type(r, old->params.items[i]->type);
    rewrite_block(r, old);
}

Function *rewrite_finish(Rewriter *r, ValueList results) {
    ir_return(&r->b, results);
    ir_prune(r->b.function);
    return r->b.function;
}

Function *rewrite_end(Rewriter *r) {
    rewrite_body(r);
    return rewrite_finish(r, rewrite_values(r, r->from->body->yields));
}

typedef struct {
    Rewriter rewriter; // First, so that a visit can find the rest.
    bool (*applies)(const void *pass, const Instr *instr);
    void (*replace)(Rewriter *r, const Instr *instr);
    bool is_for_cpu, is_for_loops;
} Rule;

static bool rule_applies(const Rule *rule, const void *pass, const Instr *instr) {
    if (rule->is_for_cpu && instr_on_gpu(instr)) return false;
    if (rule->is_for_loops && instr->kind != IR_LOOP) return false;
    if (!rule->applies(pass, instr)) return false;
    if (instr->kind != IR_LOOP || !(rule->is_for_cpu || rule->is_for_loops)) return true;
    const Placement *where;
    return instr_has_one_device(instr, &where) && (rule->is_for_loops || !where);
}

static bool apply_rule(Rewriter *r, const Instr *instr) {
    const Rule *rule = (const Rule *)r;
    if (!rule_applies(rule, r->pass, instr)) return false;
    if (rule->is_for_loops) instr_has_one_device(instr, &r->b.placement);
    rule->replace(r, instr);
    return true;
}

static bool applies_within(const Rule *rule, const void *pass, const Block *block) {
    VEC_EACH (instr, block->instrs) {
        if (rule_applies(rule, pass, instr)) return true;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            if (applies_within(rule, pass, instr->blocks[side])) return true;
    }
    return false;
}

static Function *rewrite_by(const Function *f, Rule rule, void *pass) {
    if (!applies_within(&rule, pass, f->body)) return (Function *)f;
    rule.rewriter = rewrite_begin(f, apply_rule, pass);
    return rewrite_end(&rule.rewriter);
}

Function *rewrite_where(const Function *f, bool (*applies)(const void *pass, const Instr *instr),
                        void (*replace)(Rewriter *r, const Instr *instr), void *pass) {
    return rewrite_by(f, (Rule){.applies = applies, .replace = replace}, pass);
}

Function *rewrite_cpu_where(const Function *f,
                            bool (*applies)(const void *pass, const Instr *instr),
                            void (*replace)(Rewriter *r, const Instr *instr), void *pass) {
    return rewrite_by(f, (Rule){.applies = applies, .replace = replace, .is_for_cpu = true}, pass);
}

Function *rewrite_loops_where(const Function *f,
                              bool (*applies)(const void *pass, const Instr *loop),
                              void (*replace)(Rewriter *r, const Instr *loop), void *pass) {
    return rewrite_by(f, (Rule){.applies = applies, .replace = replace, .is_for_loops = true},
                      pass);
}

Grid rewrite_open_groups(Rewriter *r, const Instr *old, int64_t size) {
    Algebra *a = r->b.algebra;
    const Index *inner = index_const(a, size);
    const Index *sizes[] = {index_div(a, rewrite_index(r, nest_extent(old)), inner), inner};
    Grid grid = ir_begin_grid(&r->b, 2, sizes);
    rewrite_bind_axis(r, old, index_flatten(a, grid.axes, sizes, 2));
    return grid;
}
