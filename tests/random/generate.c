// Grows a sketch one rule at a time. A rule's operands are matched against the values so far, the
// latest first, and become new parameters where none fits. A step that would make a size negative
// or cost the evaluator too much is dropped.
//
// A *nested* step applies its rule to each row `z` of its operands, inside a map or a loop, so that
// every form is also met within every kind of region. A *derived* step gives a derivative of all
// that by its first operand.
#include "rules.h"
#include "sketch.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 4, MAX_ELEMENTS = 200000, MAX_WORK = 1000000, MAX_TRIES = 200 };

// What the names in a signature stand for.
typedef struct {
    const char *sizes[26];
    Shape pack;
    bool has_pack;
} Bindings;

typedef struct {
    Compiler *c;
    uint64_t state;
    Sketch sketch;
    DType usual_dtype;
    DataKind usual_data;

    // The step under way.
    Bindings bound;
    DType t, u;
    const char *operands[MAX_OPERANDS];
    int operand_count;
    bool is_valid, is_nested, is_derived;
    const char *input; // What a derived step calls `d`, and its shape.
    Shape input_shape;
    Text rows; // Statements that name the current row of each operand.
} Generator;

// A type in a signature, split at its commas.
typedef struct {
    const char *dtype, *axes[SKETCH_RANK + 2];
    int count;
} Pattern;

static int below(Generator *g, int limit) {
    return (int)(random_next(&g->state) % (unsigned)limit);
}
static bool percent(Generator *g, int chance) { return below(g, 100) < chance; }
#define PICK(g, array) ((array)[below(g, COUNT_OF(array))])

static int type_class(DType t) {
    if (t == DT_BOOL) return BOOLS;
    return dtype_is_float(t) ? FLOATS : INTEGERS;
}

static DType random_dtype(Generator *g, int types) {
    DType t = g->usual_dtype;
    if (percent(g, 20)) t = (DType)below(g, ELEMENT_DTYPE_COUNT);
    while (!(type_class(t) & types)) t = (DType)below(g, ELEMENT_DTYPE_COUNT);
    return t;
}

// Sizes.

static const char *random_size(Generator *g) {
    static const char *const constants[] = {"1", "2", "3", "3", "4", "8", "16"};
    if (percent(g, 15)) return PICK(g, constants);
    return string_copy(g->c, &SIZE_NAMES[below(g, SIZE_COUNT)], 1);
}

// The size that `letter` stands for, fit to be an operand. A free letter is bound at random.
static const char *size_of_letter(Generator *g, char letter) {
    const char **size = &g->bound.sizes[letter - 'a'];
    if (!*size) *size = random_size(g);
    return strpbrk(*size, "+-*/") ? string_format(g->c, "(%s)", *size) : *size;
}

static const char *substituted(Generator *g, const char *size) {
    Text text = {0};
    for (const char *at = size; *at; at++)
        text_printf(g->c, &text, "%s",
                    islower(*at) ? size_of_letter(g, *at) : string_copy(g->c, at, 1));
    if (islower(size[0]) && !size[1]) return g->bound.sizes[size[0] - 'a'];
    int64_t value = sketch_size(&g->sketch, text.chars);
    g->is_valid &= value >= 0;
    return strpbrk(text.chars, SIZE_NAMES) || value < 0 ? text.chars
                                                        : string_format(g->c, "%" PRId64, value);
}

static double element_count(const Generator *g, const Shape *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = sketch_size(&g->sketch, shape->sizes[axis]);
        count *= size ? (double)size : 1;
    }
    return count;
}

// Signatures.

static Pattern parse_pattern(Generator *g, const char *word, bool has_rows) {
    char *rest = (char *)string_format(g->c, "%s", word);
    Pattern pattern = {.dtype = strsep(&rest, "[")};
    if (has_rows) pattern.axes[pattern.count++] = "z";
    for (const char *axis; (axis = strsep(&rest, ",]")) && *axis;)
        pattern.axes[pattern.count++] = axis;
    return pattern;
}

static DType pattern_dtype(const Generator *g, const Pattern *pattern) {
    for (int t = 0; t < ELEMENT_DTYPE_COUNT; t++)
        if (!strcmp(pattern->dtype, dtype_name((DType)t))) return (DType)t;
    if (pattern->dtype[0] == 'U') return g->u;
    bool widens = pattern->dtype[0] == 'S' && !dtype_is_float(g->t) && g->t != DT_U64;
    return widens ? DT_I64 : g->t;
}

static void append_axis(Generator *g, Shape *shape, const char *size) {
    g->is_valid &= shape->rank < SKETCH_RANK;
    if (g->is_valid) shape->sizes[shape->rank++] = size;
}

static Shape instantiate(Generator *g, const Pattern *pattern) {
    Shape shape = {.dtype = pattern_dtype(g, pattern)}, *pack = &g->bound.pack;
    for (int i = 0; i < pattern->count; i++) {
        char first = pattern->axes[i][0];
        if (first != '.' && first != '~') {
            append_axis(g, &shape, substituted(g, pattern->axes[i]));
            continue;
        }
        if (!g->bound.has_pack)
            for (int left = below(g, 3) + (pattern->count == 1); left > 0; left--)
                append_axis(g, pack, random_size(g));
        g->bound.has_pack = true;
        for (int axis = first == '~' ? below(g, pack->rank + 1) : 0; axis < pack->rank; axis++)
            append_axis(g, &shape, first == '~' && percent(g, 25) ? "1" : pack->sizes[axis]);
    }
    g->is_valid &= element_count(g, &shape) <= MAX_ELEMENTS;
    return shape;
}

static bool broadcasts_to(const Shape *shape, const Shape *to) {
    for (int back = 1; back <= shape->rank; back++) {
        const char *size = shape->sizes[shape->rank - back];
        if (back > to->rank) return false;
        if (strcmp(size, "1") && strcmp(size, to->sizes[to->rank - back])) return false;
    }
    return true;
}

static bool match_pack(Bindings *bound, const char *const *sizes, int count) {
    if (!bound->has_pack) {
        bound->pack.rank = count;
        memcpy(bound->pack.sizes, sizes, sizeof(*sizes) * (size_t)count);
        return bound->has_pack = true;
    }
    bool same = count == bound->pack.rank;
    for (int axis = 0; same && axis < count; axis++)
        same = !strcmp(sizes[axis], bound->pack.sizes[axis]);
    return same;
}

// Whether `shape` fits, and if so binds what was free.
static bool match(Generator *g, const Pattern *pattern, const Shape *shape) {
    if (pattern->count && pattern->axes[0][0] == '~') return broadcasts_to(shape, &g->bound.pack);
    Bindings bound = g->bound;
    int axis = 0, spare = shape->rank - pattern->count + 1;
    for (int i = 0; i < pattern->count; i++) {
        const char *size = pattern->axes[i];
        if (size[0] == '.') {
            if (spare < 0 || !match_pack(&bound, shape->sizes + axis, spare)) return false;
            axis += spare;
            continue;
        }
        if (axis == shape->rank) return false;
        if (islower(size[0]) && !size[1]) {
            if (!bound.sizes[size[0] - 'a']) bound.sizes[size[0] - 'a'] = shape->sizes[axis];
            size = bound.sizes[size[0] - 'a'];
        }
        if (strcmp(size, shape->sizes[axis++])) return false;
    }
    if (axis == shape->rank) g->bound = bound;
    return axis == shape->rank;
}

// Steps.

static int add_node(Generator *g, Node node) {
    g->sketch.nodes[g->sketch.count] = node;
    return g->sketch.count++;
}

static int find_operand(Generator *g, const Pattern *pattern) {
    for (int i = g->sketch.count - 1; i >= 0; i--) {
        const Node *node = &g->sketch.nodes[i];
        int chance = node->expression ? 75 : 35;
        if (!node->is_opaque && percent(g, node->shape.rank ? chance : chance / 3) &&
            match(g, pattern, &node->shape))
            return i;
    }
    DataKind data = percent(g, 60) ? g->usual_data : DATA_PLAIN;
    return add_node(g, (Node){.shape = instantiate(g, pattern), .data = data});
}

static void add_operand(Generator *g, const Rule *rule, const char *word) {
    bool has_rows = g->is_nested && !strchr(word, '~') && (!g->operand_count || percent(g, 50));
    Pattern pattern = parse_pattern(g, word, has_rows);
    int position = find_operand(g, &pattern);
    DType found = g->sketch.nodes[position].shape.dtype;
    if (!g->operand_count && type_class(found) & rule->types) g->t = found;
    DType wanted = pattern_dtype(g, &pattern);
    const char *text = string_format(g->c, "v%d", position);
    if (found != wanted) text = string_format(g->c, "%s(%s)", dtype_name(wanted), text);
    if (!g->operand_count) g->is_derived &= dtype_is_float(wanted);
    if (!g->operand_count && g->is_derived) {
        g->input = text;
        g->input_shape = g->sketch.nodes[position].shape;
        g->input_shape.dtype = wanted;
        text = "d";
    }
    // So that gradients also meet where the input is used twice.
    if (g->is_derived && !strcmp(text, g->input)) text = "d";
    if (has_rows) {
        text_printf(g->c, &g->rows, "let row%d = %s[z]; ", g->operand_count, text);
        text = string_format(g->c, "row%d", g->operand_count);
    }
    g->operands[g->operand_count++] = text;
}

// The first of `stops` at or after `at` that is outside any brackets opened since.
static const char *find_unnested(const char *at, const char *stops) {
    for (int depth = 0; depth || !strchr(stops, *at); at++)
        depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
    return at;
}

// One of the alternatives that start at `*at`, which moves to their closing bracket.
static const char *choose(Generator *g, const char **at) {
    const char *chosen = NULL;
    for (int seen = 1; **at != ']'; seen++) {
        const char *start = *at + 1;
        *at = find_unnested(start, ";]");
        if (!below(g, seen)) chosen = string_copy(g->c, start, (size_t)(*at - start));
    }
    return chosen;
}

static const char *by_class(DType t, const char *bools, const char *integers, const char *floats) {
    if (t == DT_BOOL) return bools;
    return dtype_is_float(t) ? floats : integers;
}

static const char *expand(Generator *g, const char *template, const char *argument);

// What the macro whose letter is at `*at` stands for. `*at` moves to its last character.
static const char *expand_macro(Generator *g, const char **at, const char *argument) {
    char letter = **at;
    if (letter == 'f' || letter == 'r') {
        const char *start = *at + 2;
        *at = find_unnested(start, ")");
        argument = expand(g, string_copy(g->c, start, (size_t)(*at - start)), argument);
    }
    const char *template = NULL;
    switch (letter) {
    case '[': template = choose(g, at); break;
    case 'f': template = by_class(g->t, bool_function, integer_function, float_function); break;
    case 'r':
        template = dtype_is_float(g->t) ? "$[sum;min;max]($x)" : "$[$T(sum($x));min($x);max($x)]";
        break;
    case 'b': template = by_class(g->t, "$[&;|;^]", "$[+;+;-;*;^;&]", "$[+;+;-;*]"); break;
    case 'k':
        template = by_class(g->t, "$[true;false]", "$[0;1;2;3]", "$[0.0;0.5;1.0;2.0;0.1]");
        break;
    case 'c': template = "$[<;>;<=;>=;<;>;==;!=]"; break;
    case 'T': return dtype_name(g->t);
    case 'U': return dtype_name(g->u);
    case 'x': return argument;
    default: return g->operands[letter - '0'];
    }
    return expand(g, template, argument);
}

static const char *expand(Generator *g, const char *template, const char *argument) {
    Text text = {0};
    for (const char *at = template; *at; at++) {
        char first = *at;
        if (first == '#' || first == '$') {
            at++;
            text_printf(g->c, &text, "%s",
                        first == '#' ? size_of_letter(g, *at) : expand_macro(g, &at, argument));
        } else {
            text_append(g->c, &text, at, 1);
        }
    }
    return text_string(&text);
}

static double step_work(Generator *g, const Rule *rule) {
    if (rule->work) {
        const char *work = string_format(g->c, "%s*%s", g->is_nested ? "z" : "1", rule->work);
        return (double)sketch_size(&g->sketch, substituted(g, work));
    }
    double work = element_count(g, &g->bound.pack);
    for (int letter = 0; letter < COUNT_OF(g->bound.sizes); letter++)
        if (g->bound.sizes[letter])
            work *= element_count(g, &(Shape){.rank = 1, .sizes = {g->bound.sizes[letter]}});
    return work;
}

// The step's source text. `result` is NULL unless it is one tensor of known shape.
static const char *step_text(Generator *g, const Rule *rule, const Shape *result) {
    const char *text = expand(g, rule->template, NULL);
    if (!g->is_nested) return text;
    if (percent(g, 25)) {
        const char *condition = expand(g, "$[z % 3 == 1;z > 0;z + 2 < #z]", NULL);
        text = string_format(g->c, "if %s { %s } else { %s }", condition, text,
                             expand(g, rule->template, NULL));
    }
    const char *rows = text_string(&g->rows), *extent = size_of_letter(g, 'z');
    if (!result || percent(g, 80))
        return string_format(g->c, "({ %s%s } for z < %s)", rows, text, extent);
    Text sizes = {0};
    for (int axis = 0; axis < result->rank; axis++)
        text_printf(g->c, &sizes, "%s%s", axis ? ", " : "", result->sizes[axis]);
    return string_format(
        g->c, "{ var out = zeros([%s], dtype=%s); for z in range(%s) { %sout[z] = %s }; out }",
        sizes.chars, dtype_name(result->dtype), extent, rows, text);
}

// In f64 the two directions, which share little code, must also agree with one another.
static void derive_step(Generator *g, Node *node) {
    static const char *const agreement =
        "let (a, b) = (back * x, along * y); let gap = sum(a) - sum(b); assert(not (abs(gap) > "
        "1e-7 * (sum(abs(a)) + sum(abs(b)) + sum(y * y) + 1)), \"" DERIVATIVES_DISAGREE
        "\" + str(gap)); ";
    bool is_wide = node->shape.dtype == DT_F64 && g->input_shape.dtype == DT_F64;
    bool goes_back = percent(g, 75);
    node->expression = string_format(g->c,
                                     "{ let (f, x) = (|d| %s, %s); let (y, along) = jvp(f, x, x); "
                                     "let back = vjp(f, x, y)[1]; %s%s }",
                                     node->expression, g->input, is_wide ? agreement : "",
                                     goes_back ? "back" : "along");
    if (goes_back) node->shape = g->input_shape;
}

static void add_results(Generator *g, const Rule *rule, char *results) {
    Shape shapes[2];
    int count = 0;
    for (const char *word; (word = strsep(&results, " ")) && *word != '|';) {
        Pattern pattern = parse_pattern(g, word, g->is_nested);
        if (*word != '?') shapes[count++] = instantiate(g, &pattern);
    }
    for (const char *size; (size = strsep(&results, " "));) substituted(g, size);
    if (!g->is_valid) return;
    Node node = {.expression = step_text(g, rule, count == 1 ? shapes : NULL),
                 .is_opaque = count != 1};
    node.may_fail = rule->may_fail;
    if (count == 1) node.shape = shapes[0];
    if (g->is_derived)
        g->is_valid = count == 1 && dtype_is_float(node.shape.dtype) && !rule->may_fail;
    if (!g->is_valid) return;
    if (g->is_derived) derive_step(g, &node);
    int whole = add_node(g, node);
    for (int part = 0; count > 1 && part < count; part++)
        add_node(g, (Node){.shape = shapes[part],
                           .expression = string_format(g->c, "v%d[%d]", whole, part)});
}

static bool apply_rule(Generator *g, const Rule *rule) {
    int old_count = g->sketch.count;
    g->bound = (Bindings){0};
    g->t = random_dtype(g, rule->types);
    g->u = (DType)below(g, ELEMENT_DTYPE_COUNT);
    g->operand_count = 0;
    g->is_valid = true;
    g->is_nested = !strchr(rule->signature, '?') && !rule->draws && percent(g, 20);
    g->is_derived = percent(g, 25);
    g->rows = (Text){0};
    char *rest = (char *)string_format(g->c, "%s", rule->signature);
    for (const char *word; g->is_valid && strcmp(word = strsep(&rest, " "), "->");)
        add_operand(g, rule, word);
    g->is_derived &= g->operand_count > 0;
    if (g->is_valid) add_results(g, rule, rest);
    if (g->is_valid && step_work(g, rule) <= MAX_WORK) return true;
    g->sketch.count = old_count;
    return false;
}

static const Rule *random_rule(Generator *g) {
    const Family *chosen = NULL;
    for (int i = 0, total = 0; i < family_count; i++)
        if (below(g, total += families[i].weight) < families[i].weight) chosen = &families[i];
    return &chosen->rules[below(g, chosen->count)];
}

// Most programs are small, with sizes around the vector widths. The rest reach threads and tiles.
static void choose_sizes(Generator *g) {
    static const int small[] = {0, 1, 1, 2,  2,  3,  3,  4,  5,  6,  7,
                                8, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33};
    static const int middling[] = {47, 48, 63, 64, 65, 96, 100, 127, 129, 200, 257, 300};
    static const int large[] = {513, 1024, 1031, 2049, 4100, 10007, 40000, 70001};
    int scale = below(g, 100);
    for (int i = 0; i < SIZE_COUNT; i++)
        g->sketch.sizes[i] = scale < 22 && percent(g, 65) ? PICK(g, middling) : PICK(g, small);
    if (scale >= 88) g->sketch.sizes[below(g, SIZE_COUNT)] = PICK(g, large);
}

// Now and then stores a result over a parameter of its type, which it may well have read.
static void choose_target(Generator *g, int position) {
    Node *node = &g->sketch.nodes[position];
    for (int i = 0; i < position && !node->is_opaque && !node->is_stored; i++) {
        const Node *target = &g->sketch.nodes[i];
        Bindings same = {.pack = node->shape, .has_pack = true};
        node->target = i;
        node->is_stored = !target->expression && target->shape.dtype == node->shape.dtype &&
                          match_pack(&same, target->shape.sizes, target->shape.rank) &&
                          percent(g, 30);
    }
}

// Returns most values that nothing uses, and a few that something does.
static void choose_results(Generator *g) {
    for (int i = g->sketch.count - 1; i >= 0; i--) {
        bool needed[MAX_NODES];
        sketch_find_needed(&g->sketch, needed);
        Node *node = &g->sketch.nodes[i];
        int chance = node->expression ? (needed[i] ? 10 : 90) : 1;
        node->is_returned = i == g->sketch.count - 1 || percent(g, chance);
        if (node->expression) choose_target(g, i);
    }
}

// Half of the programs are for this machine, and the rest for the vectors of others.
// clang-format off
static const char *const targets[] = {
    NULL, "# machine: 64 32", NULL, "# machine: 16 32", NULL, "# machine: 64 32",
    NULL, "# machine: 32 16",
#ifdef __x86_64__
    NULL, "# cpu: x86-64", NULL, "# cpu: x86-64-v2",
#endif
};
// clang-format on

Sketch sketch_generate(Compiler *c, uint64_t seed) {
    static const DType usual_dtypes[] = {DT_F32, DT_F32, DT_F32, DT_F32, DT_F32, DT_F32, DT_F64,
                                         DT_F64, DT_I32, DT_I64, DT_U8,  DT_F16, DT_BF16};
    static const DataKind usual_data[] = {DATA_PLAIN, DATA_PLAIN, DATA_PLAIN, DATA_ROUGH,
                                          DATA_WILD};
    Generator g = {.c = c, .state = seed};
    g.usual_dtype = PICK(&g, usual_dtypes);
    g.usual_data = PICK(&g, usual_data);
    choose_sizes(&g);
    g.sketch.target = targets[seed / 2 % COUNT_OF(targets)];
    int steps = 1 + below(&g, 4);
    steps += below(&g, 6);
    for (int tries = 0; steps > 0 && tries < MAX_TRIES; tries++)
        steps -= apply_rule(&g, random_rule(&g));
    choose_results(&g);
    return g.sketch;
}
