// --check-nan: tests each float that leaves the user's expression that made it. All that a library
// function does has the place of its call, so a NaN which it makes and then discards goes
// unremarked.
//
// Values are tested as soon as they are made. Once derivatives exist, the pass runs again and tests
// as late as it can, so that a NaN which was there before has already stopped the program.
#include "ir/rewrite.h"
#include "transform/passes.h"

typedef struct {
    const Function *f;
    bool *is_listed;
    Map tests;          // For an instruction, a ValueList to test after it.
    InstrList finished; // By the depth of each open block, its last instruction so far.
    bool has_derivative;
} Survey;

// Data that holds a NaN is no fault: what computes with it is.
static bool is_computed(const Value *value) {
    if (!value->def || !dtype_is_float(value->type.dtype)) return false;
    InstrKind kind = value->def->kind;
    return kind == IR_OP || kind == IR_NEST || kind == IR_UPDATE || kind == IR_LOOP ||
           kind == IR_IF || kind == IR_NARROW || kind == IR_RULE || kind == IR_CAST;
}

static void note_use(Survey *s, Value *value, const Instr *user) {
    if (!is_computed(value) || s->is_listed[value_slot(s->f, value)]) return;
    Span at = value->def->at;
    if (user && user->at.source == at.source && user->at.start == at.start &&
        user->at.end == at.end)
        return;
    s->is_listed[value_slot(s->f, value)] = true;
    Compiler *c = s->f->algebra->c;
    const Instr *after =
        s->f->nan_checks == NANS_IN_VALUES ? value->def : s->finished.items[value->block->depth];
    if (!map_get(&s->tests, after)) map_put(c, &s->tests, after, NEW(c, ValueList));
    ValueList *tests = map_get(&s->tests, after);
    VEC_PUSH(c, *tests, value);
}

static void survey_block(Survey *s, const Block *block) {
    while (s->finished.count <= block->depth) VEC_PUSH(s->f->algebra->c, s->finished, NULL);
    VEC_EACH (instr, block->instrs) {
        s->has_derivative |= instr->kind == IR_DERIVE;
        VEC_EACH (operand, instr->operands) note_use(s, operand, instr);
        for (int i = 0; i < 2 && instr->blocks[i]; i++) survey_block(s, instr->blocks[i]);
        s->finished.items[block->depth] = instr;
    }
    VEC_EACH (value, block->yields) note_use(s, value, block->owner);
}

static void add_test(Rewriter *r, const Value *old) {
    Builder *b = &r->b;
    rewrite_locate(r, old->def);
    Value *value = rewrite_value(r, old);
    Grid grid = ir_begin_grid(b, value->type.rank, value->type.sizes);
    Value *element = ir_read(b, value, grid.axes);
    Value *is_clean = ir_end_grid(b, &grid, ir_binary(b, OP_EQ, element, element), COMBINE_MIN);
    ir_check(b, is_clean,
             r->from->nan_checks == NANS_IN_VALUES
                 ? "this gives NaN"
                 : "the derivative of this gives NaN\nan infinite derivative further on, as that "
                   "of `sqrt` at 0, gives NaN when it meets a 0",
             (ValueList){0});
}

static bool visit(Rewriter *r, const Instr *instr) {
    const ValueList *tests = map_get(&((Survey *)r->pass)->tests, instr);
    if (!tests) return false;
    rewrite_copy(r, instr);
    VEC_EACH (value, *tests) add_test(r, value);
    return true;
}

Function *check_nans(const Function *f) {
    if (f->nan_checks == NANS_UNCHECKED) return (Function *)f;
    Survey s = {.f = f, .is_listed = VALUE_TABLE(f, bool)};
    survey_block(&s, f->body);
    Rewriter r = rewrite_begin(f, visit, &s);
    Function *checked = rewrite_end(&r);
    checked->nan_checks = s.has_derivative ? NANS_IN_DERIVATIVES : NANS_UNCHECKED;
    return checked;
}
