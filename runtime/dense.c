// The dense form of a library's function: from plain C arguments straight to the entry's slots.
//
// The caller's memory is offered to the entry, which usually builds each result there. One that
// comes back elsewhere is copied home once all are safe, since it may lie in another's home.
#include "runtime/library.h"

#include "runtime/call.h"
#include "runtime/error.h"

#include <string.h>

typedef struct {
    char *start;
    int64_t bytes; // Negative for a result whose sizes are impossible, which the entry will refuse.
} Memory;

typedef struct {
    const Description *description;
    const DenseForm *form;
    Scalar *numbers, *slots, *results;
    Memory *memory; // For each value.
} Frame;

static int64_t floor_quotient(int64_t a, int64_t b) {
    return a / b - (a % b && (a < 0) != (b < 0));
}

static bool compute_step(const SizeStep *step, const Scalar *numbers, int64_t *out) {
    if (step->op == SIZE_CONST) return *out = step->constant, true;
    int64_t a = numbers[step->left].i, b = numbers[step->right].i;
    switch ((SizeOp)step->op) {
    case SIZE_ADD: return !__builtin_add_overflow(a, b, out);
    case SIZE_MUL: return !__builtin_mul_overflow(a, b, out);
    case SIZE_LESSER: return *out = a < b ? a : b, true;
    case SIZE_GREATER: return *out = a > b ? a : b, true;
    case SIZE_CONST:
    case SIZE_DIV:
    case SIZE_MOD: break;
    }
    if (b == 0 || (b == -1 && a == INT64_MIN)) return false;
    int64_t rest = a % b;
    *out = step->op == SIZE_DIV            ? floor_quotient(a, b)
           : rest && (rest < 0) != (b < 0) ? rest + b
                                           : rest;
    return true;
}

static bool compute_sizes(const Frame *f) {
    Scalar *next = f->numbers + f->form->argument_count;
    for (int i = 0; i < f->form->step_count; i++) {
        if (compute_step(&f->form->steps[i], f->numbers, &next[i].i)) continue;
        return td_fail("a size that follows from these arguments overflows or divides by zero");
    }
    return true;
}

static bool is_written(const DenseValue *value) { return value->result_slot >= 0; }

static int64_t size_of(const Frame *f, const DenseValue *value, int axis) {
    return f->numbers[value->sizes[axis]].i;
}

// Leaves the unused sizes unset: clearing them would be much of a small call's time.
static void set_type(const Frame *f, const DenseValue *value, Tensor *t) {
    t->dtype = (DType)value->dtype;
    t->rank = value->rank;
    for (int axis = 0; axis < t->rank; axis++) t->sizes[axis] = size_of(f, value, axis);
}

static bool refuse_sizes(const Frame *f, const DenseValue *value, const Tensor *type) {
    for (int axis = 0; axis < value->rank; axis++) {
        int number = value->sizes[axis];
        if (type->sizes[axis] < 0 && number < f->form->argument_count)
            return td_fail("the size `%s` of `%s` is negative: %lld", f->form->names[number],
                           value->name, (long long)type->sizes[axis]);
    }
    return td_fail("these sizes make `%s` %s, which cannot exist", value->name,
                   td_tensor_type(type).text);
}

static bool find_memory(const Frame *f, const DenseValue *value, Memory *memory) {
    Tensor type;
    set_type(f, value, &type);
    *memory = (Memory){f->numbers[value->number].p, td_tensor_bytes(&type)};
    if (memory->bytes < 0) return value->parameter < 0 || refuse_sizes(f, value, &type);
    if (memory->bytes && !memory->start) return td_fail("`%s` is NULL", value->name);
    if (!((uintptr_t)memory->start & (uintptr_t)(dtype_bytes(type.dtype) - 1))) return true;
    return td_fail("`%s` is not aligned for %s", value->name, dtype_name(type.dtype));
}

static bool pass_value(const Frame *f, const DenseValue *value, Memory *memory) {
    Scalar given = f->numbers[value->number];
    DType dtype = (DType)value->dtype;
    *memory = (Memory){0};
    if (dtype == DT_STR && !given.p) return td_fail("`%s` is NULL", value->name);
    if ((value->rank || is_written(value)) && !find_memory(f, value, memory)) return false;
    if (value->parameter < 0) {
        if (value->rank && memory->bytes > 0) f->results[value->result_slot] = given;
        return true;
    }
    if (!value->rank && is_written(value)) given = td_element_load(dtype, given.p, 0);
    if (!value->rank && dtype_is_half(dtype)) given = td_element_convert(given, DT_F64, dtype);
    Scalar *slots = &f->slots[value->argument_slot];
    for (int axis = 0; axis < value->rank; axis++) slots[axis].i = size_of(f, value, axis);
    slots[value->rank] = given;
    return true;
}

static bool overlap(Memory a, Memory b) {
    uintptr_t x = (uintptr_t)a.start, y = (uintptr_t)b.start;
    return a.bytes > 0 && b.bytes > 0 &&
           (x < y ? y - x < (uint64_t)a.bytes : x - y < (uint64_t)b.bytes);
}

static bool check_exclusive(const Frame *f, int position) {
    const DenseValue *values = f->form->values, *value = &values[position];
    for (int i = 0; i < position; i++) {
        const DenseValue *written = is_written(value) ? value : &values[i];
        if (is_written(written) && overlap(f->memory[i], f->memory[position]))
            return td_fail("`%s` is written, but shares memory with `%s`", written->name,
                           written == value ? values[i].name : value->name);
    }
    return true;
}

static bool check_fixed(const Frame *f, const DenseValue *value) {
    const FixedSlot *fixed = td_follow(&f->description->fixed);
    for (int i = 0; value->parameter >= 0 && i < f->description->fixed_count; i++) {
        int axis = fixed[i].slot - value->argument_slot;
        if (axis < 0 || axis > value->rank || f->slots[fixed[i].slot].i == fixed[i].value) continue;
        return td_fail_fixed_size(&fixed[i], value->name, f->slots[fixed[i].slot].i);
    }
    return true;
}

static bool pass_values(const Frame *f, const Export *function) {
    if (!compute_sizes(f)) return td_error_place(function->place, function->excerpt);
    for (int i = 0; i < f->form->value_count; i++) {
        const DenseValue *value = &f->form->values[i];
        if (!pass_value(f, value, &f->memory[i]) || !check_exclusive(f, i) ||
            !check_fixed(f, value))
            return td_export_blame(function, value->parameter);
    }
    return true;
}

// Sets `stray` to what must be copied to the value's memory, which may be nothing.
static bool secure(const Frame *f, Worker *worker, int position, Tensor *stray) {
    const DenseValue *value = &f->form->values[position];
    if (!is_written(value) || !value->rank) return true;
    const Scalar *slots = &f->results[value->result_slot];
    set_type(f, value, stray);
    for (int axis = 0; axis < value->rank; axis++) {
        if (slots[1 + axis].i == stray->sizes[axis]) continue;
        return td_fail("`%s` has room for %s, but axis %d came out as %lld", value->name,
                       td_tensor_type(stray).text, axis, (long long)slots[1 + axis].i);
    }
    stray->data = slots[0].p;
    const Memory *home = &f->memory[position];
    return !home->bytes || stray->data == home->start || td_call_keep(worker, stray);
}

static bool bring_home(const Frame *f, Worker *worker) {
    int count = f->form->value_count;
    Tensor strays[count + 1];
    bool ok = true;
    for (int i = 0; i < count; i++) {
        strays[i].block = NULL;
        ok = ok && secure(f, worker, i, &strays[i]);
    }
    for (int i = 0; i < count; i++) {
        const DenseValue *value = &f->form->values[i];
        const Memory *home = &f->memory[i];
        if (ok && is_written(value) && !value->rank)
            td_element_store((DType)value->dtype, home->start, 0, f->results[value->result_slot]);
        if (!strays[i].block) continue;
        if (ok) memcpy(home->start, strays[i].data, (size_t)home->bytes);
        td_tensor_release(&strays[i]);
    }
    return ok;
}

static td_status run(const Frame *f, const Export *function, EntryFunction entry) {
    Call call = {.output = stdout};
    Worker *worker = td_call_begin(&call);
    if (!worker) return td_failure(TD_ERROR_MEMORY);
    td_status status = TD_OK;
    if (!td_call_run(worker, f->description, entry, f->slots, f->results)) {
        status = td_run_status(f->description);
    } else if (!bring_home(f, worker)) {
        td_export_blame(function, -1);
        status = td_failure(TD_ERROR_RUN);
    }
    td_call_end(worker);
    return status;
}

td_status td_dense_call_1(const Export *function, const Scalar *arguments) {
    const Description *d = function->code.description;
    const DenseForm *form = &function->dense;
    EntryFunction entry = td_choose_version(&function->code);
    if (!entry) return td_failure(TD_ERROR_DEVICE);

    // These grow only with the length of the C prototype.
    Scalar numbers[form->argument_count + form->step_count + 1];
    Scalar slots[d->argument_slots + 1], results[d->result_slots + 1];
    Memory memory[form->value_count + 1];
    memcpy(numbers, arguments, (size_t)form->argument_count * sizeof *numbers);
    memset(results, 0, sizeof results);
    Frame f = {d, form, numbers, slots, results, memory};
    return pass_values(&f, function) ? run(&f, function, entry) : td_failure(TD_ERROR_ARGUMENT);
}
