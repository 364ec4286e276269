// The kernel IR's text, which also tells equal kernels from others.
#include "cpu_harness.h"

static const char *text_with_data(Bench *b, const char *bytes, int skipped_ids) {
    begin_routine(b, ROUTINE_HELPER)->step_count = skipped_ids;
    Step *out = add_param(b, DT_PTR, 1), *data = numbered(leaf(b, STEP_DATA, DT_PTR, 1), 4);
    data->data = bytes;
    Step *stride = integer(b, 2), *end = integer(b, 9);
    begin_for(b, integer(b, 0), end, stride);
    store(b, out, OP(b, NEG, numbered(load(b, data, DT_U8, 2), 3)))->flag = true;
    return routine_text(b->c, b->routine);
}

static void check_text(Bench *b) {
    const char *text = text_with_data(b, "a\0\"b", 0);
    cr_expect_str_eq(text, "helper (%0: ptr) {\n"
                           "  %1: ptr = data \"a\\00\\22b\"\n"
                           "  %2: i64 = const 2\n"
                           "  %3: i64 = const 9\n"
                           "  %4: i64 = const 0\n"
                           "  %5: i64 = for %4, %3, %2 {\n"
                           "    %6: u8x2 = load %1, _ stride 3\n"
                           "    %7: u8x2 = neg %6\n"
                           "    store %0, _, %7 streaming\n"
                           "  }\n"
                           "}\n");
    cr_expect_str_eq(text, text_with_data(b, "a\0\"b", 5));
    cr_expect_str_neq(text, text_with_data(b, "a\0\"c", 0));
}

Test(kernel_text, shows_the_code_and_not_names_or_ids) { on_target(NULL, check_text); }
