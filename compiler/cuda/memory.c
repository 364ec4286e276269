// Loads, stores and atomics in CUDA C, and what can be promised of a kernel's pointers.
#include "cuda/translate.h"

#include <inttypes.h>
#include <string.h>

enum { ADDRESS, MASK }; // The first operands of every access.
enum { WIDEST_BYTES = 16, WORD_BYTES = 4 };

static const char *stored_type(DType t) { return t == DT_BOOL ? "u8" : c_type(t); }

static const char *element(Writer *w, const Step *step, DType t, int lane) {
    bool is_indexed = step->kind == STEP_GATHER || step->kind == STEP_SCATTER;
    const char *position = is_indexed ? operand_lane(w, step, 2, lane)
                                      : string_format(w->c, "%" PRId64, lane * step->number);
    return string_format(w->c, "((%s *)%s)[%s]", stored_type(t), operand_lane(w, step, ADDRESS, 0),
                         position);
}

static const char *guard(Writer *w, const Step *step, int lane) {
    const char *mask = optional_lane(w, step, MASK, lane);
    return mask ? string_format(w->c, "if (%s) ", mask) : "";
}

// The lanes that one instruction moves, as one of CUDA's vector types. Its members are the elements
// or, for narrow ones, words that hold several.
typedef struct {
    int lanes, member_lanes;
    const char *type;
} Pack;

static const char *member_type(DType t) {
    switch (t) {
    case DT_I32: return "int";
    case DT_I64: return "longlong";
    case DT_U64: return "ulonglong";
    case DT_F32: return "float";
    case DT_F64: return "double";
    default: return "uint";
    }
}

static bool is_wide(Writer *w, const Step *step, const Step *value) {
    bool is_dense = (step->kind == STEP_LOAD || step->kind == STEP_STORE) && step->number == 1;
    if (!step->flag || !is_dense || dtype_kind(value->dtype) == KIND_ADDRESS) return false;
    for (int lane = 1; lane < value->lanes; lane++)
        if (optional_lane(w, step, MASK, lane) != optional_lane(w, step, MASK, 0)) return false;
    return value->lanes > 1;
}

static Pack pack_of(Compiler *c, const Step *value) {
    int bytes = dtype_bytes(value->dtype);
    int lanes = value->lanes * bytes < WIDEST_BYTES ? value->lanes : WIDEST_BYTES / bytes;
    if (lanes * bytes < WORD_BYTES) return (Pack){lanes, lanes, "ushort1"};
    int member_lanes = bytes < WORD_BYTES ? WORD_BYTES / bytes : 1;
    return (Pack){lanes, member_lanes,
                  string_format(c, "%s%d", member_type(value->dtype), lanes / member_lanes)};
}

static const char *pack_at(Writer *w, const Step *step, Pack pack, int lane) {
    return string_format(w->c, "((%s *)%s)[%d]", pack.type, operand_lane(w, step, ADDRESS, 0),
                         lane / pack.lanes);
}

static const char *unpacked(Compiler *c, const char *name, Pack pack, DType t, int lane) {
    const char *member = string_format(c, "%s.%c", name, "xyzw"[lane / pack.member_lanes]);
    if (pack.member_lanes == 1) return member;
    int shift = 8 * dtype_bytes(t) * (lane % pack.member_lanes);
    return string_format(c, "%s(%s >> %d)", stored_type(t), member, shift);
}

static void write_read(Writer *w, const char *type, const char *name, const char *condition,
                       const char *place) {
    if (*condition)
        write_line(w, "%s %s = {}; %s%s = %s;", type, name, condition, name, place);
    else
        write_line(w, "%s %s = %s;", type, name, place);
}

void write_load(Writer *w, const Step *step) {
    DType t = step->dtype;
    const char **names = name_lanes(w, step);
    if (!is_wide(w, step, step)) {
        for (int lane = 0; lane < step->lanes; lane++)
            write_read(w, c_type(t), names[lane], guard(w, step, lane), element(w, step, t, lane));
        return;
    }
    Pack pack = pack_of(w->c, step);
    for (int first = 0; first < step->lanes; first += pack.lanes) {
        const char *name = new_name(w, "w");
        write_read(w, pack.type, name, guard(w, step, 0), pack_at(w, step, pack, first));
        for (int i = 0; i < pack.lanes; i++)
            write_read(w, c_type(t), names[first + i], "", unpacked(w->c, name, pack, t, i));
    }
}

static const char *packed(Compiler *c, const char **lanes, Pack pack, DType t) {
    Text text = {0};
    int bits = 8 * dtype_bytes(t);
    for (int i = 0; i < pack.lanes; i++) {
        int place = i % pack.member_lanes;
        text_printf(c, &text, "%s", place ? " | " : i ? ", " : "");
        if (pack.member_lanes == 1)
            text_printf(c, &text, "%s", lanes[i]);
        else
            text_printf(c, &text, "(u32)(u%d)%s << %d", bits, lanes[i], bits * place);
    }
    return text_string(&text);
}

void write_store(Writer *w, const Step *step) {
    int operand = step->kind == STEP_SCATTER ? 3 : 2;
    operand_lane(w, step, operand, 0);
    const Step *value = step->operands.items[operand];
    const char **lanes = w->values[value->id];
    if (!is_wide(w, step, value)) {
        for (int lane = 0; lane < value->lanes; lane++)
            write_line(w, "%s%s = %s;", guard(w, step, lane), element(w, step, value->dtype, lane),
                       lanes[lane]);
        return;
    }
    Pack pack = pack_of(w->c, value);
    for (int first = 0; first < value->lanes; first += pack.lanes)
        write_line(w, "%s%s = make_%s(%s);", guard(w, step, 0), pack_at(w, step, pack, first),
                   pack.type, packed(w->c, lanes + first, pack, value->dtype));
}

void write_atomic(Writer *w, const Step *step) {
    const char *address = operand_lane(w, step, 0, 0), *x = operand_lane(w, step, 1, 0);
    DType t = step->operands.items[1]->dtype;
    bool adds = step->op == OP_ADD;
    if (!dtype_is_integer(t) || dtype_bytes(t) < WORD_BYTES || (!adds && step->op != OP_MAX))
        diag_internal(w->c, "there is no atomic %s of %s", op_info[step->op].name, dtype_name(t));
    const char *type = c_type(adds && t == DT_I64 ? DT_U64 : t);
    const char *call = string_format(w->c, "atomic%s((%s *)%s, (%s)%s)", adds ? "Add" : "Max", type,
                                     address, type, x);
    if (step->lanes)
        write_read(w, c_type(t), name_lanes(w, step)[0], "", call);
    else
        write_line(w, "%s;", call);
}

typedef enum { ONLY_READ, WRITTEN, UNKNOWN } Usage; // Each is worse than the last.

typedef struct {
    const Step **bases; // By step id: the parameter that an address is an offset from, or NULL.
    Usage *usages;      // By the parameter's id.
    bool has_barrier;
} Pointers;

static Usage usage_as(const Step *step, int operand) {
    StepKind kind = step->kind;
    if (operand != ADDRESS) return UNKNOWN;
    if (kind == STEP_OFFSET || kind == STEP_LOAD || kind == STEP_GATHER) return ONLY_READ;
    return kind == STEP_STORE || kind == STEP_SCATTER ? WRITTEN : UNKNOWN;
}

static void follow_pointers(Pointers *p, StepList steps) {
    VEC_EACH (step, steps) {
        p->has_barrier |= step->kind == STEP_BARRIER;
        VEC_EACH (operand, step->operands) {
            const Step *base =
                operand && operand->owner == step->owner ? p->bases[operand->id] : NULL;
            if (!base) continue;
            Usage usage = usage_as(step, operand_at);
            if (usage > p->usages[base->id]) p->usages[base->id] = usage;
            if (step->kind == STEP_OFFSET) p->bases[step->id] = base;
        }
        for (int i = 0; i < COUNT_OF(step->bodies); i++) follow_pointers(p, step->bodies[i]);
    }
}

// Memory that is written has only one parameter. But `restrict` would also tell the compiler that
// other threads leave it alone, so that it may move an access past a barrier.
const char **parameter_types(Compiler *c, const Routine *routine) {
    Pointers p = {.bases = NEW_ARRAY(c, const Step *, routine->step_count),
                  .usages = NEW_ARRAY(c, Usage, routine->step_count)};
    VEC_EACH (param, routine->params) p.bases[param->id] = param;
    follow_pointers(&p, routine->body);
    const char **types = NEW_ARRAY(c, const char *, routine->params.count);
    VEC_EACH (param, routine->params) {
        Usage usage = param->dtype == DT_PTR ? p.usages[param->id] : UNKNOWN;
        types[param_at] = usage == ONLY_READ                   ? "const char *__restrict__"
                          : usage == WRITTEN && !p.has_barrier ? "char *__restrict__"
                                                               : c_type(param->dtype);
    }
    return types;
}
