// A compiled function as the runtime calls it, whether the JIT made it or it lies in a library.
//
// Its description is one block of bytes, aligned to 8, that holds no address: each link is the
// distance in bytes from the link itself, and 0 is none. So a library embeds it as constant data.
#ifndef TD_RUNTIME_COMPILED_H
#define TD_RUNTIME_COMPILED_H

#include "runtime/call.h"
#include "runtime/datum.h"

// Changes whenever a description or a Datum changes its layout.
enum { TD_LAYOUT_VERSION = 1 };

typedef int32_t Link;
static inline const void *td_follow(const Link *link) {
    return *link ? (const char *)link + *link : NULL;
}

// The value in one of the entry's argument slots or, if that is -1, a constant.
typedef struct {
    int64_t slot, constant;
} ResultSize;

// A node of a declared type, or of the outline of an argument or a result.
typedef struct td_type Form;
struct td_type {
    int32_t kind;     // A td_kind.
    int32_t dtype;    // Of a tensor, or the value of a dtype; -1 where a declaration is open.
    int32_t rank;     // Likewise -1.
    td_device device; // Of a tensor, or the value of a device.
    int32_t count;    // Of children; -1 for a declared list of any length, which has one.
    int32_t slot;     // A tensor's or string's first, among the entry's arguments or results.
    bool is_declared; // The parameter's type, and not the argument, gave its kind and dtype.
    bool is_number;   // It was compiled for a number whose type is left open.
    bool any_device;  // It is declared neither `on cpu` nor `on cuda`.
    Link children;    // Form[]
    Link sizes;       // Of a result, a ResultSize an axis, if all are known before the call.
    Link field;       // Its name as a parameter or in a struct.
    Link text;        // The type as written, or a struct's name in a result.
};

static inline const Form *td_form_children(const Form *form) { return td_follow(&form->children); }

typedef struct {
    uint32_t flags;      // TD_PARAMETER_INOUT and TD_PARAMETER_OPTIONAL.
    Link declared;       // A Form, whose field is the parameter's name.
    Link given;          // The Form that was compiled for; none if the default was.
    Link last;           // The Form of an `inout` argument's last value, among the results.
    Link place, excerpt; // As td_error_place takes them.
} ParameterForm;

// A size that the code was compiled for.
typedef struct {
    int64_t value;
    int32_t slot;
    Link name;
    bool is_required; // By `--size`; otherwise the code is merely specialised to it.
} FixedSlot;

typedef struct Description {
    _Alignas(8) int32_t bytes; // Of the whole block.
    int32_t gpu; // What plain `cuda` stands for in it; TD_CURRENT_GPU leaves that to the process.
    bool is_exported;
    int32_t parameter_count, fixed_count;
    int32_t argument_slots, result_slots;
    Link name, signature, result_text;
    Link parameters; // ParameterForm[]
    Link fixed;      // FixedSlot[], in order of slot.
    Link result;     // A Form; none in the description of a function that is not compiled yet.
} Description;

static inline const ParameterForm *td_parameter(const Description *description, int position) {
    return (const ParameterForm *)td_follow(&description->parameters) + position;
}

static inline const char *td_parameter_name(const ParameterForm *parameter) {
    return td_follow(&((const Form *)td_follow(&parameter->declared))->field);
}

// Places the last error at the parameter. Returns false.
bool td_parameter_blame(const ParameterForm *parameter);

// A call's arguments by position. One that is NULL or beyond the count is left to its default.
typedef struct {
    Datum *const *items;
    int count;
} Arguments;

static inline Datum *td_argument(Arguments arguments, int position) {
    return position < arguments.count ? arguments.items[position] : NULL;
}

// Fails because the argument for `parameter` makes a fixed size `size`.
bool td_fail_fixed_size(const FixedSlot *fixed, const char *parameter, int64_t size);

// How well arguments, just as they are, suit compiled code; the worst comes first.
typedef enum { MATCH_NONE, MATCH_OUTLINES, MATCH_REFUSED, MATCH_EXACT } MatchKind;
typedef struct {
    MatchKind kind; // The middle two differ in a size: one specialised to, or one required.
    const FixedSlot *differing;
    int64_t size;      // What the arguments make it.
    int parameter;     // The one that differs.
    bool is_misplaced; // It differs in a tensor's kind of device.
} Match;
Match td_match(const Description *description, Arguments arguments);

// Whether a number can be given for a scalar of `dtype`. Floats round; integers must be in range.
bool td_number_fits(const Datum *number, DType dtype);

// Checks arguments against the declared types, and rearranges their trees to follow them. Gives a
// tuple to free, with a child for each parameter that is NULL for a default; or NULL after a
// failure.
Datum *td_conform(const Description *description, Arguments arguments);

// Calls code that the arguments match exactly. `destination` and `out` may be NULL.
td_status td_compiled_run(const Description *description, EntryFunction entry, Arguments arguments,
                          Datum *destination, Datum **out, Call *call);

// The same for any arguments, which it conforms or refuses.
td_status td_compiled_conform_and_run(const Description *description, EntryFunction entry,
                                      Arguments arguments, Datum *destination, Datum **out,
                                      Call *call);

// A generated library's form on handles: td_call, or with a `destination`, td_call_into.
td_status td_compiled_call(const Description *description, EntryFunction entry,
                           td_value *const *arguments, int count, td_value *destination,
                           td_value **out);

// Passes a call's status on. With CAUSE_DEVICES_DIFFER, the message gains each argument's device.
td_status td_with_devices(const Description *description, Arguments arguments, td_status status);

// The status of a failed entry: TD_ERROR_ARGUMENT if it failed at a parameter, else `otherwise`.
td_status td_blamed_status(const Description *description, td_status otherwise);
static inline td_status td_run_status(const Description *description) {
    return td_blamed_status(description, TD_ERROR_RUN);
}

#endif
