// A compiled function as the runtime calls it, whether the JIT made it or it lies in a library.
//
// Its description is one block of bytes, aligned to 8, that holds no address: each link is the
// distance in bytes from the link itself, and 0 is none. So a library embeds it as constant data.
#ifndef TD_RUNTIME_COMPILED_H
#define TD_RUNTIME_COMPILED_H

#include "runtime/abi.h"
#include "runtime/include/td/runtime.h"

// Changes whenever a description, a Datum, an Export or the shared state changes its layout.
enum { TD_LAYOUT_VERSION = 1 };

typedef int32_t Link;
static inline const void *td_follow(const Link *link) {
    return *link ? (const char *)link + *link : NULL;
}

// A node of a declared type, or of the outline of an argument or a result.
typedef struct td_type Form;
struct td_type {
    int32_t kind;     // A td_kind.
    int32_t dtype;    // Of a tensor, or the value of a dtype; -1 where a declaration is open.
    int32_t rank;     // Likewise -1.
    td_device device; // Of a tensor, or the value of a device.
    int32_t count;    // Of children; -1 for a declared list of any length, which has one.
    int32_t slot;     // A tensor's or string's first, among the entry's arguments or results.
    bool takes_ints, takes_floats; // Whether such a number is converted to this scalar.
    Link children;                 // Form[]
    Link field;                    // Its name as a parameter or in a struct.
    Link text;                     // The type as written, or a struct's name in a result.
};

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
} FixedSlot;

typedef struct {
    _Alignas(8) int32_t bytes; // Of the whole block.
    bool is_exported;
    int32_t parameter_count, fixed_count;
    int32_t argument_slots, result_slots;
    Link name, signature, result_text;
    Link parameters; // ParameterForm[]
    Link fixed;      // FixedSlot[]
    Link result;     // A Form; none in the description of a function that is not compiled yet.
} Description;

// What a generated library's form on handles does: td_call, or with a `destination`, td_call_into.
td_status td_compiled_call(const Description *description, EntryFunction entry,
                           td_value *const *arguments, int count, td_value *destination,
                           td_value **out);

// What its dense form does, for a function whose parameters are tensors, scalars and strings, and
// whose result is nothing, a tensor or a tuple of tensors. `arguments` holds the entry's own slots,
// except that an `inout` scalar is given by its address. `destinations` is laid out as the result's
// slots: for each tensor the caller's address, a scalar's too, and then the sizes that it has room
// for. This refuses NULLs, negative sizes, sizes other than those fixed, and overlaps.
td_status td_compiled_call_dense(const Description *description, EntryFunction entry,
                                 const Scalar *arguments, const Scalar *destinations);

// A `.so` exports `const Export td_exports[]`, which ends in a NULL description, for td_module_open.
typedef struct {
    const Description *description;
    EntryFunction entry;
} Export;

#endif
