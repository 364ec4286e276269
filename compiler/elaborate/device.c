// Device unification, by union and find.
//
// Each tensor has a device variable, and an operation joins those of its operands. Instructions
// point at their variable's Placement, which is filled in at the end, so the order of statements
// does not matter. A scalar may stay on the CPU wherever it is used; that is a choice and not an
// equation, so such uses are noted and decided last.
#include "elaborate/internal.h"

struct DeviceVar {
    DeviceVar *parent; // NULL for the one that speaks for its set.
    bool is_known, is_any_gpu;
    bool leans_to_cpu;    // Open, but only a value from elsewhere takes it off the CPU.
    const char *variable; // The D of `on D`.
    Span origin;
    Placement placement;
};

static DeviceVar *find(DeviceVar *d) {
    while (d->parent) {
        if (d->parent->parent) d->parent = d->parent->parent;
        d = d->parent;
    }
    return d;
}

static bool is_open(const DeviceVar *root) { return !root->is_known && !root->variable; }
static bool is_cpu(const DeviceVar *root) {
    return root->is_known && root->placement.kind == DEVICE_CPU;
}

DeviceVar *device_open(Elab *e) {
    DeviceVar *d = NEW(e->c, DeviceVar);
    d->origin = e->b->at;
    VEC_PUSH(e->c, e->devices.all, d);
    return d;
}

DeviceVar *device_known(Elab *e, Placement where) {
    DeviceVar *d = device_open(e);
    d->is_known = true;
    d->placement = where;
    return d;
}

DeviceVar *device_cpu(Elab *e) { return device_known(e, (Placement){.kind = DEVICE_CPU}); }

static bool is_leaning(const DeviceVar *root) { return is_open(root) && root->leans_to_cpu; }

static DeviceVar *device_leaning(Elab *e) {
    DeviceVar *d = device_open(e);
    d->leans_to_cpu = true;
    return d;
}

DeviceVar *device_of_carried_scalar(Elab *e, DeviceVar *first) {
    if (!first) return device_open(e);
    return is_cpu(find(first)) || is_leaning(find(first)) ? device_leaning(e) : first;
}

DeviceVar *device_any_gpu(Elab *e) {
    DeviceVar *d = device_known(e, (Placement){.kind = DEVICE_CUDA});
    d->is_any_gpu = true;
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

const Val *val_current_gpu(Elab *e) {
    return val_device(e, device_known(e, (Placement){.kind = DEVICE_CUDA}));
}

const Val *device_of(Elab *e, const Val *tensor) {
    Val *v = val_new(e, VAL_DEVICE);
    v->device = tensor->device ? tensor->device : device_open(e);
    if (rank_of(tensor)) v->ir = tensor->ir;
    return v;
}

Placement device_so_far(const Elab *e, DeviceVar *device) {
    const DeviceVar *root = find(device);
    if (root->is_known) return root->placement;
    return (Placement){.kind = is_leaning(root) ? DEVICE_CPU : e->devices.fallback};
}

// A later statement may still decide an open device, so the answer is a guess that is checked at
// the end.
Placement device_observe(Elab *e, DeviceVar *device) {
    Devices *devices = &e->devices;
    const DeviceVar *root = find(device);
    if (devices->are_settled || (!is_open(root) && !root->is_any_gpu))
        return device_so_far(e, device);
    if (devices->guessed.count == devices->guesses.count)
        VEC_PUSH(e->c, devices->guesses, device_so_far(e, device));
    VEC_PUSH(e->c, devices->guessed, device);
    return devices->guesses.items[devices->guessed.count - 1];
}

const char *device_name_text(Elab *e, Placement where) {
    if (where.kind == DEVICE_CPU) return "cpu";
    return where.gpu == GPU_NUMBERED ? string_format(e->c, "cuda:%d", where.number) : "cuda";
}

static const char *device_text(Elab *e, const DeviceVar *root) {
    return root->variable ? root->variable : device_name_text(e, root->placement);
}

const char *device_description(Elab *e, DeviceVar *device) {
    const char *variable = find(device)->variable;
    return variable ? variable : device_name_text(e, device_so_far(e, device));
}

typedef enum { DEVICES_AGREE, DEVICES_DIFFER, DEVICES_UNKNOWN } Verdict;

// Known devices that agree stay apart, so that each keeps its origin.
static Verdict unify(DeviceVar *a, DeviceVar *b) {
    a = find(a);
    b = find(b);
    if (a == b) return DEVICES_AGREE;
    if (!is_open(a) && !is_open(b)) {
        const Placement *x = &a->placement, *y = &b->placement;
        if (a->variable || b->variable || x->kind != y->kind) return DEVICES_DIFFER;
        if (!a->is_any_gpu && !b->is_any_gpu) {
            if (placements_equal(x, y)) return DEVICES_AGREE;
            bool are_numbered = x->gpu == GPU_NUMBERED && y->gpu == GPU_NUMBERED;
            return are_numbered ? DEVICES_DIFFER : DEVICES_UNKNOWN;
        }
    }
    a->leans_to_cpu = b->leans_to_cpu = a->leans_to_cpu || b->leans_to_cpu;
    if (is_open(b) || (!is_open(a) && b->is_any_gpu))
        b->parent = a;
    else
        a->parent = b;
    return DEVICES_AGREE;
}

static bool is_in_branch(const Block *block) {
    for (; block->owner; block = block->parent)
        if (block->owner->kind == IR_IF) return true;
    return false;
}

// Whether `a` says less about its index than `b`.
static bool is_vaguer(const DeviceVar *a, const DeviceVar *b) {
    const Placement *x = &a->placement, *y = &b->placement;
    if (x->gpu == y->gpu) return x->number > y->number;
    return x->gpu == GPU_OF_PARAMETER || y->gpu == GPU_NUMBERED;
}

// Two GPUs whose indices only the run can tell. They become one, so that their work can fuse, and
// the entry checks that. But a GPU that the program chooses is not known so early, and a program
// that compares GPUs may have a branch for each answer.
static void unify_at_run_time(Elab *e, DeviceVar *a, DeviceVar *b, const char *template) {
    a = find(a);
    b = find(b);
    SameGpu same = {{a->placement, b->placement}, template, e->b->at};
    if (a->placement.gpu == GPU_OF_OPERANDS || b->placement.gpu == GPU_OF_OPERANDS ||
        (e->devices.were_compared && is_in_branch(e->b->block))) {
        check_same_gpu(e, same);
        return;
    }
    VEC_PUSH(e->c, e->devices.entry_checks, same);
    if (is_vaguer(a, b))
        a->parent = b;
    else
        b->parent = a;
}

static const char *as_template(Elab *e, const char *text) {
    Message m = {.is_for_run_time = true};
    message_add(e, &m, "%s", text);
    return text_string(&m.text);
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

// Either `other` or `what` names what lies on `device`.
static void join(Elab *e, const Val *tensor, DeviceVar *device, const Val *other,
                 const char *what) {
    Verdict verdict = unify(device, tensor->device);
    if (verdict == DEVICES_AGREE) return;
    if (other) what = words(e, "%v", other);
    if (verdict == DEVICES_DIFFER) fail_conflict(e, tensor, device, what);
    const char *format = "devices differ: %s is on cuda:{}, but %s is on cuda:{}\n"
                         "no tensor is copied silently: move one with `.to(...)`";
    const char *name = as_template(e, words(e, "%v", tensor));
    unify_at_run_time(e, device, tensor->device,
                      string_format(e->c, format, as_template(e, what), name));
}

void device_require(Elab *e, const Val *tensor, DeviceVar *device, const char *what) {
    if (tensor->device) join(e, tensor, device, NULL, what);
}

void device_require_generator(Elab *e, DeviceVar *generator, DeviceVar *draw) {
    Verdict verdict = unify(draw, generator);
    if (verdict == DEVICES_UNKNOWN)
        unify_at_run_time(
            e, generator, draw,
            "devices differ: the generator is on cuda:{}, but this draw is on cuda:{}");
    if (verdict != DEVICES_DIFFER) return;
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
    e->b->placement = !root || is_cpu(root) ? NULL : &root->placement;
}

// Scalars alone: the one device among them that may not be the CPU, else a new one.
static DeviceVar *device_of_scalars(Elab *e, const Val *const *operands, int count) {
    DeviceVar *chosen = NULL;
    for (int i = 0; i < count; i++) {
        if (!operands[i]->device) continue;
        DeviceVar *root = find(operands[i]->device);
        if (chosen && (root == chosen || is_cpu(root))) continue;
        if (chosen && is_leaning(root) && !is_cpu(chosen)) {
            if (is_leaning(chosen)) chosen = device_leaning(e);
            continue;
        }
        if (chosen && is_open(chosen) && !is_leaning(chosen) && is_open(root))
            return device_open(e);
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
        } else {
            join(e, x, device, first, "the operation");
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
    return is_open(from) && applies && unify(to, from) == DEVICES_AGREE;
}

static void end_leanings(Elab *e) {
    VEC_EACH (d, e->devices.all)
        if (!d->parent && is_leaning(d)) {
            d->is_known = true;
            d->placement = (Placement){.kind = DEVICE_CPU};
        }
}

static void decide_scalars(Elab *e) {
    // A rule is tried only once those before it have nothing left to say.
    for (int rule = 0; rule < RULE_COUNT;) {
        if (rule == KEEP_ON_CPU) end_leanings(e);
        bool changed = false;
        for (int i = e->devices.scalar_uses.count - 1; i >= 0; i--)
            changed |= apply_rule(e, (ScalarRule)rule, &e->devices.scalar_uses.items[i]);
        rule = changed ? 0 : rule + 1;
    }
}

bool devices_settle(Elab *e) {
    decide_scalars(e);
    Devices *devices = &e->devices;
    VEC_EACH (d, devices->all) d->placement = device_so_far(e, d);
    bool guessed_right = true;
    for (int i = 0; i < devices->guessed.count; i++) {
        Placement where = device_so_far(e, devices->guessed.items[i]);
        guessed_right &= placements_equal(&devices->guesses.items[i], &where);
        devices->guesses.items[i] = where;
    }
    devices->are_settled = true;
    return guessed_right;
}
