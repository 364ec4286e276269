// Runs each instruction as it is written. Every value owns one array, which it refills each time it
// is defined, and values pass between blocks by copying: slow, but nothing can alias.
#include "tests/evaluator/evaluate.h"

#include "base/map.h"
#include "base/text.h"
#include "ir/print.h"
#include "runtime/philox.h"
#include "tests/evaluator/effects.h"
#include "tests/evaluator/jitter.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Array array;
    int64_t capacity;
    Scalar running;    // The extreme of an argmin or argmax under way, or the total of a scan.
    int64_t filled;    // How many elements a nest has collected.
    Summands summands; // Of a float sum or product under way.
    Summands *added;   // Of each element of a tally or an update, when it jitters.
    double lost;       // What rounding has taken from an f64 sum under way.
    double *each_lost; // The same for each element of a tally.
} Slot;

typedef struct {
    Compiler *c;
    Slot *slots; // By value id.
    int64_t steps_left;
    Jitter jitter;
    Map kept_wide; // The half floats that jitter has left unrounded, by their bits.
    Text printed;
    Evaluation outcome;
} Evaluator;

int64_t array_count(const Array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++) count *= array->sizes[axis];
    return count;
}

static _Noreturn void broken(const Evaluator *e, const Value *value, const char *fault) {
    const Instr *def = value->def;
    diag_internal(e->c, "evaluating %%%d (%s): %s", value->id,
                  def && def->at.source ? span_place(e->c, def->at) : "a parameter", fault);
}

static Slot *slot_of(const Evaluator *e, const Value *value) { return &e->slots[value->id]; }

static Array *array_of(const Evaluator *e, const Value *value) {
    Array *array = &slot_of(e, value)->array;
    if (!array->elements) broken(e, value, "it is used before it is defined");
    return array;
}

static Scalar scalar_of(const Evaluator *e, const Value *value) {
    return array_of(e, value)->elements[0];
}

static int64_t index_value(const Evaluator *e, const Index *x);

static int64_t atom_value(const Evaluator *e, const Atom *atom) {
    static const Op ops[] = {
        [ATOM_DIV] = OP_FLOORDIV, [ATOM_MOD] = OP_MOD, [ATOM_MIN] = OP_MIN, [ATOM_MAX] = OP_MAX};
    if (atom->kind == ATOM_VALUE) return scalar_of(e, atom->value).i;
    Scalar sides[] = {{.i = index_value(e, atom->left)}, {.i = index_value(e, atom->right)}};
    return op_evaluate(ops[atom->kind], DT_I64, sides).i;
}

static int64_t index_value(const Evaluator *e, const Index *x) {
    uint64_t sum = (uint64_t)x->constant;
    for (const Term *term = x->terms; term != x->terms + x->term_count; term++) {
        uint64_t product = (uint64_t)term->coefficient;
        for (int i = 0; i < term->degree; i++) product *= (uint64_t)atom_value(e, term->atoms[i]);
        sum += product;
    }
    return (int64_t)sum;
}

// Makes room for the elements of `value`, once its sizes are set.
static Array *reserve(Evaluator *e, const Value *value) {
    Slot *slot = slot_of(e, value);
    slot->array.dtype = value->type.dtype;
    slot->array.rank = value->type.rank;
    int64_t count = array_count(&slot->array);
    if (count > slot->capacity || !slot->array.elements) {
        slot->capacity = count > 2 * slot->capacity ? count : 2 * slot->capacity + 1;
        slot->array.elements = NEW_ARRAY(e->c, Scalar, slot->capacity);
    }
    return &slot->array;
}

// Gives `value` the sizes that its type says, and unspecified elements.
static Array *create(Evaluator *e, const Value *value) {
    for (int axis = 0; axis < value->type.rank; axis++) {
        int64_t size = index_value(e, value->type.sizes[axis]);
        if (size < 0) broken(e, value, "it has a negative size");
        slot_of(e, value)->array.sizes[axis] = size;
    }
    return reserve(e, value);
}

static void set_scalar(Evaluator *e, const Value *value, Scalar x) {
    reserve(e, value)->elements[0] = x;
}

static void assign(Evaluator *e, const Value *value, const Array *from) {
    if (from->dtype != value->type.dtype || from->rank != value->type.rank)
        broken(e, value, "it is given a value of another type");
    memcpy(slot_of(e, value)->array.sizes, from->sizes, sizeof(int64_t) * (size_t)from->rank);
    Array *to = reserve(e, value);
    for (int64_t i = 0, count = array_count(to); i < count; i++)
        to->elements[i] = from->elements[i];
}

static void check_sizes(const Evaluator *e, Value *const *values, int count) {
    for (int i = 0; i < count; i++)
        for (int axis = 0; axis < values[i]->type.rank; axis++)
            if (array_of(e, values[i])->sizes[axis] != index_value(e, values[i]->type.sizes[axis]))
                broken(e, values[i], "its sizes are not those of its type");
}

static void assign_all(Evaluator *e, Value *const *to, Value *const *from, int count) {
    for (int i = 0; i < count; i++) assign(e, to[i], array_of(e, from[i]));
    check_sizes(e, to, count);
}

// The element of operands[0] that a read or a write names.
static Scalar *element_at(const Evaluator *e, const Instr *instr) {
    const Value *tensor = instr->operands.items[0];
    const Array *array = array_of(e, tensor);
    int64_t position = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t at = index_value(e, instr->indices.items[axis]), size = array->sizes[axis];
        if (at < 0 || at >= size)
            broken(e, tensor,
                   string_format(e->c, "an unchecked %s at %" PRId64 " of %" PRId64 " on axis %d",
                                 instr_kind_name(instr->kind), at, size, axis));
        position = position * size + at;
    }
    return &array->elements[position];
}

static Scalar apply(Op op, DType t, Scalar x, Scalar y) {
    return op_evaluate(op, t, (Scalar[]){x, y});
}

static DType accumulator_type(DType t) { return dtype_is_float(t) ? DT_F64 : t; }

static Scalar rounded(Scalar x, DType t) { return td_element_convert(x, accumulator_type(t), t); }

// The order of sorting, in which NaN is the largest value.
static bool sorts_before(DType t, Scalar x, Scalar y) {
    if (dtype_is_float(t) && isnan(y.f)) return !isnan(x.f);
    return apply(OP_LT, t, x, y).i;
}

static bool is_more_extreme(Combine how, DType t, Scalar x, Scalar extreme) {
    if (dtype_is_float(t) && (isnan(x.f) || isnan(extreme.f))) return !isnan(extreme.f);
    return how == COMBINE_ARGMIN ? sorts_before(t, x, extreme) : sorts_before(t, extreme, x);
}

static void collect(Evaluator *e, const Instr *nest, Combine how, const Value *result,
                    const Array *piece) {
    Slot *slot = slot_of(e, result);
    int64_t count = array_count(piece);
    bool fits = slot->filled + count <= array_count(&slot->array);
    for (int axis = 1; axis < slot->array.rank; axis++)
        fits &= slot->array.sizes[axis] == piece->sizes[axis - (how == COMBINE_STACK)];
    if (how == COMBINE_CONCAT &&
        scalar_of(e, nest_axis(nest)).i + 1 < index_value(e, nest_extent(nest)))
        fits &= piece->sizes[0] == index_value(e, nest->indices.items[1]);
    if (!fits) broken(e, result, "a step yields a piece of the wrong sizes");
    for (int64_t i = 0; i < count; i++) slot->array.elements[slot->filled++] = piece->elements[i];
}

// Gives the last element of a float sum or product, running or not, its share of jitter.
static void jitter_total(Evaluator *e, Combine how, Slot *slot, int64_t position) {
    double *total = &slot->array.elements[position].f;
    if (how == COMBINE_SUM || how == COMBINE_CUMSUM)
        *total = jitter_sum(&e->jitter, slot->array.dtype, &slot->summands, *total);
    else if (how == COMBINE_PROD || how == COMBINE_CUMPROD)
        *total = jitter_product(&e->jitter, slot->array.dtype, &slot->summands, *total);
}

// Many equal terms all round the same way, so a plain running sum is less accurate than the blocked
// one that it is to judge.
static void add_term(Scalar *total, double *lost, DType t, Scalar term) {
    Scalar before = *total;
    *total = apply(OP_ADD, t, before, term);
    if (!lost || !isfinite(total->f)) return;
    *lost += fabs(before.f) >= fabs(term.f) ? (before.f - total->f) + term.f
                                            : (term.f - total->f) + before.f;
}

static void combine(Evaluator *e, const Instr *nest, int position, int64_t step) {
    Combine how = nest->combines.items[position];
    const Array *piece = array_of(e, nest->blocks[0]->yields.items[position]);
    Slot *slot = slot_of(e, nest->results.items[position]);
    Scalar *so_far = slot->array.elements, x = piece->elements[0];
    DType t = accumulator_type(piece->dtype);
    bool jitters = e->jitter.seed && !combine_collects(how) && dtype_is_float(t);
    const Value *term = nest->blocks[0]->yields.items[position];
    if (jitters) summands_add(&slot->summands, x.f);
    // The terms of a sum of sums may be added in any order too.
    if (jitters && how == COMBINE_SUM && value_def(term, IR_NEST) &&
        term->def->combines.items[result_position(term)] == COMBINE_SUM)
        summands_join(&slot->summands, &slot_of(e, term)->summands);
    switch (how) {
    case COMBINE_STACK:
    case COMBINE_CONCAT: collect(e, nest, how, nest->results.items[position], piece); break;
    case COMBINE_SUM:
        add_term(so_far, slot->array.dtype == DT_F64 ? &slot->lost : NULL, t, x);
        break;
    case COMBINE_PROD: *so_far = apply(OP_MUL, t, *so_far, x); break;
    case COMBINE_MIN: *so_far = apply(OP_MIN, t, *so_far, x); break;
    case COMBINE_MAX: *so_far = apply(OP_MAX, t, *so_far, x); break;
    case COMBINE_ARGMIN:
    case COMBINE_ARGMAX:
        if (step && !is_more_extreme(how, t, x, slot->running)) break;
        so_far->i = step;
        slot->running = x;
        break;
    case COMBINE_CUMSUM:
    case COMBINE_CUMPROD:
        if (step >= slot->array.sizes[0])
            broken(e, nest->results.items[position], "it is shorter than its nest");
        slot->running = so_far[step] =
            step ? apply(how == COMBINE_CUMSUM ? OP_ADD : OP_MUL, t, slot->running, x) : x;
        if (jitters) jitter_total(e, how, slot, step);
        break;
    }
}

static void begin_result(Evaluator *e, Combine how, const Value *result) {
    Array *array = create(e, result);
    slot_of(e, result)->filled = 0;
    slot_of(e, result)->summands = (Summands){0};
    slot_of(e, result)->lost = 0;
    if (combine_locates(how))
        array->elements[0].i = 0;
    else if (combine_reduces(how))
        array->elements[0] = combine_identity(how, array->dtype);
}

static void end_result(Evaluator *e, Combine how, const Value *result) {
    Array *array = array_of(e, result);
    int64_t count = array_count(array);
    if (slot_of(e, result)->lost) array->elements[0].f += slot_of(e, result)->lost;
    if (combine_reduces(how) && dtype_is_float(array->dtype))
        jitter_total(e, how, slot_of(e, result), 0);
    if (!combine_collects(how))
        for (int64_t i = 0; i < count; i++)
            array->elements[i] = rounded(array->elements[i], array->dtype);
    else if (slot_of(e, result)->filled != count)
        broken(e, result, "its nest does not fill it");
}

// These return false once a check has failed or the steps have run out.
static bool run_block(Evaluator *e, const Block *block);

static bool run_nest(Evaluator *e, const Instr *nest) {
    int64_t extent = index_value(e, nest_extent(nest));
    if (extent < 0) broken(e, nest_axis(nest), "its extent is negative");
    int count = nest->results.count;
    for (int i = 0; i < count; i++)
        begin_result(e, nest->combines.items[i], nest->results.items[i]);
    for (int64_t step = 0; step < extent; step++) {
        set_scalar(e, nest_axis(nest), (Scalar){.i = step});
        if (!run_block(e, nest->blocks[0])) return false;
        for (int i = 0; i < count; i++) combine(e, nest, i, step);
    }
    for (int i = 0; i < count; i++) end_result(e, nest->combines.items[i], nest->results.items[i]);
    return true;
}

// The results hold the carried values between steps, so that a step may permute them.
static bool run_loop(Evaluator *e, const Instr *loop) {
    const Block *body = loop->blocks[0];
    int count = loop->results.count;
    bool has_limit = loop->indices.count && loop->indices.items[0];
    int64_t limit = has_limit ? index_value(e, loop->indices.items[0]) : INT64_MAX;
    assign_all(e, loop->results.items, loop->operands.items, count);
    bool again = true;
    for (int64_t step = 0; again && step < limit; step++) {
        set_scalar(e, nest_axis(loop), (Scalar){.i = step});
        assign_all(e, body->params.items + 1, loop->results.items, count);
        if (!run_block(e, body)) return false;
        again = scalar_of(e, body->yields.items[0]).i;
        assign_all(e, loop->results.items, body->yields.items + 1, count);
    }
    return true;
}

static bool run_if(Evaluator *e, const Instr *branch) {
    const Block *taken = branch->blocks[!scalar_of(e, branch->operands.items[0]).i];
    if (!run_block(e, taken)) return false;
    assign_all(e, branch->results.items, taken->yields.items, branch->results.count);
    return true;
}

static bool run_update(Evaluator *e, const Instr *update) {
    const Block *body = update->blocks[0];
    assign_all(e, body->params.items, update->operands.items, 1);
    Slot *slot = slot_of(e, body->params.items[0]);
    slot->added = NULL;
    if (!run_block(e, body)) return false;
    // What a scatter adds to one element may be summed in any order.
    for (int64_t i = 0; slot->added && i < array_count(&slot->array); i++) {
        double *sum = &slot->array.elements[i].f;
        if (slot->added[i].count > 2)
            *sum = jitter_sum(&e->jitter, slot->array.dtype, &slot->added[i], *sum);
    }
    assign_all(e, update->results.items, body->params.items, 1);
    return true;
}

static void run_write(Evaluator *e, const Instr *write) {
    Scalar *element = element_at(e, write), x = scalar_of(e, write->operands.items[1]);
    DType t = write->operands.items[0]->type.dtype;
    Scalar terms[] = {*element, x};
    int64_t place = element - array_of(e, write->operands.items[0])->elements;
    e->outcome.places = hash_mix(e->outcome.places, (uint64_t)place);
    *element = write->flag ? rounded(op_evaluate(OP_ADD, accumulator_type(t), terms), t) : x;
    if (!write->flag || !dtype_is_float(t) || !e->jitter.seed) return;
    element->f = jitter_op(&e->jitter, OP_ADD, t, terms, element->f);
    if (write->is_distinct) return;
    Slot *slot = slot_of(e, write->operands.items[0]);
    if (!slot->added) slot->added = NEW_ARRAY(e->c, Summands, array_count(&slot->array));
    if (!slot->added[place].count) summands_add(&slot->added[place], terms[0].f);
    summands_add(&slot->added[place], x.f);
}

static void run_tally(Evaluator *e, const Value *tally) {
    Slot *slot = slot_of(e, tally);
    int64_t old_capacity = slot->capacity;
    Array *array = create(e, tally);
    int64_t count = array_count(array);
    if (slot->capacity != old_capacity) slot->each_lost = NEW_ARRAY(e->c, double, slot->capacity);
    for (int64_t i = 0; i < count; i++) array->elements[i].f = slot->each_lost[i] = 0;
    if (!e->jitter.seed) return;
    if (slot->capacity != old_capacity) slot->added = NEW_ARRAY(e->c, Summands, slot->capacity);
    for (int64_t i = 0; i < count; i++) slot->added[i] = (Summands){0};
}

// What was added to a tally may be summed in any order.
static void run_total(Evaluator *e, const Instr *total) {
    assign_all(e, total->results.items, total->operands.items, 1);
    const Summands *added = slot_of(e, total->operands.items[0])->added;
    const Array *sums = array_of(e, total->results.items[0]);
    for (int64_t i = 0; i < array_count(sums); i++) {
        Scalar *sum = &sums->elements[i];
        sum->f += slot_of(e, total->operands.items[0])->each_lost[i];
        *sum = td_element_convert(*sum, DT_F64, sums->dtype);
        if (added) sum->f = jitter_sum(&e->jitter, sums->dtype, &added[i], sum->f);
    }
}

static void run_add_to(Evaluator *e, const Instr *add) {
    const Array *tally = array_of(e, add->operands.items[0]);
    const Array *amount = array_of(e, add->operands.items[1]);
    Scalar *elements = add->indices.count ? element_at(e, add) : tally->elements;
    const Slot *slot = slot_of(e, add->operands.items[0]);
    if (!add->indices.count && array_count(amount) != array_count(tally))
        broken(e, add->operands.items[0], "something of another size is added to it");
    for (int64_t i = 0; i < array_count(amount); i++) {
        int64_t at = elements - tally->elements + i;
        add_term(&elements[i], &slot->each_lost[at], DT_F64,
                 amount->elements[i]); // The total is rounded.
        if (slot->added) summands_add(&slot->added[at], amount->elements[i].f);
    }
}

typedef struct {
    const Array *keys;
    bool descending;
} Ordering;

static int compare_positions(const void *left, const void *right, void *data) {
    const Ordering *ordering = data;
    int64_t i = ((const Scalar *)left)->i, j = ((const Scalar *)right)->i;
    DType t = ordering->keys->dtype;
    Scalar x = ordering->keys->elements[i], y = ordering->keys->elements[j];
    int order = sorts_before(t, y, x) - sorts_before(t, x, y);
    if (order) return ordering->descending ? -order : order;
    return (i > j) - (i < j);
}

static void run_argsort(Evaluator *e, const Instr *instr) {
    Array row = *array_of(e, instr->operands.items[0]);
    Ordering ordering = {&row, instr->flag};
    Array *order = create(e, instr->results.items[0]);
    for (int axis = 0; axis < row.rank; axis++)
        if (order->sizes[axis] != row.sizes[axis])
            broken(e, instr->results.items[0], "it has another shape than its keys");
    int64_t length = row.sizes[row.rank - 1];
    for (int64_t first = 0; first < array_count(order); first += length, row.elements += length) {
        Scalar *positions = order->elements + first;
        for (int64_t i = 0; i < length; i++) positions[i].i = i;
        qsort_r(positions, (size_t)length, sizeof(Scalar), compare_positions, &ordering);
    }
}

static void append_array(Compiler *c, Text *text, const Array *array) {
    if (array->rank) text_printf(c, text, "[");
    for (int64_t i = 0; i < array_count(array); i++) {
        Scalar x = array->elements[i];
        if (i) text_printf(c, text, ", ");
        if (array->dtype == DT_STR)
            text_printf(c, text, "%s", (const char *)x.p);
        else if (dtype_is_float(array->dtype))
            text_printf(c, text, "%g", x.f);
        else
            text_printf(c, text, array->dtype == DT_U64 ? "%" PRIu64 : "%" PRId64, x.i);
    }
    if (array->rank) text_printf(c, text, "]");
}

// Tensors are shown flat, and numbers as printf shows them.
static const char *filled_template(Evaluator *e, const Instr *instr) {
    Text text = {0};
    int next = instr->kind == IR_CHECK;
    for (const char *at = instr->text; *at; at++) {
        if (at[0] == '{' && at[1] == '}' && next < instr->operands.count) {
            append_array(e->c, &text, array_of(e, instr->operands.items[next++]));
            at++;
            continue;
        }
        text_append(e->c, &text, at, 1);
        if ((at[0] == '{' || at[0] == '}') && at[1] == at[0]) at++;
    }
    return text_string(&text);
}

static const void *as_key(Scalar x) { return (const void *)(uintptr_t)x.i; }

static Scalar narrowed(Evaluator *e, const Value *result, Scalar wide) {
    DType t = result->type.dtype;
    Scalar x = {.f = jitter_narrow(&e->jitter, t, result->id, wide.f)};
    if (x.i != rounded(x, t).i) map_put(e->c, &e->kept_wide, as_key(x), &e->kept_wide);
    return x;
}

// The result of an instruction that gives one scalar and holds no block.
static Scalar scalar_result(Evaluator *e, const Instr *instr) {
    DType to = instr->results.items[0]->type.dtype;
    switch (instr->kind) {
    case IR_CONST: return to == DT_STR ? (Scalar){.p = (void *)instr->text} : instr->constant;
    case IR_INDEX: return (Scalar){.i = index_value(e, instr->indices.items[0])};
    case IR_NONNEG: return (Scalar){.i = index_value(e, instr->indices.items[0]) >= 0};
    case IR_FIXED: return (Scalar){.i = true}; // Every size is known by now.
    case IR_READ: return *element_at(e, instr);
    case IR_FORMAT: return (Scalar){.p = (void *)filled_template(e, instr)};
    default: break;
    }
    Scalar operands[3] = {{.i = 0}};
    for (int i = 0; i < instr->operands.count; i++)
        operands[i] = scalar_of(e, instr->operands.items[i]);
    DType from = VEC_LAST(instr->operands)->type.dtype;
    if (instr->kind == IR_OP) {
        Scalar result = op_evaluate(instr->op, from, operands);
        if (dtype_is_float(to)) result.f = jitter_op(&e->jitter, instr->op, to, operands, result.f);
        return result;
    }
    if (instr->kind == IR_NARROW) return narrowed(e, instr->results.items[0], operands[0]);
    if (instr->kind == IR_PHILOX)
        return (Scalar){.i = philox_word((uint64_t)operands[0].i, (uint64_t)operands[1].i,
                                         (uint64_t)index_value(e, instr->indices.items[0]))};
    if (instr->kind == IR_SAME_TEXT) return (Scalar){.i = !strcmp(operands[0].p, operands[1].p)};
    // Converting a widened half back does nothing, so one that was kept wide still is.
    if (from == DT_F32 && dtype_is_half(to) && map_get(&e->kept_wide, as_key(operands[0])))
        return operands[0];
    return td_element_convert(operands[0], from, to);
}

static void run_call(Evaluator *e, const Instr *call) {
    Array **operands = NEW_ARRAY(e->c, Array *, call->operands.count);
    Array **results = NEW_ARRAY(e->c, Array *, call->results.count);
    for (int i = 0; i < call->operands.count; i++)
        operands[i] = array_of(e, call->operands.items[i]);
    for (int i = 0; i < call->results.count; i++) results[i] = create(e, call->results.items[i]);
    evaluate_effect(e->c, call, operands, results);
}

static bool run_instr(Evaluator *e, const Instr *instr) {
    switch (instr->kind) {
    case IR_CONST:
    case IR_INDEX:
    case IR_NONNEG:
    case IR_FIXED:
    case IR_OP:
    case IR_CAST:
    case IR_NARROW:
    case IR_READ:
    case IR_FORMAT:
    case IR_PHILOX:
    case IR_SAME_TEXT: set_scalar(e, instr->results.items[0], scalar_result(e, instr)); break;
    case IR_TABLE: {
        Array *table = create(e, instr->results.items[0]);
        for (int64_t i = 0; i < array_count(table); i++)
            table->elements[i] = td_element_load(table->dtype, instr->data, i);
        break;
    }
    case IR_BLANK: create(e, instr->results.items[0]); break;
    case IR_NEST: return run_nest(e, instr);
    case IR_UPDATE: return run_update(e, instr);
    case IR_IF: return run_if(e, instr);
    case IR_LOOP: return run_loop(e, instr);
    case IR_WRITE: run_write(e, instr); break;
    case IR_ARGSORT: run_argsort(e, instr); break;
    case IR_TALLY: run_tally(e, instr->results.items[0]); break;
    case IR_ADD_TO: run_add_to(e, instr); break;
    case IR_TOTAL: run_total(e, instr); break;
    case IR_MARK:
    case IR_SORTED:
    case IR_RULE:
    case IR_TRANSFER:
        assign_all(e, instr->results.items, instr->operands.items, instr->results.count);
        break;
    case IR_DERIVE: diag_internal(e->c, "the evaluator does not differentiate");
    case IR_PREFETCH:
    case IR_SORT: diag_internal(e->c, "the evaluator takes no optimised code");
    case IR_GPU_INDEX: set_scalar(e, instr->results.items[0], (Scalar){0}); break;
    case IR_CHECK:
        if (scalar_of(e, instr->operands.items[0]).i) break;
        e->outcome.failed_check = instr;
        e->outcome.message = filled_template(e, instr);
        return false;
    case IR_PRINT: text_printf(e->c, &e->printed, "%s\n", filled_template(e, instr)); break;
    case IR_CALL: run_call(e, instr); break;
    case IR_LOAD:
    case IR_SAVE:
    case IR_EXISTS: diag_internal(e->c, "the evaluator does not touch files");
    }
    return true;
}

static bool run_block(Evaluator *e, const Block *block) {
    e->steps_left -= block->instrs.count + 1;
    if (e->steps_left < 0) return false;
    for (int i = 0; i < block->instrs.count; i++)
        if (!run_instr(e, block->instrs.items[i])) return false;
    return true;
}

Evaluation ir_evaluate(const Function *f, const Array *arguments, int64_t step_limit) {
    return ir_evaluate_jittered(f, arguments, step_limit, 0);
}

Evaluation ir_evaluate_jittered(const Function *f, const Array *arguments, int64_t step_limit,
                                uint64_t seed) {
    Compiler *c = f->algebra->c;
    const Block *body = f->body;
    Evaluator e = {.c = c, .steps_left = step_limit, .jitter = {.seed = seed}};
    e.slots = NEW_ARRAY(c, Slot, f->algebra->value_count + 1);
    for (int i = 0; i < body->params.count; i++) assign(&e, body->params.items[i], &arguments[i]);
    check_sizes(&e, body->params.items, body->params.count);
    if (run_block(&e, body)) {
        Array *results = NEW_ARRAY(c, Array, body->yields.count);
        for (int i = 0; i < body->yields.count; i++)
            results[i] = *array_of(&e, body->yields.items[i]);
        e.outcome.results = results;
    } else if (!e.outcome.failed_check) {
        return (Evaluation){.gave_up = true};
    }
    e.outcome.printed = text_string(&e.printed);
    return e.outcome;
}
