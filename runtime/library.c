// Calls a library's functions on handles: chooses the version, and computes the defaults.
#include "runtime/library.h"

#include "runtime/error.h"

// A process has one runtime, which may have come with a library from an earlier release.
static EntryFunction refuse_later_release(const Versions *versions) {
    td_fail_as(TD_ERROR_FILE,
               "`%s` was compiled by a later release of tdc than this process's runtime, %s\n"
               "compile all its libraries with one release, or link the newest first",
               (const char *)td_follow(&versions->description->name), TD_VERSION);
    td_error_place("", "");
    return NULL;
}

EntryFunction td_choose_version(const Versions *versions) {
    if (versions->runtime_calls > RUNTIME_CALL_COUNT) return refuse_later_release(versions);
    Isa native = td_native_isa(), plainest = ISA_PORTABLE;
    if (versions->amd_entry && native == ISA_AVX2 && td_native_is_amd()) return versions->amd_entry;
    for (int isa = (int)native; isa >= 0; isa--) {
        if (versions->vnni_entries[isa] && td_has_byte_dots((Isa)isa))
            return versions->vnni_entries[isa];
        if (versions->entries[isa]) return versions->entries[isa];
    }
    while (!versions->entries[plainest]) plainest++;
    td_fail_as(TD_ERROR_DEVICE,
               "`%s` needs a processor of the level %s, but this one is %s\n"
               "compile it without `--cpu`, and it will run on any",
               (const char *)td_follow(&versions->description->name), td_isa_name(plainest),
               td_isa_name(native));
    td_error_place("", "");
    return NULL;
}

bool td_export_blame(const Export *function, int parameter) {
    if (parameter < 0) return td_error_place(function->place, function->excerpt);
    return td_parameter_blame(td_parameter(function->code.description, parameter));
}

static td_status compute_default(const Versions *maker, td_value *const *arguments,
                                 td_value **out) {
    int count = maker->description->parameter_count;
    td_value *wanted[count];
    for (int i = 0; i < count; i++)
        wanted[i] = td_parameter(maker->description, i)->given ? arguments[i] : NULL;
    return td_compiled_call(maker->description, td_choose_version(maker), wanted, count, NULL, out);
}

static td_status call_with_defaults(const Export *function, EntryFunction entry, Arguments given,
                                    td_value *destination, td_value **out) {
    const Description *description = function->code.description;
    int count = description->parameter_count;
    td_value *arguments[count + 1];
    for (int i = 0; i < count; i++) arguments[i] = td_argument(given, i);
    td_status status = TD_OK;
    for (int i = 0; i < count && status == TD_OK; i++) {
        if (arguments[i] || !function->defaults[i].description) continue;
        td_value *value;
        status = compute_default(&function->defaults[i], arguments, &value);
        arguments[i] = value;
    }
    if (status == TD_OK)
        status = td_compiled_call(description, entry, arguments, count, destination, out);
    for (int i = 0; i < count; i++) {
        if (!td_argument(given, i)) td_datum_free(arguments[i]);
    }
    return status;
}

td_status td_export_call(const Export *function, td_value *const *arguments, int count,
                         td_value *destination, td_value **out) {
    const Description *description = function->code.description;
    if (out) *out = NULL;
    EntryFunction entry = td_choose_version(&function->code);
    if (!entry) return td_failure(TD_ERROR_DEVICE);
    if (count > description->parameter_count) // Refused there.
        return td_compiled_call(description, entry, arguments, count, destination, out);
    return call_with_defaults(function, entry, (Arguments){arguments, count}, destination, out);
}

td_status td_handle_call_1(const Export *function, const Scalar *arguments) {
    int count = function->code.description->parameter_count;
    td_value *handles[count + 1];
    for (int i = 0; i < count; i++) handles[i] = arguments[i].p;
    return td_export_call(function, handles, count, NULL, arguments[count].p);
}
