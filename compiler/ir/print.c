// One line an instruction, with blocks indented. Constants and indices are shown where they are
// used, and have no line of their own.
//
// Names in the source need not be unique, so a named value is listed with its number, as in `i.7`.
#include "ir/print.h"

#include "base/text.h"
#include "ir/nest.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    Compiler *c;
    Text text;
    ValueList parameters;
    Algebra listed; // Holds the indices over `doubles`.
    Map doubles;    // For each value, a copy that bears its name in the listing.
} Printer;

#define PUT(p, ...) text_printf((p)->c, &(p)->text, __VA_ARGS__)
#define AS_NAME(tag, name) name,

const char *instr_kind_name(InstrKind kind) {
    static const char *const names[] = {INSTR_KINDS(AS_NAME)};
    return names[kind];
}

static const char *combine_name(Combine how) {
    static const char *const names[] = {COMBINES(AS_NAME)};
    return names[how];
}

// The copy has no range, so that the algebra leaves indices over it as they are.
static Value *listed_value(Printer *p, const Value *value) {
    Value *copy = map_get(&p->doubles, value);
    if (copy) return copy;
    copy = NEW(p->c, Value);
    *copy = (Value){.id = value->id, .type = value->type, .block = value->block};
    bool is_argument = !value->def && value->block && !value->block->owner;
    if (!value->name)
        copy->name = string_format(p->c, "%%%d", value->id);
    else if (is_argument && !strchr(value->name, ' '))
        copy->name = value->name;
    else
        copy->name = string_format(p->c, "%s.%d", value->name, value->id);
    map_put(p->c, &p->doubles, value, copy);
    return copy;
}

static const Index *listed_index(void *data, Value *value) {
    Printer *p = data;
    return index_var(&p->listed, listed_value(p, value));
}

static const char *index_listing(Printer *p, const Index *x) {
    return index_text(p->c, index_rewrite(&p->listed, x, listed_index, p));
}

static void print_subscripts(Printer *p, const Index *const *items, int count) {
    for (int i = 0; i < count; i++) PUT(p, "%s%s", i ? ", " : "[", index_listing(p, items[i]));
    if (count) PUT(p, "]");
}

static void print_string(Printer *p, const char *text) {
    PUT(p, "\"");
    for (; *text; text++) {
        if (*text == '\n')
            PUT(p, "\\n");
        else
            PUT(p, "%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
    }
    PUT(p, "\"");
}

static void print_constant(Printer *p, const Instr *instr, DType t) {
    Scalar x = instr->constant;
    if (t == DT_STR)
        print_string(p, instr->text);
    else if (t == DT_BOOL)
        PUT(p, "%s", x.i ? "true" : "false");
    else if (dtype_is_float(t))
        PUT(p, "%.*g", t == DT_F64 ? 17 : 9, x.f);
    else
        PUT(p, t == DT_U64 ? "%" PRIu64 : "%" PRId64, x.i);
}

static void print_use(Printer *p, const Value *value) {
    const Instr *def = value->def;
    if (!def || !instr_is_symbolic(def))
        PUT(p, "%s", listed_value(p, value)->name);
    else if (def->kind == IR_CONST)
        print_constant(p, def, value->type.dtype);
    else
        PUT(p, def->kind == IR_INDEX ? "(%s)" : "(%s >= 0)",
            index_listing(p, def->indices.items[0]));
}

static void print_uses(Printer *p, ValueList values) {
    for (int i = 0; i < values.count; i++) {
        PUT(p, i ? ", " : " ");
        print_use(p, values.items[i]);
    }
}

static void print_definition(Printer *p, const Value *value) {
    PUT(p, "%s: %s", listed_value(p, value)->name, dtype_name(value->type.dtype));
    print_subscripts(p, value->type.sizes, value->type.rank);
}

static void print_definitions(Printer *p, ValueList values, int first) {
    for (int i = first; i < values.count; i++) {
        if (i > first) PUT(p, ", ");
        print_definition(p, values.items[i]);
    }
}

static void print_instr(Printer *p, const Instr *instr, int indent);

static void print_yields(Printer *p, const Block *block) {
    const Instr *owner = block->owner;
    PUT(p, owner ? "yield" : "return");
    for (int i = 0; i < block->yields.count; i++) {
        PUT(p, i ? ", " : " ");
        if (owner && i < owner->combines.count)
            PUT(p, "%s ", combine_name(owner->combines.items[i]));
        if (owner && owner->kind == IR_LOOP && i == 0) PUT(p, "again ");
        print_use(p, block->yields.items[i]);
    }
}

static void print_block(Printer *p, const Block *block, int indent) {
    PUT(p, " {\n");
    VEC_EACH (instr, block->instrs)
        if (!instr_is_symbolic(instr)) print_instr(p, instr, indent + 2);
    if (block->yields.count) {
        PUT(p, "%*s", indent + 2, "");
        print_yields(p, block);
        PUT(p, "\n");
    }
    PUT(p, "%*s}", indent, "");
}

// What follows `nest` or `loop`.
static void print_steps(Printer *p, const Instr *instr) {
    PUT(p, " %s", listed_value(p, nest_axis(instr))->name);
    if (instr->indices.count) PUT(p, " < %s", index_listing(p, nest_extent(instr)));
    if (instr->indices.count > 1) PUT(p, " by %s", index_listing(p, instr->indices.items[1]));
    if (instr->flag) PUT(p, instr->kind == IR_NEST ? " stored" : " alone");
    if (!instr->operands.count) return;
    PUT(p, " with ");
    print_definitions(p, instr->blocks[0]->params, 1);
    PUT(p, " from");
    print_uses(p, instr->operands);
}

static void print_element(Printer *p, const Instr *instr) {
    print_use(p, instr->operands.items[0]);
    print_subscripts(p, instr->indices.items, instr->indices.count);
}

static void print_action(Printer *p, const Instr *instr) {
    if (instr->kind == IR_READ || instr->kind == IR_PREFETCH) {
        if (instr->kind == IR_PREFETCH) PUT(p, "prefetch ");
        print_element(p, instr);
        return;
    }
    if (instr->kind == IR_WRITE || instr->kind == IR_ADD_TO) {
        print_element(p, instr);
        PUT(p, instr->flag || instr->kind == IR_ADD_TO ? " += " : " := ");
        print_use(p, instr->operands.items[1]);
        if (instr->is_distinct) PUT(p, " distinct");
        return;
    }
    PUT(p, "%s", instr->kind == IR_OP ? op_info[instr->op].name : instr_kind_name(instr->kind));
    if (instr->kind == IR_NEST || instr->kind == IR_LOOP) {
        print_steps(p, instr);
        return;
    }
    print_uses(p, instr->operands);
    if (instr->kind == IR_UPDATE)
        PUT(p, " as %s", listed_value(p, instr->blocks[0]->params.items[0])->name);
    if (instr->kind == IR_SORT)
        PUT(p, " from %s to %s", index_listing(p, instr->indices.items[0]),
            index_listing(p, instr->indices.items[1]));
    if ((instr->kind == IR_ARGSORT || instr->kind == IR_SORT) && instr->flag) PUT(p, " descending");
    if (instr->kind == IR_MARK && instr->flag) PUT(p, " stopped");
    if (instr->kind == IR_DERIVE && instr->flag) PUT(p, " forward");
    for (int side = 0; instr->kind == IR_RULE && side < 2; side++) {
        PUT(p, side ? " or " : " with ");
        print_definitions(p, instr->blocks[side]->params, 0);
    }
    if (instr->text) {
        PUT(p, " ");
        print_string(p, instr->text);
    }
}

static void print_placement(Printer *p, const Placement *placement) {
    if (!placement_is_gpu(placement)) return;
    PUT(p, " on cuda");
    if (placement->gpu == GPU_NUMBERED) PUT(p, ":%d", placement->number);
    if (placement->gpu == GPU_OF_OPERANDS) PUT(p, ":?%d", placement->number);
    if (placement->gpu == GPU_OF_PARAMETER)
        PUT(p, ":%s", listed_value(p, p->parameters.items[placement->number])->name);
}

static void print_instr(Printer *p, const Instr *instr, int indent) {
    PUT(p, "%*s", indent, "");
    print_definitions(p, instr->results, 0);
    if (instr->results.count) PUT(p, " = ");
    print_action(p, instr);
    if (instr->kind == IR_TRANSFER && instr->flag) PUT(p, " pinned");
    bool is_inner = instr->parent->owner && outermost_nest(instr->parent->owner);
    if (!is_inner) print_placement(p, instr->placement);
    if (instr->blocks[0]) print_block(p, instr->blocks[0], indent);
    if (instr->blocks[1]) {
        PUT(p, " else");
        print_block(p, instr->blocks[1], indent);
    }
    PUT(p, "\n");
}

const char *ir_text(const Function *f) {
    Compiler *c = f->algebra->c;
    Printer p = {.c = c,
                 .parameters = f->body->params,
                 .listed = {.c = c, .value_count = f->algebra->value_count}};
    PUT(&p, "fn %s(", f->name);
    for (int i = 0; i < f->body->params.count; i++) {
        if (i) PUT(&p, ", ");
        VEC_EACH (writable, f->writable)
            if (writable == f->body->params.items[i]) PUT(&p, "inout ");
        print_definition(&p, f->body->params.items[i]);
        print_placement(&p, f->body->params.items[i]->placement);
    }
    PUT(&p, ")");
    print_block(&p, f->body, 0);
    PUT(&p, "\n");
    if (f->for_fewer)
        PUT(&p, "\n# For a batch of up to %lld:\n%s", (long long)f->for_fewer->most_rows,
            ir_text(f->for_fewer));
    return text_string(&p.text);
}
