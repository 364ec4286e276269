// Device unification, by union and find.
//
// Each tensor has a device variable, and an operation joins those of its operands. Instructions
// point at their variable's Placement, which is filled in at the end, so the order of statements
// does not matter. A scalar may stay on the CPU wherever it is used; that is a choice and not an
// equation, so such uses are noted and decided last.
#include "elaborate/internal.h"

struct DeviceVar {
    DeviceVar *parent; // NULL for the one that speaks for its set.
    bool is_known;
    DeviceName name;
    const char *variable; // The D of `on D`.
    Span origin;
    Placement placement;
};

static const Placement on_gpu = {.kind = DEVICE_CUDA};

static DeviceVar *find(DeviceVar *d) {
    while (d->parent) {
        if (d->parent->parent) d->parent = d->parent->parent;
        d = d->parent;
    }
    return d;
}

static bool is_open(const DeviceVar *root) { return !root->is_known && !root->variable; }
static bool is_cpu(const DeviceVar *root) {
    return root->is_known && root->name.kind == DEVICE_CPU;
}

DeviceVar *device_open(Elab *e) {
    DeviceVar *d = NEW(e->c, DeviceVar);
    d->origin = e->b->at;
    VEC_PUSH(e->c, e->devices.all, d);
    return d;
}

DeviceVar *device_known(Elab *e, DeviceName name) {
    DeviceVar *d = device_open(e);
    d->is_known = true;
    d->name = name;
    return d;
}

DeviceVar *device_variable(Elab *e, const char *name) {
    DeviceVar *d = device_open(e);
    d->variable = name;
    return d;
}

const Val *val_device(Elab *e, DeviceVar *device) {
    Val *v = val_new(e, VAL_DEVICE);
    v->device = device;
    return v;
}

DeviceVar *device_of(Elab *e, const Val *tensor) {
    return tensor->device ? tensor->device : device_open(e);
}

DeviceName device_so_far(const Elab *e, DeviceVar *device) {
    const DeviceVar *root = find(device);
    if (root->is_known) return root->name;
    return (DeviceName){e->devices.fallback, e->devices.fallback == DEVICE_CPU ? 0 : -1};
}

// A later statement may still decide an open device, so the answer is a guess that is checked at
// the end.
DeviceName device_observe(Elab *e, DeviceVar *device) {
    Devices *devices = &e->devices;
    if (!is_open(find(device))) return device_so_far(e, device);
    if (devices->guessed.count == devices->guesses.count)
        VEC_PUSH(e->c, devices->guesses, device_so_far(e, device));
    VEC_PUSH(e->c, devices->guessed, device);
    return devices->guesses.items[devices->guessed.count - 1];
}

const char *device_name_text(Elab *e, DeviceName name) {
    if (name.kind == DEVICE_CPU) return "cpu";
    return name.index < 0 ? "cuda" : string_format(e->c, "cuda:%d", name.index);
}

static const char *device_text(Elab *e, const DeviceVar *root) {
    return root->variable ? root->variable : device_name_text(e, root->name);
}

// False if they conflict. Known devices that agree stay apart, so that each keeps its origin.
static bool unify(DeviceVar *a, DeviceVar *b) {
    a = find(a);
    b = find(b);
    if (a == b) return true;
    if (!is_open(a) && !is_open(b)) {
        if (a->variable || b->variable || a->name.kind != b->name.kind) return false;
        if (a->name.index >= 0 && b->name.index >= 0) return a->name.index == b->name.index;
    }
    if (is_open(b) || (!is_open(a) && b->name.index < 0))
        b->parent = a;
    else
        a->parent = b;
    return true;
}

// `other` names what lies on `device`.
static _Noreturn void fail_conflict(Elab *e, const Val *tensor, DeviceVar *device,
                                    const char *other) {
    const DeviceVar *has = find(tensor->device), *wanted = find(device);
    const char *name = user_words(e, tensor);
    Diagnostic *d = error_new(e, words(e, "devices differ: %s is on %s, but %v is on %s", other,
                                       device_text(e, wanted), tensor, device_text(e, has)));
    diag_note(e->c, d, wanted->origin, "%s comes from here", device_text(e, wanted));
    diag_note(e->c, d, has->origin, "%s comes from here", device_text(e, has));
    bool needs_parentheses = name && !tensor->written->parenthesised &&
                             (tensor->written->kind == EXPR_BINARY || name[0] == '-');
    if (needs_parentheses) name = string_format(e->c, "(%s)", name);
    diag_hint(e->c, d, "no tensor is copied silently: move it with `%s.to(%s)`", name ? name : "",
              device_text(e, wanted));
    error_raise(e, d);
}

void device_require(Elab *e, const Val *tensor, DeviceVar *device, const char *what) {
    if (tensor->device && !unify(device, tensor->device)) fail_conflict(e, tensor, device, what);
}

void device_require_generator(Elab *e, DeviceVar *generator, DeviceVar *draw) {
    if (unify(draw, generator)) return;
    fail(e,
         "devices differ: the generator is on %s, but this draw is on %s\none with "
         "`algorithm=\"philox\"` serves any device",
         device_text(e, find(generator)), device_text(e, find(draw)));
}

void device_use_scalar(Elab *e, const Val *scalar, DeviceVar *device) {
    if (!scalar->device || !device) return;
    DeviceVar *from = find(scalar->device), *to = find(device);
    if (from == to || is_cpu(from)) return;
    if (is_open(from))
        VEC_PUSH(e->c, e->devices.scalar_uses, ((ScalarUse){scalar, device, e->b->at}));
    else
        device_require(e, scalar, device, "the operation");
}

void device_run_on(Elab *e, DeviceVar *device) {
    if (!device) device = e->kernel.device;
    DeviceVar *root = device ? find(device) : NULL;
    if (!root || is_cpu(root))
        e->b->placement = NULL;
    else
        e->b->placement = root->is_known ? &on_gpu : &root->placement;
}

// Scalars alone: the one device among them that may not be the CPU, else a new one.
static DeviceVar *device_of_scalars(Elab *e, const Val *const *operands, int count) {
    DeviceVar *chosen = NULL;
    for (int i = 0; i < count; i++) {
        if (!operands[i]->device) continue;
        DeviceVar *root = find(operands[i]->device);
        if (chosen && (root == chosen || is_cpu(root))) continue;
        if (chosen && is_open(chosen) && is_open(root)) return device_open(e);
        if (!chosen || is_cpu(chosen) || is_open(chosen)) chosen = root;
    }
    return chosen;
}

DeviceVar *device_of_operation(Elab *e, const Val *const *operands, int count) {
    DeviceVar *device = e->kernel.device;
    const Val *first = NULL;
    for (int i = 0; i < count; i++) {
        const Val *x = operands[i];
        if (rank_of(x) == 0) continue;
        if (!device) {
            first = x;
            device = x->device;
        } else if (!unify(device, x->device)) {
            fail_conflict(e, x, device, first ? words(e, "%v", first) : "the operation");
        }
    }
    if (!device) device = device_of_scalars(e, operands, count);
    for (int i = 0; i < count; i++)
        if (rank_of(operands[i]) == 0) device_use_scalar(e, operands[i], device);
    device_run_on(e, device);
    return device;
}

typedef enum { FOLLOW_SCALAR, KEEP_ON_CPU, FOLLOW_USE, RULE_COUNT } ScalarRule;

// Whether the rule decided a device that was open.
static bool apply_rule(Elab *e, ScalarRule rule, const ScalarUse *use) {
    DeviceVar *from = find(use->scalar->device), *to = find(use->used_on);
    if (from == to || is_cpu(from)) return false;
    if (rule == FOLLOW_SCALAR && !is_open(from)) {
        bool was_open = is_open(to);
        point_at(e, use->at);
        device_require(e, use->scalar, to, "the operation");
        return was_open;
    }
    bool applies = rule == KEEP_ON_CPU ? is_cpu(to) : rule == FOLLOW_USE && !is_open(to);
    return is_open(from) && applies && unify(to, from);
}

static void decide_scalars(Elab *e) {
    // A rule is tried only once those before it have nothing left to say.
    for (int rule = 0; rule < RULE_COUNT;) {
        bool changed = false;
        for (int i = e->devices.scalar_uses.count - 1; i >= 0; i--)
            changed |= apply_rule(e, (ScalarRule)rule, &e->devices.scalar_uses.items[i]);
        rule = changed ? 0 : rule + 1;
    }
}

bool devices_settle(Elab *e) {
    decide_scalars(e);
    Devices *devices = &e->devices;
    VEC_EACH (d, devices->all) d->placement.kind = device_so_far(e, d).kind;
    bool guessed_right = true;
    for (int i = 0; i < devices->guessed.count; i++) {
        DeviceName name = device_so_far(e, devices->guessed.items[i]);
        DeviceName *guess = &devices->guesses.items[i];
        guessed_right &= guess->kind == name.kind && guess->index == name.index;
        *guess = name;
    }
    return guessed_right;
}
