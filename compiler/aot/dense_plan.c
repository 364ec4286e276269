// Works out a function's dense form: its C parameters, and how every size follows from them.
//
// The elaborator has given each tensor parameter its declared sizes, as indices over the entry's
// own size parameters. Those that the indices mention become C parameters, and the rest is
// arithmetic for the runtime to do. A result's sizes must be of the same kind, or the caller could
// not know them.
#include "aot/export.h"

#include "base/text.h"

#include <string.h>

typedef struct {
    Compiler *c;
    const Executable *e;
    ValueList params, results;
    DensePlan plan;
    Map numbers; // For an integer that the caller passes, the address of its position.
} Planner;

static const Parameter *parameter_at(const Planner *p, int i) {
    return &p->e->function->parameters.items[i];
}

static int add_parameter(Planner *p, DenseParameter parameter) {
    VEC_PUSH(p->c, p->plan.parameters, parameter);
    return p->plan.parameters.count - 1;
}

static void set_number(Planner *p, const Value *value, int number) {
    map_put(p->c, &p->numbers, value, compiler_copy(p->c, &number, sizeof number));
}

// Each result takes a slot, and one more for each axis.
static int result_slot(const Planner *p, int position) {
    int slot = position;
    for (int i = 0; i < position; i++) slot += p->results.items[i]->type.rank;
    return slot;
}

static void add_argument(Planner *p, int i) {
    const Tree *outline = p->e->outlines[i];
    const Parameter *parameter = parameter_at(p, i);
    const char *name = parameter->declared->field;
    bool is_string = outline->kind == TREE_STRING;
    if (outline->kind != TREE_TENSOR && (!is_string || parameter->is_inout)) {
        p->plan.obstacle = string_format(p->c, "`%s` is not a tensor", name);
        return;
    }
    if (outline->device == DEVICE_CUDA) {
        p->plan.obstacle = string_format(p->c, "`%s` is on a GPU", name);
        return;
    }
    DenseValue value = {.name = name, .parameter = i, .argument_slot = outline->position};
    value.dtype = is_string ? DT_STR : outline->dtype;
    value.rank = is_string ? 0 : outline->rank;
    value.result_slot =
        parameter->is_inout ? result_slot(p, p->e->entry.final_values[i]->position) : -1;
    bool is_address = value.rank || parameter->is_inout;
    value.number = add_parameter(
        p, (DenseParameter){name, (DType)value.dtype, is_address, parameter->is_inout, NULL});
    if (!is_address && dtype_is_integer((DType)value.dtype))
        set_number(p, p->params.items[outline->position], value.number);
    VEC_PUSH(p->c, p->plan.values, value);
}

static Type argument_type(const Planner *p, const DenseValue *value) {
    return p->params.items[value->argument_slot + value->rank]->type;
}

// A size that has no name is called "x.shape[0]", and one that is a parameter, as in
// `(n: i64, x: f32[n])`, has that parameter's name.
static void add_size(Planner *p, const Value *size) {
    if (map_get(&p->numbers, size)) return;
    VEC_EACH (known, p->plan.parameters) {
        if (strcmp(known.name, size->name) != 0 || known.is_address) continue;
        set_number(p, size, known_at);
        return;
    }
    char *name = compiler_copy(p->c, size->name, strlen(size->name) + 1);
    for (char *at = name; (at = strpbrk(at, ".[]"));) *at = *at == ']' ? '\0' : '_';
    set_number(p, size, add_parameter(p, (DenseParameter){.name = name, .dtype = DT_I64}));
}

static void add_sizes(Planner *p, Type type) {
    for (int axis = 0; axis < type.rank; axis++)
        for (int i = 0; i < type.sizes[axis]->value_count; i++)
            add_size(p, type.sizes[axis]->values[i]);
}

static void add_result(Planner *p, const Tree *tree, const char *name) {
    if (tree->kind == TREE_TUPLE) {
        VEC_EACH (child, tree->children)
            add_result(p, child, string_format(p->c, "%s_%d", name, child_at));
    } else if (tree->kind == TREE_TENSOR && tree->device == DEVICE_CUDA) {
        p->plan.obstacle = "its result is on a GPU";
    } else if (tree->kind == TREE_TENSOR) {
        DenseValue value = {.name = name, .parameter = -1, .argument_slot = -1};
        value.dtype = tree->dtype;
        value.rank = tree->rank;
        value.result_slot = result_slot(p, tree->position);
        value.number = add_parameter(p, (DenseParameter){name, tree->dtype, true, true, NULL});
        VEC_PUSH(p->c, p->plan.values, value);
    } else if (tree->kind != TREE_NONE) {
        p->plan.obstacle = "its result is not a tensor or a tuple of tensors";
    }
}

static int add_step(Planner *p, SizeOp op, int left, int right, int64_t constant) {
    SizeStep *step = NEW(p->c, SizeStep);
    step->op = op, step->left = left, step->right = right, step->constant = constant;
    VEC_PUSH(p->c, p->plan.steps, *step);
    return p->plan.parameters.count + p->plan.steps.count - 1;
}

static int constant_number(Planner *p, int64_t n) { return add_step(p, SIZE_CONST, 0, 0, n); }

// -1 stands for an operand that is not there yet.
static int combine(Planner *p, SizeOp op, int left, int right) {
    return left < 0 ? right : add_step(p, op, left, right, 0);
}

static int index_number(Planner *p, const Index *x);

// A narrower integer is widened before it serves as a size.
static int value_number(Planner *p, Value *value) {
    const Instr *cast = value_def(value, IR_CAST);
    const int *number = map_get(&p->numbers, cast ? cast->operands.items[0] : value);
    if (number && !value->name) value->name = p->plan.parameters.items[*number].name;
    if (number) return *number;
    p->plan.obstacle = "the size of its result is known only once it has run";
    return 0;
}

static int atom_number(Planner *p, const Atom *atom) {
    static const SizeOp ops[] = {[ATOM_DIV] = SIZE_DIV,
                                 [ATOM_MOD] = SIZE_MOD,
                                 [ATOM_MIN] = SIZE_LESSER,
                                 [ATOM_MAX] = SIZE_GREATER};
    if (atom->kind == ATOM_VALUE) return value_number(p, atom->value);
    int left = index_number(p, atom->left);
    return combine(p, ops[atom->kind], left, index_number(p, atom->right));
}

static int index_number(Planner *p, const Index *x) {
    int sum = x->constant || !x->term_count ? constant_number(p, x->constant) : -1;
    for (const Term *term = x->terms; term < x->terms + x->term_count; term++) {
        int product = term->coefficient == 1 ? -1 : constant_number(p, term->coefficient);
        for (int i = 0; i < term->degree; i++)
            product = combine(p, SIZE_MUL, product, atom_number(p, term->atoms[i]));
        sum = combine(p, SIZE_ADD, sum, product);
    }
    return sum;
}

static Type result_type(const Planner *p, const DenseValue *value) {
    int position = 0;
    while (result_slot(p, position) != value->result_slot) position++;
    return p->results.items[position]->type;
}

static void find_sizes(Planner *p, DenseValue *value) {
    bool is_result = value->parameter < 0;
    Type type = is_result ? result_type(p, value) : argument_type(p, value);
    Text shape = {0};
    text_printf(p->c, &shape, "%s", dtype_name(type.dtype));
    for (int axis = 0; axis < type.rank; axis++) {
        value->sizes[axis] = index_number(p, type.sizes[axis]);
        text_printf(p->c, &shape, "%s%s%s", axis ? ", " : "[", index_text(p->c, type.sizes[axis]),
                    axis + 1 == type.rank ? "]" : "");
    }
    if (is_result) p->plan.parameters.items[value->number].shape = text_string(&shape);
}

DensePlan plan_dense_form(Compiler *c, const Executable *e) {
    const Block *body = e->entry.function->body;
    Planner p = {.c = c, .e = e, .params = body->params, .results = body->yields};
    for (int i = 0; i < e->function->parameters.count && !p.plan.obstacle; i++)
        if (e->outlines[i]) add_argument(&p, i);
    VEC_EACH (value, p.plan.values) add_sizes(&p, argument_type(&p, &value));
    if (e->entry.result && !p.plan.obstacle) add_result(&p, e->entry.result, "out");
    for (int i = 0; i < p.plan.values.count && !p.plan.obstacle; i++)
        find_sizes(&p, &p.plan.values.items[i]);
    return p.plan.obstacle ? (DensePlan){.obstacle = p.plan.obstacle} : p.plan;
}
