// Lowers what goes through the runtime: checks, printing, strings, files and sorting.
#include "schedule/lower.h"

#include "base/text.h"
#include "schedule/gpu/gpu.h"

#include "runtime/abi.h"

#include <string.h>

// The text lies in the host, and reaches a kernel as a capture. So equal kernels from different
// source lines are still equal.
Step *lower_site(Lowering *l, const Instr *instr, const char *template) {
    bool is_shared = instr && *template;
    Step *site = is_shared ? map_get(&l->sites, instr) : NULL;
    if (site) return site;
    bool has_place = instr && instr->at.source;
    const char *parts[] = {has_place ? span_place(l->c, instr->at) : l->function->name,
                           has_place ? span_excerpt(l->c, instr->at) : "", template};
    Text text = {0};
    for (int i = 0; i < COUNT_OF(parts); i++)
        text_append(l->c, &text, parts[i], strlen(parts[i]) + 1);
    site = emit_data(l->host, text.chars, (int64_t)text.length);
    if (is_shared) map_put(l->c, &l->sites, instr, site);
    return site;
}

void lower_values_to(Lowering *l, const Instr *instr, int first, Step *lane, Step *list) {
    Emitter *e = l->e;
    int next = 0;
    for (int i = first; i < instr->operands.count; i++) {
        const Value *value = instr->operands.items[i];
        Type type = value->type;
        Step *step =
            type.rank ? place_address(l, place_of(l, value), type.dtype) : lower_value(l, value);
        if (step->lanes > 1) step = emit_step(e, STEP_LANE, step->dtype, 1, STEPS(step, lane));
        emit_store_slot(e, list, next++, emit_int(e, td_value_tag(type.dtype, type.rank)));
        emit_store_slot(e, list, next++, step);
        for (int axis = 0; axis < type.rank; axis++)
            emit_store_slot(e, list, next++, lower_index(l, type.sizes[axis]));
    }
}

static Step *value_list(Lowering *l, const Instr *instr, int first, Step *lane) {
    int slots = 0;
    for (int i = first; i < instr->operands.count; i++)
        slots += 2 + instr->operands.items[i]->type.rank;
    Step *list = emit_stack(l->e, slots * (int64_t)sizeof(Scalar));
    lower_values_to(l, instr, first, lane, list);
    return list;
}

static void lower_check(Lowering *l, const Instr *check) {
    Emitter *e = l->e;
    Step *failing = emit_not(e, lower_value(l, check->operands.items[0]));
    // A mask of one lane is hard to guess, so it is only asked once the condition has failed.
    Step *late_mask = scalar_mask(l);
    if (!late_mask) failing = emit_both(e, l->lanes.mask, failing);
    Region branch = emit_if(e, emit_any(e, failing));
    branch.step->flag = true;
    if (late_mask) emit_if(e, late_mask).step->flag = true;
    Step *lane =
        failing->lanes > 1 ? emit_step(e, STEP_FIRST, DT_I64, 1, STEPS(failing)) : emit_int(e, 0);
    Step *site = lower_site(l, check, check->text);
    if (l->gpu)
        gpu_fail(l, check, site, lane);
    else
        emit_runtime(e, "td_rt_fail", DT_I64,
                     STEPS(l->worker, site, value_list(l, check, 1, lane)));
    emit_failure(e);
    emit_end(e, branch);
}

Step *lower_runtime(Lowering *l, const char *name, DType gives, Step *const *operands, int count) {
    Step *result = emit_runtime(l->e, name, gives, operands, count);
    emit_fail_if(
        l->e, emit_with(l->e, gives == DT_I64 ? OP_NE : OP_EQ, emit_cast(l->e, result, DT_I64), 0));
    return result;
}

static Step *operand(Lowering *l, const Instr *instr, int position) {
    return lower_value(l, instr->operands.items[position]);
}

static void lower_load(Lowering *l, Scope *scope, const Instr *load) {
    Emitter *e = l->e;
    const Value *result = VEC_LAST(load->results);
    Type type = result->type;
    Step *sizes = emit_stack(e, type.rank * (int64_t)sizeof(int64_t)),
         *site = lower_site(l, load, "");
    Step *key = emit_data(l->host, load->text, (int64_t)strlen(load->text) + 1);
    Step *tag = emit_int(e, td_value_tag(type.dtype, type.rank)), *path = operand(l, load, 0);
    Step *address =
        lower_runtime(l, "td_rt_load", DT_PTR, STEPS(l->worker, site, path, key, tag, sizes));
    for (int axis = 0; axis < type.rank; axis++)
        *scalar_of(l, load->results.items[axis]) = emit_load_slot(e, sizes, axis, DT_I64);
    if (type.rank) {
        scope_adopt(l, scope, result, address);
        return;
    }
    *scalar_of(l, result) = emit_load(e, type.dtype, 1, address, NULL);
    lower_free(l, address);
}

static void lower_save(Lowering *l, const Instr *save) {
    Step *site = lower_site(l, save, ""), *path = operand(l, save, 0);
    Step *count = emit_int(l->e, save->operands.count / 2);
    lower_runtime(l, "td_rt_save", DT_I64,
                  STEPS(l->worker, site, path, count, value_list(l, save, 1, NULL)));
}

static void lower_sort(Lowering *l, Scope *scope, const Instr *sort) {
    Emitter *e = l->e;
    const Value *keys = sort->operands.items[0], *order = sort->results.items[0];
    scope_allocate(l, scope, order);
    if (l->gpu || value_on_gpu(order)) {
        (l->gpu ? gpu_lower_argsort : lower_gpu_argsort)(l, sort);
        return;
    }
    Step *site = lower_site(l, sort, ""),
         *address = place_address(l, place_of(l, keys), keys->type.dtype);
    Step *dtype = emit_int(e, keys->type.dtype), *count = lower_index(l, keys->type.sizes[0]);
    Step *operands[9] = {l->worker, site, address, dtype, count, emit_int(e, sort->flag)};
    int given = 6;
    bool is_narrow = sort->kind == IR_SORT && dtype_bytes(keys->type.dtype) < 4;
    VEC_EACH (index, sort->indices)
        if (!is_narrow) operands[given++] = lower_index(l, index);
    operands[given++] = place_of(l, order)->address;
    const char *name = is_narrow               ? "td_rt_sort_narrow"
                       : sort->kind == IR_SORT ? "td_rt_sort"
                       : sort->indices.count   ? "td_rt_argsort_first"
                                               : "td_rt_argsort";
    lower_runtime(l, name, DT_I64, operands, given);
}

static void lower_call(Lowering *l, Scope *scope, const Instr *instr) {
    Emitter *e = l->e;
    ValueList results = instr->results;
    Step *slots = emit_stack(e, results.count * (int64_t)sizeof(Scalar)),
         *site = lower_site(l, instr, "");
    for (int i = 0; i < results.count; i++) {
        if (!results.items[i]->type.rank) continue;
        scope_allocate(l, scope, results.items[i]);
        emit_store_slot(e, slots, i, place_of(l, results.items[i])->address);
    }
    Step *values = value_list(l, instr, 0, NULL);
    if (results.count && value_on_gpu(results.items[0])) {
        const char *name = string_format(l->c, "td_rt_gpu_%s", instr->text + strlen("td_rt_"));
        Step *image = lower_gpu_image(l), *dtype = emit_int(e, results.items[0]->type.dtype);
        lower_runtime(l, name, DT_I64, STEPS(l->worker, site, image, values, slots, dtype));
    } else {
        lower_runtime(l, instr->text, DT_I64, STEPS(l->worker, site, values, slots));
    }
    for (int i = 0; i < results.count; i++)
        if (!results.items[i]->type.rank)
            *scalar_of(l, results.items[i]) =
                emit_load_slot(e, slots, i, results.items[i]->type.dtype);
}

void lower_poll(Lowering *l, const Instr *loop) {
    lower_runtime(l, "td_rt_interrupted", DT_I64, STEPS(l->worker, lower_site(l, loop, "")));
}

static void lower_question(Lowering *l, const Instr *instr, const char *name) {
    Step *operands[3] = {l->worker};
    for (int i = 0; i < instr->operands.count; i++) operands[1 + i] = operand(l, instr, i);
    Step *answer = emit_runtime(l->e, name, DT_I64, operands, 1 + instr->operands.count);
    *scalar_of(l, instr->results.items[0]) = emit_cast(l->e, answer, DT_BOOL);
}

static Step *lower_template(Lowering *l, const Instr *instr, const char *name, DType gives) {
    Step *site = lower_site(l, instr, instr->text);
    return lower_runtime(l, name, gives, STEPS(l->worker, site, value_list(l, instr, 0, NULL)));
}

void lower_effect(Lowering *l, Scope *scope, const Instr *instr) {
    switch (instr->kind) {
    case IR_CHECK: lower_check(l, instr); break;
    case IR_PRINT: lower_template(l, instr, "td_rt_print", DT_I64); break;
    case IR_FORMAT:
        *scalar_of(l, instr->results.items[0]) = lower_template(l, instr, "td_rt_format", DT_STR);
        break;
    case IR_SAME_TEXT: lower_question(l, instr, "td_rt_same_text"); break;
    case IR_EXISTS: lower_question(l, instr, "td_rt_exists"); break;
    case IR_LOAD: lower_load(l, scope, instr); break;
    case IR_SAVE: lower_save(l, instr); break;
    case IR_CALL: lower_call(l, scope, instr); break;
    case IR_ARGSORT:
    case IR_SORT: lower_sort(l, scope, instr); break;
    case IR_GPU_INDEX: lower_gpu_index(l, instr); break;
    default: lower_transfer(l, scope, instr); break;
    }
}
