#include "tests/evaluator/effects.h"

#include "runtime/worker.h"

#include <string.h>

static RuntimeEffect *effect_named(Compiler *c, const char *name) {
#define IF_NAMED(effect)                                                                           \
    if (!strcmp(name, #effect) || !strcmp(name, &#effect[strlen("td_rt_")])) return effect;
    RANDOM_CALLS(IF_NAMED)
    diag_internal(c, "the evaluator cannot call %s", name);
}

static void *dense(Compiler *c, const Array *array) {
    char *data = NEW_ARRAY(c, char, array_count(array) * dtype_bytes(array->dtype));
    for (int64_t i = 0; i < array_count(array); i++)
        td_element_store(array->dtype, data, i, array->elements[i]);
    return data;
}

// Calls on one thread do not nest, so the generators that were made stay until the process ends.
static Worker *lasting_worker(void) {
    static Call call;
    static Worker worker = {.calls = td_runtime_calls, .call = &call};
    return &worker;
}

void evaluate_effect(Compiler *c, const Instr *call, Array *const *operands,
                     Array *const *results) {
    VEC(Scalar) values = {0};
    for (int i = 0; i < call->operands.count; i++) {
        const Array *x = operands[i];
        VEC_PUSH(c, values, (Scalar){.i = td_value_tag(x->dtype, x->rank)});
        VEC_PUSH(c, values, x->rank ? (Scalar){.p = dense(c, x)} : x->elements[0]);
        for (int axis = 0; axis < x->rank; axis++)
            VEC_PUSH(c, values, (Scalar){.i = x->sizes[axis]});
    }
    Scalar *slots = NEW_ARRAY(c, Scalar, call->results.count);
    for (int i = 0; i < call->results.count; i++)
        if (results[i]->rank) slots[i].p = dense(c, results[i]);
    if (effect_named(c, call->text)(lasting_worker(), NULL, values.items, slots))
        diag_internal(c, "%s failed: %s", call->text, td_last_error());
    for (int i = 0; i < call->results.count; i++)
        for (int64_t at = 0; at < array_count(results[i]); at++)
            results[i]->elements[at] =
                results[i]->rank ? td_element_load(results[i]->dtype, slots[i].p, at) : slots[i];
}
