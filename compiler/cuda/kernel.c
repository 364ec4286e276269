// One routine as a CUDA kernel: its signature, and a walk over its steps.
#include "cuda/translate.h"

#include <inttypes.h>

enum { WARP = 32 };

void write_line(Writer *w, const char *format, ...) {
    va_list values;
    va_start(values, format);
    text_printf(w->c, w->text, "%*s", 4 * w->depth, "");
    text_vprintf(w->c, w->text, format, values);
    text_append(w->c, w->text, "\n", 1);
    va_end(values);
}

const char *new_name(Writer *w, const char *prefix) {
    return string_format(w->c, "%s%d", prefix, w->name_count++);
}

static const char **new_value(Writer *w, const Step *step) {
    return w->values[step->id] = NEW_ARRAY(w->c, const char *, step->lanes + 1);
}

const char **name_lanes(Writer *w, const Step *step) {
    const char **names = new_value(w, step), *name = new_name(w, "v");
    for (int lane = 0; lane < step->lanes; lane++)
        names[lane] = step->lanes == 1 ? name : string_format(w->c, "%s_%d", name, lane);
    return names;
}

static void set_all_lanes(Writer *w, const Step *step, const char *x) {
    const char **lanes = new_value(w, step);
    for (int lane = 0; lane < step->lanes; lane++) lanes[lane] = x;
}

static void define_scalar(Writer *w, const Step *step, const char *expression) {
    write_line(w, "%s %s = %s;", c_type(step->dtype), name_lanes(w, step)[0], expression);
}

const char *optional_lane(Writer *w, const Step *step, int operand, int lane) {
    const Step *used = operand < step->operands.count ? step->operands.items[operand] : NULL;
    if (!used) return NULL;
    if (used->lanes == 1) lane = 0;
    if (used->owner != w->routine || !w->values[used->id] || lane < 0 || lane >= used->lanes)
        diag_internal(w->c, "operand %d of step %d has no value in lane %d", operand, step->id,
                      lane);
    return w->values[used->id][lane];
}

const char *operand_lane(Writer *w, const Step *step, int operand, int lane) {
    const char *x = optional_lane(w, step, operand, lane);
    if (!x) diag_internal(w->c, "step %d lacks operand %d", step->id, operand);
    return x;
}

static const char *scalar(Writer *w, const Step *step, int operand) {
    return operand_lane(w, step, operand, 0);
}

static bool has_equal_operands(Writer *w, const Step *step, int lane) {
    for (int i = 0; i < step->operands.count; i++)
        if (optional_lane(w, step, i, lane) != optional_lane(w, step, i, 0)) return false;
    return true;
}

// An operation, a conversion or a `get`.
static void write_lanes(Writer *w, const Step *step) {
    const char **names = name_lanes(w, step);
    for (int lane = 0; lane < step->lanes; lane++) {
        if (lane && has_equal_operands(w, step, lane)) {
            names[lane] = names[0];
            continue;
        }
        const char *x = operand_lane(w, step, 0, lane);
        x = step->kind == STEP_OP
                ? c_operation(w, step, lane)
                : c_conversion(w->c, x, step->operands.items[0]->dtype, step->dtype);
        write_line(w, "%s %s = %s;", c_type(step->dtype), names[lane], x);
    }
}

static void write_iota(Writer *w, const Step *step) {
    const char **lanes = new_value(w, step);
    for (int lane = 0; lane < step->lanes; lane++)
        lanes[lane] = c_literal(w->c, step->dtype,
                                td_element_convert((Scalar){.i = lane}, DT_I64, step->dtype));
}

// Tests and not an array, which would be in local memory.
static void write_lane(Writer *w, const Step *step) {
    const char *first = scalar(w, step, 0), *which = scalar(w, step, 1);
    int last = step->operands.items[0]->lanes - 1;
    const Step *index = step->operands.items[1];
    if (index->kind == STEP_CONST) {
        set_all_lanes(w, step, operand_lane(w, step, 0, (int)(index->constant.i & last)));
        return;
    }
    define_scalar(w, step, first);
    for (int lane = 1; lane <= last; lane++)
        write_line(w, "if ((%s & %d) == %d) %s = %s;", which, last, lane, w->values[step->id][0],
                   operand_lane(w, step, 0, lane));
}

static void write_shuffle(Writer *w, const Step *step) {
    const int *picks = step->data;
    int width = step->operands.items[0]->lanes;
    const char **lanes = new_value(w, step);
    for (int lane = 0; lane < step->lanes; lane++)
        lanes[lane] = operand_lane(w, step, picks[lane] / width, picks[lane] % width);
}

// An `any` or a `first`.
static void write_search(Writer *w, const Step *step) {
    Text text = {0};
    int count = step->operands.items[0]->lanes;
    for (int lane = 0; lane < count; lane++) {
        const char *x = operand_lane(w, step, 0, lane);
        if (step->kind == STEP_ANY)
            text_printf(w->c, &text, "%s%s", lane ? " | " : "", x);
        else
            text_printf(w->c, &text, "%s ? %d : ", x, lane);
    }
    if (step->kind == STEP_FIRST) text_printf(w->c, &text, "%d", count);
    define_scalar(w, step, text_string(&text));
}

static void write_variable(Writer *w, const Step *step) {
    const char **names = name_lanes(w, step);
    for (int lane = 0; lane < step->lanes; lane++)
        write_line(w, "%s %s = 0;", c_type(step->dtype), names[lane]);
}

static void write_set(Writer *w, const Step *step) {
    const Step *variable = step->operands.items[0], *value = step->operands.items[1];
    if (variable->kind != STEP_VAR || variable->dtype != value->dtype)
        diag_internal(w->c, "step %d sets what is not a variable of %s", step->id,
                      dtype_name(value->dtype));
    for (int lane = 0; lane < variable->lanes; lane++)
        write_line(w, "%s = %s;", operand_lane(w, step, 0, lane), operand_lane(w, step, 1, lane));
}

// `auto` keeps a parameter's `const`.
static void write_offset(Writer *w, const Step *step) {
    const char *address = scalar(w, step, 0), *elements = scalar(w, step, 1);
    write_line(w, "auto %s = %s + %s * %" PRId64 "ll;", name_lanes(w, step)[0], address, elements,
               step->number);
}

static bool is_within_warp(int64_t team) {
    return team > 0 && team <= WARP && (team & (team - 1)) == 0;
}

static const char *team_mask(Writer *w, const Step *step) {
    if (!is_within_warp(step->number) || w->routine->threads % step->number)
        diag_internal(w->c, "a block of %d threads has no team of %" PRId64, w->routine->threads,
                      step->number);
    return step->number == WARP ? "~0u" : string_format(w->c, "td_team(%d)", (int)step->number);
}

static void write_barrier(Writer *w, const Step *step) {
    const char *vote = step->lanes ? optional_lane(w, step, 0, 0) : NULL;
    if (step->number != w->routine->threads || step->number == WARP) {
        const char *mask = team_mask(w, step);
        write_line(w, "__syncwarp(%s);", mask);
        if (vote) define_scalar(w, step, string_format(w->c, "__any_sync(%s, %s)", mask, vote));
    } else if (vote) {
        define_scalar(w, step, string_format(w->c, "__syncthreads_or(%s)", vote));
    } else {
        write_line(w, "__syncthreads();");
    }
}

static void write_exchange(Writer *w, const Step *step) {
    DType t = step->dtype;
    DType moved = dtype_kind(t) == KIND_ADDRESS ? DT_U64 : dtype_bytes(t) < 4 ? DT_I32 : t;
    const char **names = name_lanes(w, step);
    for (int lane = 0; lane < step->lanes; lane++)
        write_line(w, "%s %s = (%s)__shfl_sync(%s, (%s)%s, %s, %d);", c_type(t), names[lane],
                   c_type(t), team_mask(w, step), c_type(moved), operand_lane(w, step, 0, lane),
                   scalar(w, step, 1), (int)step->number);
}

static void write_block(Writer *w, StepList steps);

static void write_if(Writer *w, const Step *step) {
    write_line(w, step->flag ? "if (__builtin_expect(%s, 0)) {" : "if (%s) {", scalar(w, step, 0));
    write_block(w, step->bodies[0]);
    if (step->bodies[1].count) {
        write_line(w, "} else {");
        write_block(w, step->bodies[1]);
    }
    write_line(w, "}");
}

static void write_for(Writer *w, const Step *step) {
    const char *start = scalar(w, step, 0), *end = scalar(w, step, 1), *stride = scalar(w, step, 2);
    const char *counter = new_name(w, "k");
    new_value(w, step)[0] = counter;
    if (step->flag) write_line(w, "#pragma unroll %" PRId64, step->number);
    write_line(w, "for (%s %s = %s; %s < %s; %s += %s) {", c_type(step->dtype), counter, start,
               counter, end, counter, stride);
    write_block(w, step->bodies[0]);
    write_line(w, "}");
}

static void write_attempt(Writer *w, const Step *step) {
    const char *outer = w->attempt, *left = new_name(w, "left");
    new_value(w, step)[0] = left;
    w->attempt = new_name(w, "end");
    write_line(w, "bool %s = true;", left);
    write_line(w, "{");
    write_block(w, step->bodies[0]);
    write_line(w, "    %s = false;", left);
    write_line(w, "}");
    write_line(w, "%s:;", w->attempt);
    w->attempt = outer;
}

static void write_return(Writer *w) {
    if (w->attempt)
        write_line(w, "goto %s;", w->attempt);
    else
        write_line(w, "return;");
}

static void write_step(Writer *w, const Step *step) {
    static const char *const coordinates[] = {
        [GPU_THREAD] = "threadIdx.x", [GPU_BLOCK] = "blockIdx.x", [GPU_BLOCKS] = "gridDim.x"};
    switch (step->kind) {
    case STEP_CONST: set_all_lanes(w, step, c_literal(w->c, step->dtype, step->constant)); break;
    case STEP_OP:
    case STEP_CAST:
    case STEP_GET: write_lanes(w, step); break;
    case STEP_SPLAT: set_all_lanes(w, step, scalar(w, step, 0)); break;
    case STEP_IOTA: write_iota(w, step); break;
    case STEP_LANE: write_lane(w, step); break;
    case STEP_SHUFFLE: write_shuffle(w, step); break;
    case STEP_ANY:
    case STEP_FIRST: write_search(w, step); break;
    case STEP_VAR: write_variable(w, step); break;
    case STEP_SET: write_set(w, step); break;
    case STEP_STACK: break; // Declared at the top.
    case STEP_OFFSET: write_offset(w, step); break;
    case STEP_LOAD:
    case STEP_GATHER: write_load(w, step); break;
    case STEP_STORE:
    case STEP_SCATTER: write_store(w, step); break;
    case STEP_IF: write_if(w, step); break;
    case STEP_FOR: write_for(w, step); break;
    case STEP_BREAK: write_line(w, "if (%s) break;", scalar(w, step, 0)); break;
    case STEP_RETURN: write_return(w); break;
    case STEP_THREAD: define_scalar(w, step, coordinates[step->number]); break;
    case STEP_SHARED: define_scalar(w, step, "td_shared"); break;
    case STEP_BARRIER: write_barrier(w, step); break;
    case STEP_EXCHANGE: write_exchange(w, step); break;
    case STEP_ATOMIC: write_atomic(w, step); break;
    case STEP_PEEK:
        define_scalar(
            w, step,
            string_format(w->c, "*(volatile %s *)%s", c_type(step->dtype), scalar(w, step, 0)));
        break;
    case STEP_ATTEMPT: write_attempt(w, step); break;
    case STEP_PARAM:
    case STEP_DATA:
    case STEP_PREFETCH:
    case STEP_MEMBER:
    case STEP_LOOK_UP:
    case STEP_STEADY:
    case STEP_PICK:
    case STEP_RUNTIME:
    case STEP_CALL:
    case STEP_LAUNCH: diag_internal(w->c, "step %d cannot run on a GPU", step->id);
    }
}

static void write_block(Writer *w, StepList steps) {
    w->depth++;
    VEC_EACH (step, steps) write_step(w, step);
    w->depth--;
}

static void declare_stacks(Writer *w, StepList steps) {
    VEC_EACH (step, steps) {
        if (step->kind == STEP_STACK) {
            const char *name = new_name(w, "stack");
            set_all_lanes(w, step, name);
            write_line(w, "    __align__(16) char %s[%" PRId64 "];", name, step->number);
        }
        for (int i = 0; i < COUNT_OF(step->bodies); i++) declare_stacks(w, step->bodies[i]);
    }
}

void write_kernel(Compiler *c, Text *text, const Routine *routine, const char *name) {
    Writer w = {.c = c, .routine = routine, .text = text};
    w.values = NEW_ARRAY(c, const char **, routine->step_count);
    const char **types = parameter_types(c, routine);
    text_printf(c, text, "extern \"C\" __global__ void __launch_bounds__(%d", routine->threads);
    if (routine->resident_blocks) text_printf(c, text, ", %d", routine->resident_blocks);
    text_printf(c, text, ") %s(", name);
    VEC_EACH (param, routine->params) {
        set_all_lanes(&w, param, new_name(&w, "p"));
        text_printf(c, text, "%s\n        %s %s", param_at ? "," : "", types[param_at],
                    w.values[param->id][0]);
    }
    write_line(&w, ") {");
    declare_stacks(&w, routine->body);
    write_block(&w, routine->body);
    write_line(&w, "}");
}
