// The tensors that a call writes must be writable, and apart from everything else in it. A model
// has hundreds of tensors, so they are sorted by address and only neighbours are compared.
#include "runtime/compiled/frame.h"

#include "runtime/error.h"
#include "runtime/strided.h"

enum { DESTINATION = -1, LEAVES_ON_STACK = 16 };

typedef struct {
    const Datum *tensor;
    Extent extent;
    int parameter; // Or DESTINATION.
    bool is_written;
} Leaf;

typedef struct {
    Leaf *items;
    int capacity, count; // Those beyond the capacity are only counted.
} Leaves;

static void gather(Leaves *leaves, const Datum *datum, int parameter, bool is_written) {
    if (!datum) return;
    if (datum->kind == DATUM_TENSOR && leaves->count < leaves->capacity)
        leaves->items[leaves->count] =
            (Leaf){datum, td_strided_extent(datum), parameter, is_written};
    leaves->count += datum->kind == DATUM_TENSOR;
    for (int i = 0; i < datum->count; i++)
        gather(leaves, datum->children[i], parameter, is_written);
}

static Leaves leaves_of(const Frame *f, Leaf *items, int capacity) {
    Leaves leaves = {items, capacity, 0};
    for (int i = 0; i < f->arguments.count; i++) {
        bool is_inout = td_parameter(f->description, i)->flags & TD_PARAMETER_INOUT;
        gather(&leaves, f->arguments.items[i], i, is_inout);
    }
    gather(&leaves, f->destination, DESTINATION, true);
    return leaves;
}

// Shell's sort, since qsort may call malloc.
static void sort_by_address(Leaves leaves) {
    int gap = 1;
    while (gap < leaves.count / 3) gap = 3 * gap + 1;
    for (; gap; gap /= 3) {
        for (int i = gap; i < leaves.count; i++) {
            Leaf moved = leaves.items[i];
            int at = i;
            for (; at >= gap && leaves.items[at - gap].extent.low > moved.extent.low; at -= gap)
                leaves.items[at] = leaves.items[at - gap];
            leaves.items[at] = moved;
        }
    }
}

// An argument's `form` names the fields that a tuple stands for. A destination has none.
static bool find_path(const Form *form, const Datum *datum, const Datum *wanted, PathText *path) {
    for (int i = 0; datum != wanted && i < datum->count; i++) {
        const char *field = form ? td_type_field(form, i) : datum->children[i]->field;
        PathText below = td_path_child(path->text, field, i);
        if (!find_path(td_type_item(form, i), datum->children[i], wanted, &below)) continue;
        *path = below;
        return true;
    }
    return datum == wanted;
}

static PathText name_of(const Frame *f, const Leaf *leaf) {
    PathText path = {"destination"};
    if (leaf->parameter == DESTINATION) {
        find_path(NULL, f->destination, leaf->tensor, &path);
        return path;
    }
    const ParameterForm *parameter = td_parameter(f->description, leaf->parameter);
    snprintf(path.text, sizeof path.text, "%s", td_parameter_name(parameter));
    find_path(td_follow(&parameter->given), f->arguments.items[leaf->parameter], leaf->tensor,
              &path);
    return path;
}

// Refuses the leaf with "`x` is `inout`, but " and the rest, which may name a second one.
static bool refuse(const Frame *f, const Leaf *leaf, const char *rest, const Leaf *other) {
    bool is_argument = leaf->parameter != DESTINATION;
    td_fail("`%s` is %s, but %s%s%s", name_of(f, leaf).text, is_argument ? "`inout`" : "written",
            rest, other ? name_of(f, other).text : "", other ? "`\npass a copy" : "");
    return is_argument && td_parameter_blame(td_parameter(f->description, leaf->parameter));
}

static bool check_written(const Frame *f, const Leaf *leaf) {
    const Datum *tensor = leaf->tensor;
    if (tensor->is_number) return refuse(f, leaf, "it is a number\npass a tensor of rank 0", NULL);
    if (tensor->is_read_only) return refuse(f, leaf, "it is read-only", NULL);
    bool shares = false;
    if (tensor->is_strided && !td_strided_overlap(tensor, NULL, &shares)) return false;
    return !shares || refuse(f, leaf, "its elements share memory with one another", NULL);
}

static bool check_apart(const Frame *f, const Leaf *a, const Leaf *b) {
    if (!a->is_written && !b->is_written) return true;
    bool shares;
    if (!td_strided_overlap(a->tensor, b->tensor, &shares)) return false;
    return !shares ||
           refuse(f, a->is_written ? a : b, "shares memory with `", a->is_written ? b : a);
}

bool td_frame_check_writes(Frame *f) {
    Leaf few[LEAVES_ON_STACK], *items = few;
    Leaves leaves = leaves_of(f, few, LEAVES_ON_STACK);
    if (leaves.count > leaves.capacity) {
        items = td_frame_scratch(f, leaves.count * (int64_t)sizeof(Leaf));
        if (!items) return false;
        leaves = leaves_of(f, items, leaves.count);
    }
    for (int i = 0; i < leaves.count; i++) {
        if (items[i].is_written && !check_written(f, &items[i])) return false;
    }
    sort_by_address(leaves);
    for (int i = 0; i < leaves.count; i++) {
        for (int j = i + 1; j < leaves.count && items[j].extent.low < items[i].extent.high; j++) {
            if (!check_apart(f, &items[i], &items[j])) return false;
        }
    }
    return true;
}
