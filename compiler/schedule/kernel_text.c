// The kernel IR as text, one step a line: `%4: f32x8 = load %2, _ stride 2`.
//
// Two routines with the same text compile to the same code, which is how equal kernels are found.
// So the text holds all that a back end reads, and steps are numbered as they appear, not by their
// ids.
#include "schedule/kernel.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

typedef struct {
    Compiler *c;
    Text *text;
    int *numbers; // By step id: one more than the number in the text, or 0 if it has none yet.
    int next_number;
} Printer;

#define STEP_AS_NAME(tag, name) [STEP_##tag] = name,
static const char *const step_names[] = {STEP_KINDS(STEP_AS_NAME)};

static void put(Printer *p, const char *words) { text_append(p->c, p->text, words, strlen(words)); }

// Not by printf, which would be a tenth of the time that scheduling takes.
static void put_number(Printer *p, const char *before, int64_t number) {
    char digits[24], *end = digits + sizeof digits, *first = end;
    uint64_t left = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        *--first = (char)('0' + left % 10);
    } while (left /= 10);
    if (number < 0) *--first = '-';
    put(p, before);
    text_append(p->c, p->text, first, (size_t)(end - first));
}

static void put_indent(Printer *p, int depth) {
    for (int i = 0; i < depth; i++) put(p, "  ");
}

static void put_use(Printer *p, const Step *step) {
    if (step)
        put_number(p, "%", p->numbers[step->id] - 1);
    else
        put(p, "_");
}

static void put_definition(Printer *p, const Step *step) {
    p->numbers[step->id] = ++p->next_number;
    put_use(p, step);
    put(p, ": ");
    put(p, dtype_name(step->dtype));
    if (step->lanes > 1) put_number(p, "x", step->lanes);
}

static void put_constant(Printer *p, DType t, Scalar value) {
    if (t == DT_U64)
        text_printf(p->c, p->text, " %" PRIu64, value.i);
    else if (!dtype_is_float(t))
        put_number(p, " ", value.i);
    else if (isnan(value.f))
        text_printf(p->c, p->text, " nan(%" PRIx64 ")", value.i);
    else if (t != DT_F64 && value.f == (float)value.f)
        text_printf(p->c, p->text, " %.9g", value.f);
    else
        text_printf(p->c, p->text, " %.17g", value.f);
}

static void put_bytes(Printer *p, const unsigned char *bytes, int64_t count) {
    static const char digits[] = "0123456789abcdef";
    put(p, " \"");
    for (int64_t i = 0; i < count; i++) {
        unsigned char byte = bytes[i];
        if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\')
            text_append(p->c, p->text, (const char *)&bytes[i], 1);
        else
            text_append(p->c, p->text, (char[]){'\\', digits[byte >> 4], digits[byte & 15]}, 3);
    }
    put(p, "\"");
}

static void put_lanes(Printer *p, const int *lanes, int count) {
    for (int i = 0; i < count; i++) put_number(p, i ? " " : " [", lanes[i]);
    put(p, "]");
}

// What a step holds besides its operands.
static void put_details(Printer *p, const Step *step) {
    switch (step->kind) {
    case STEP_CONST: put_constant(p, step->dtype, step->constant); break;
    case STEP_SHUFFLE: put_lanes(p, step->data, step->lanes); break;
    case STEP_DATA: put_bytes(p, step->data, step->number); break;
    case STEP_STACK: put_number(p, " bytes ", step->number); break;
    case STEP_OFFSET: put_number(p, " times ", step->number); break;
    case STEP_PREFETCH: put_number(p, " level ", step->number); break;
    case STEP_LAUNCH: put_number(p, " number ", step->number); break;
    case STEP_THREAD:
    case STEP_RETURN: put_number(p, " ", step->number); break;
    case STEP_BARRIER:
    case STEP_EXCHANGE: put_number(p, " team ", step->number); break;
    case STEP_ATOMIC: text_printf(p->c, p->text, " by %s", op_info[step->op].name); break;
    case STEP_FOR:
        if (step->flag) put_number(p, " unrolled ", step->number);
        return;
    case STEP_PICK: put_number(p, " of ", step->number); break;
    case STEP_MEMBER:
        put_number(p, " element ", step->constant.i);
        put_number(p, " of ", step->number);
        break;
    case STEP_LOAD:
    case STEP_STORE:
        if (step->number != 1) put_number(p, " stride ", step->number);
        break;
    default: break;
    }
    if (!step->flag) return;
    bool on_gpu = step->owner->kind == ROUTINE_GPU_KERNEL;
    if (step->kind == STEP_OP)
        put(p, step->op == OP_SELECT ? " unguessed" : " by an invariant");
    else
        put(p, step->kind == STEP_IF ? " rare" : on_gpu ? " aligned" : " streaming");
}

static void put_block(Printer *p, StepList steps, int depth);

static void put_step(Printer *p, const Step *step, int depth) {
    put_indent(p, depth);
    if (step->lanes || step->kind == STEP_FOR) {
        put_definition(p, step);
        put(p, " = ");
    }
    put(p, step->kind == STEP_OP ? op_info[step->op].name : step_names[step->kind]);
    if (step->kind == STEP_RUNTIME || step->routine) {
        put(p, " ");
        put(p, step->routine ? step->routine->name : step->name);
    }
    VEC_EACH (operand, step->operands) {
        put(p, operand_at ? ", " : " ");
        put_use(p, operand);
    }
    put_details(p, step);
    if (step->kind == STEP_IF || step->kind == STEP_FOR || step->kind == STEP_ATTEMPT)
        put_block(p, step->bodies[0], depth);
    if (step->bodies[1].count) {
        put(p, " else");
        put_block(p, step->bodies[1], depth);
    }
    put(p, "\n");
}

static void put_block(Printer *p, StepList steps, int depth) {
    put(p, " {\n");
    VEC_EACH (step, steps) put_step(p, step, depth + 1);
    put_indent(p, depth);
    put(p, "}");
}

static void put_routine(Compiler *c, Text *text, const Routine *routine, const char *name) {
    static const char *const kinds[] = {[ROUTINE_HOST] = "host",
                                        [ROUTINE_KERNEL] = "kernel",
                                        [ROUTINE_HELPER] = "helper",
                                        [ROUTINE_GPU_KERNEL] = "gpu kernel"};
    Printer p = {.c = c, .text = text, .numbers = NEW_ARRAY(c, int, routine->step_count)};
    text_printf(c, text, "%s %s(", kinds[routine->kind], name ? name : "");
    VEC_EACH (param, routine->params) {
        if (param_at) put(&p, ", ");
        put_definition(&p, param);
    }
    put(&p, ")");
    if (routine->threads) put_number(&p, " threads ", routine->threads);
    put_block(&p, routine->body, 0);
    put(&p, "\n");
}

const char *routine_text(Compiler *c, const Routine *routine) {
    Text text = {0};
    put_routine(c, &text, routine, NULL);
    return text_string(&text);
}

static void put_listed(Compiler *c, Text *text, const Routine *routine) {
    put_routine(c, text, routine, routine->name);
    text_append(c, text, "\n", 1);
}

const char *kernel_module_text(Compiler *c, const KernelModule *module) {
    Text text = {0};
    VEC_EACH (routine, module->gpu_kernels) put_listed(c, &text, routine);
    VEC_EACH (routine, module->routines) put_listed(c, &text, routine);
    put_routine(c, &text, module->host, module->host->name);
    return text_string(&text);
}
