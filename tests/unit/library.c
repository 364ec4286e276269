#include "runtime/library.h"
#include "runtime/error.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(library, .timeout = 60);

// Libraries that have been shipped call by these numbers.
Test(library, runtime_calls_keep_their_places) {
    cr_assert_eq(NUMBER_OF_td_rt_argsort, 12);
    cr_assert_eq(NUMBER_OF_td_rt_gpu_alloc, 35);
    cr_assert_eq(NUMBER_OF_td_rt_world, 52);
    cr_assert_eq(NUMBER_OF_td_rt_mend_padding, 58);
}

Test(library, code_from_a_later_release_is_refused) {
    struct {
        Description description;
        char name[8];
    } named = {.name = "scale"};
    named.description.name = (Link)(named.name - (char *)&named.description.name);
    Export export = {.code = {.description = &named.description}};
    // It is never called.
    EntryFunction entry = (EntryFunction)td_runtime_calls[0];
    for (int isa = 0; isa < ISA_COUNT; isa++) export.code.entries[isa] = entry;
    export.code.runtime_calls = RUNTIME_CALL_COUNT;
    cr_assert(td_choose_version(&export.code) == entry);
    export.code.runtime_calls++;
    cr_assert_eq(td_export_call(&export, NULL, 0, NULL, NULL), TD_ERROR_FILE);
    cr_assert(strstr(td_last_error(), "`scale` was compiled by a later release"));
}
