// Arguments against declared types: what is refused and why, and the rearranging of what is not.
//
// A struct's fields are treated as dotted keys. Each part of the declared type picks out the keys
// that start with its name, and strips that, so nested and flat structs take one path.
#include "runtime/compiled.h"

#include "runtime/error.h"
#include "runtime/host/names.h"
#include "runtime/print.h"

#include <stdlib.h>
#include <string.h>

// The way down to the part in hand. It becomes text only for a message.
typedef struct Path Path;
struct Path {
    const Path *outer;
    const char *field; // NULL for a position.
    int position, depth;
};

static Path path_below(const Path *outer, const char *field, int position) {
    return (Path){outer, field, position, outer->depth + 1};
}

static PathText path_text(const Path *path) {
    if (path->outer) return td_path_child(path_text(path->outer).text, path->field, path->position);
    PathText text;
    snprintf(text.text, sizeof text.text, "%s", path->field);
    return text;
}

typedef struct {
    const char *rest; // What is left of its name.
    const Datum *value;
} Key;

typedef struct {
    Key *items;
    int count;
} Keys;

static const Form any_form = {.kind = TD_KIND_ANY};

static Datum *conform(const Form *declared, const Datum *datum, const Path *path);

static Datum *mismatch(const Form *declared, const char *found, const Path *path) {
    td_fail("`%s` must be %s, but this is %s", path_text(path).text, td_type_text(declared), found);
    return NULL;
}

static const Form *child_form(const Form *declared, int position) {
    return declared->kind == TD_KIND_ANY ? &any_form : td_type_item(declared, position);
}

// Moves the keys that are `name` or lie below it to the front, in order, and takes them off.
static Keys take_keys(Keys *keys, const char *name, size_t length) {
    Keys taken = {keys->items, 0};
    for (int i = 0; i < keys->count; i++) {
        Key key = keys->items[i];
        if (key.rest[0] != name[0] || strncmp(key.rest, name, length) != 0) continue;
        if (key.rest[length] && key.rest[length] != '.') continue;
        key.rest = key.rest[length] ? key.rest + length + 1 : NULL;
        memmove(&taken.items[taken.count + 1], &taken.items[taken.count],
                (size_t)(i - taken.count) * sizeof key);
        taken.items[taken.count++] = key;
    }
    *keys = (Keys){keys->items + taken.count, keys->count - taken.count};
    return taken;
}

static Datum *conform_keys(const Form *declared, Keys keys, const char *name, const Path *path);

// The part that `keys`, just taken, stand for: one value, or the keys below it.
static Datum *conform_part(const Form *declared, Keys keys, const Path *path) {
    for (int i = 0; i < keys.count; i++) {
        if (keys.items[i].rest) continue;
        if (keys.count == 1) return conform(declared, keys.items[0].value, path);
        td_fail("`%s` is given both whole and in parts", path_text(path).text);
        return NULL;
    }
    // A flat struct has no key for what holds no tensor.
    if (!keys.count && declared->kind == TD_KIND_NONE) return td_datum_new(DATUM_NONE, NULL);
    if (keys.count || (td_kind_is_tree(declared->kind) && !declared->count))
        return conform_keys(declared, keys, NULL, path);
    td_fail("`%s` is missing", path_text(path).text);
    return NULL;
}

// Takes the keys of the tree's next child, and adds that.
static bool add_from_keys(Datum *tree, const Form *declared, Keys *keys, const Path *path) {
    const char *field = NULL;
    char *own_name = NULL, position[16];
    if (declared->kind == TD_KIND_STRUCT) {
        field = td_type_field(declared, tree->count);
    } else if (tree->kind == DATUM_STRUCT) {
        size_t length = strcspn(keys->items[0].rest, ".");
        field = own_name = td_memory_take((int64_t)length + 1);
        if (!own_name) return false;
        *(char *)mempcpy(own_name, keys->items[0].rest, length) = '\0';
    } else {
        snprintf(position, sizeof position, "%d", tree->count);
    }
    const char *name = field ? field : position;
    Path below = path_below(path, field, tree->count);
    Keys taken = take_keys(keys, name, strlen(name));
    bool ok =
        td_datum_add(tree, field, conform_part(child_form(declared, tree->count), taken, &below));
    td_memory_free(own_name);
    return ok;
}

static bool are_positions(Keys keys) {
    for (int i = 0; i < keys.count; i++) {
        size_t digits = strspn(keys.items[i].rest, "0123456789");
        if (!digits || digits != strcspn(keys.items[i].rest, ".")) return false;
    }
    return keys.count > 0;
}

static Datum *conform_keys(const Form *declared, Keys keys, const char *name, const Path *path) {
    bool is_open = declared->kind == TD_KIND_ANY;
    if (!is_open && !td_kind_is_tree(declared->kind)) return mismatch(declared, "a struct", path);
    if (path->depth >= DATUM_MAX_DEPTH) {
        td_fail("`%s` is nested more than %d deep", path_text(path).text, DATUM_MAX_DEPTH);
        return NULL;
    }
    DatumKind found = are_positions(keys) ? DATUM_LIST : DATUM_STRUCT;
    Datum *tree = td_datum_new(is_open ? found : (DatumKind)declared->kind, is_open ? name : NULL);
    bool ok = tree != NULL;
    while (ok && (is_open || declared->count < 0 ? keys.count > 0 : tree->count < declared->count))
        ok = add_from_keys(tree, declared, &keys, path);
    // As `load` does, a struct ignores keys that it does not name.
    if (ok && keys.count && declared->kind != TD_KIND_STRUCT)
        ok = td_fail("`%s` must be %s, which has no `%s`", path_text(path).text,
                     td_type_text(declared), keys.items[0].rest);
    if (ok) return tree;
    td_datum_free(tree);
    return NULL;
}

static Datum *conform_struct(const Form *declared, const Datum *datum, const Path *path) {
    Keys keys = {td_memory_take(datum->count * (int64_t)sizeof(Key)), datum->count};
    if (!keys.items) return NULL;
    for (int i = 0; i < keys.count; i++)
        keys.items[i] = (Key){datum->children[i]->field, datum->children[i]};
    Datum *tree = conform_keys(declared, keys, datum->text, path);
    td_memory_free(keys.items);
    return tree;
}

static Datum *conform_sequence(const Form *declared, const Datum *datum, const Path *path) {
    bool is_open = declared->kind == TD_KIND_ANY;
    bool fits =
        td_kind_is_tree(declared->kind) && (declared->count < 0 || declared->count == datum->count);
    if (!is_open && !fits) return mismatch(declared, td_datum_type(datum).text, path);
    Datum *tree = td_datum_new(is_open ? datum->kind : (DatumKind)declared->kind, NULL);
    for (int i = 0; tree && i < datum->count; i++) {
        Path below = path_below(path, is_open ? NULL : td_type_field(declared, i), i);
        Datum *child = conform(child_form(declared, i), datum->children[i], &below);
        if (td_datum_add(tree, below.field, child)) continue;
        td_datum_free(tree);
        return NULL;
    }
    return tree;
}

// A scalar of the CPU mixes with any device.
static bool check_device(const Form *declared, const Datum *datum, const Path *path) {
    Device wanted = declared->device, found = datum->device;
    if (declared->any_device || (!datum->tensor.rank && found.type == TD_DEVICE_CPU)) return true;
    if (wanted.type == found.type && (wanted.index == found.index || wanted.index < 0)) return true;
    char names[2][TD_DEVICE_NAME_SIZE];
    return td_fail_as(
        CAUSE_DEVICES_DIFFER, "devices differ: `%s` must be on `%s`, but this is on `%s`",
        path_text(path).text, td_device_name(wanted, names[0]), td_device_name(found, names[1]));
}

static bool check_tensor(const Form *declared, const Datum *datum, const Path *path) {
    const Tensor *t = &datum->tensor;
    if (declared->kind == TD_KIND_ANY) return true;
    if (!check_device(declared, datum, path)) return false;
    bool has_rank = declared->rank < 0 || declared->rank == t->rank;
    if (has_rank && (declared->dtype < 0 || declared->dtype == (int)t->dtype)) return true;
    if (has_rank && datum->is_number && td_number_fits(datum, (DType)declared->dtype)) return true;
    if (!datum->is_number) return mismatch(declared, td_datum_type(datum).text, path) != NULL;
    NumberText number = td_number_text(t->dtype, td_element_load(t->dtype, t->data, 0));
    return mismatch(declared, number.text, path) != NULL;
}

static Datum *conform(const Form *declared, const Datum *datum, const Path *path) {
    if (datum->kind == DATUM_STRUCT) return conform_struct(declared, datum, path);
    if (datum->kind == DATUM_TUPLE || datum->kind == DATUM_LIST)
        return conform_sequence(declared, datum, path);
    if (declared->kind != TD_KIND_ANY && declared->kind != (int)datum->kind)
        return mismatch(declared, td_datum_type(datum).text, path);
    if (datum->kind == DATUM_TENSOR && !check_tensor(declared, datum, path)) return NULL;
    return td_datum_share(datum);
}

static bool add_argument(Datum *all, const ParameterForm *parameter, const Datum *argument) {
    const char *name = td_parameter_name(parameter);
    if (argument)
        return td_datum_add(
            all, NULL, conform(td_follow(&parameter->declared), argument, &(Path){.field = name}));
    all->children[all->count++] = NULL;
    return parameter->flags & TD_PARAMETER_OPTIONAL ||
           td_fail("the argument `%s` is missing or NULL", name);
}

Datum *td_conform(const Description *description, Arguments arguments) {
    int count = description->parameter_count;
    if (arguments.count > count) {
        td_fail("`%s` takes %d argument%s, but was given %d",
                (const char *)td_follow(&description->name), count, count == 1 ? "" : "s",
                arguments.count);
        return NULL;
    }
    Datum *all = td_datum_new(DATUM_TUPLE, NULL);
    bool ok = all && td_datum_reserve(all, count);
    for (int i = 0; ok && i < count; i++) {
        const ParameterForm *parameter = td_parameter(description, i);
        ok = add_argument(all, parameter, td_argument(arguments, i)) ||
             td_parameter_blame(parameter);
    }
    if (ok) return all;
    td_datum_free(all);
    return NULL;
}
