// Values are only kept while the program is checked. They are put in words when they are asked for,
// by which time their devices are settled.
#include "elaborate/inspect.h"

#include "elaborate/internal.h"

enum { MOST_TYPES = 4, MOST_ITEMS_SHOWN = 8 };

void program_observe(Program *program) { program->observes = true; }

const SyntaxTree *program_syntax(const Program *program) {
    return program->modules.items[0]->syntax;
}

void observe(Elab *e, Span at, const Val *value) {
    Program *p = e->program;
    if (p->observes && value && at.source == program_syntax(p)->source)
        VEC_PUSH(p->c, p->observations, ((Observation){at, value, e}));
}

static const char *full_type(Elab *e, const Val *v, int depth) {
    if (v->kind == VAL_TENSOR && v->is_weak)
        return words(e, v->is_constant ? "%t = %n, weak" : "%t, weak", v, v);
    if (v->kind == VAL_TENSOR)
        return words(e, "%t on %s", v, v->device ? device_description(e, v->device) : "cpu");
    if (v->kind == VAL_LIST && v->items.count && v->items.items[0]->is_weak)
        return words(e, "%v", v);
    if (v->kind == VAL_LIST && v->items.count)
        return words(e, "list[%s, %d]", full_type(e, v->items.items[0], depth + 1), v->items.count);
    if ((v->kind != VAL_TUPLE && v->kind != VAL_STRUCT) || depth > 2) return words(e, "%t", v);
    Text items = {0};
    for (int i = 0; i < v->items.count && i < MOST_ITEMS_SHOWN; i++)
        text_printf(e->c, &items, "%s%s%s", i ? ", " : "",
                    v->kind == VAL_STRUCT ? words(e, "%s: ", item_name(e, v, i)) : "",
                    full_type(e, v->items.items[i], depth + 1));
    return words(e, "%s(%s%s)", v->kind == VAL_STRUCT ? v->layout->name : "", text_string(&items),
                 v->items.count > MOST_ITEMS_SHOWN ? ", ..." : "");
}

static void add_observation(Insight *insight, const Observation *seen) {
    Elab *e = seen->e;
    ValList leaves = tree_leaves(e, seen->value);
    VEC_EACH (leaf, leaves) {
        insight->is_data &= leaf->kind <= VAL_GENERATOR;
        insight->is_literal &= leaf->is_weak || leaf->is_constant || !has_contents(leaf);
    }
    insight->has_effects |= (e->b->function->body->traits & HAS_EFFECTS) != 0;
    const char *type = full_type(e, seen->value, 0);
    VEC_EACH (earlier, insight->types)
        if (same_name(earlier, type)) return;
    VEC_PUSH(e->c, insight->types, type);
}

Insight program_insight(Program *program, uint32_t start, uint32_t end) {
    Insight insight = {.is_data = true, .is_literal = true};
    Span *best = &insight.at;
    VEC_EACH (seen, program->observations) {
        bool is_smaller = !best->source || seen.at.end - seen.at.start < best->end - best->start;
        if (seen.at.start <= start && end <= seen.at.end && is_smaller) *best = seen.at;
    }
    VEC_EACH (seen, program->observations)
        if (seen.at.start == best->start && seen.at.end == best->end &&
            insight.types.count < MOST_TYPES)
            add_observation(&insight, &seen);
    return insight;
}

static void add_globals(Program *p, const Module *m, DefinitionList *list) {
    VEC_EACH (g, m->globals) {
        if (is_hidden(g)) continue;
        const Global *origin = global_origin(p, g);
        VEC_PUSH(p->c, *list, ((Definition){origin->name, origin->item}));
    }
}

DefinitionList program_definitions(Program *p, const char *qualifier) {
    DefinitionList list = {0};
    Module *main_file = p->modules.items[0];
    const Global *import = qualifier ? module_global(main_file, qualifier) : NULL;
    if (import && import->item->kind == ITEM_IMPORT) {
        add_globals(p, imported_module(p, main_file, import->item), &list);
    } else if (qualifier && !import && is_library_module(qualifier)) {
        add_globals(p, library_module(p, qualifier), &list);
    } else if (!qualifier) {
        add_globals(p, main_file, &list);
        add_globals(p, core_module(p), &list);
        Words builtins = builtin_names(p->c);
        VEC_EACH (name, builtins) VEC_PUSH(p->c, list, (Definition){.name.text = name});
    }
    return list;
}
