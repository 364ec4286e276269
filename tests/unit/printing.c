#include "runtime/call.h"
#include "runtime/error.h"
#include "runtime/print.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FLOAT_IS(dtype, x, expected)                                                               \
    cr_expect_str_eq(td_number_text(dtype, (Scalar){.f = (x)}).text, expected)

Test(printing, floats_are_as_short_as_their_type_allows) {
    FLOAT_IS(DT_F32, 3, "3.0");
    FLOAT_IS(DT_F32, 0.1f, "0.1");
    FLOAT_IS(DT_F64, 0.1f, "0.10000000149011612");
    FLOAT_IS(DT_F32, 2.0 / 3, "0.6666667");
    FLOAT_IS(DT_F16, 0.1, "0.1");
    FLOAT_IS(DT_BF16, 3.14159, "3.14");
    FLOAT_IS(DT_F32, -1200, "-1200.0");
    FLOAT_IS(DT_F32, 1e-4, "0.0001");
    FLOAT_IS(DT_F32, 1e-5, "1e-05");
    FLOAT_IS(DT_F64, 1e15, "1000000000000000.0");
    FLOAT_IS(DT_F64, 1.5e16, "1.5e+16");
    FLOAT_IS(DT_F64, 0x1p-1074, "5e-324");
    FLOAT_IS(DT_F64, 0x1p-24, "5.960464477539063e-08");
    FLOAT_IS(DT_F64, -0x1.fffffffffffffp1023, "-1.7976931348623157e+308");
    FLOAT_IS(DT_F32, -0.0, "-0.0");
    FLOAT_IS(DT_F32, -INFINITY, "-inf");
    FLOAT_IS(DT_F32, -NAN, "nan");
}

static const char *formatted(const char *site, const Scalar *values) {
    static char text[1000];
    Worker *worker = td_call_begin(&(Call){0});
    snprintf(text, sizeof text, "%s", td_rt_format(worker, site, values));
    td_call_end(worker);
    return text;
}

static const char *counting_matrix(int64_t rows, int64_t columns) {
    static int32_t numbers[2000];
    for (int i = 0; i < 2000; i++) numbers[i] = i;
    Scalar values[] = {{.i = td_value_tag(DT_I32, 2)}, {.p = numbers}, {.i = rows}, {.i = columns}};
    return formatted("\0\0{}", values);
}

Test(printing, tensors_take_a_line_a_row_only_when_long) {
    cr_expect_str_eq(counting_matrix(2, 2), "[[0, 1], [2, 3]]");
    cr_expect_str_eq(counting_matrix(3, 0), "[]");
    cr_expect_str_eq(counting_matrix(3, 10), "[[ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9],\n"
                                             " [10, 11, 12, 13, 14, 15, 16, 17, 18, 19],\n"
                                             " [20, 21, 22, 23, 24, 25, 26, 27, 28, 29]]");
    cr_expect_str_eq(counting_matrix(1, 1001), "[[   0,    1,    2, ...,  998,  999, 1000]]");
}

Test(printing, a_template_takes_values_as_text) {
    Scalar values[] = {{.i = td_value_tag(DT_STR, 0)},  {.p = "%s{}"},
                       {.i = td_value_tag(DT_U64, 0)},  {.i = -1},
                       {.i = td_value_tag(DT_BOOL, 0)}, {.i = 1}};
    cr_expect_str_eq(formatted("\0\0{{{}}} {} %d {}", values),
                     "{%s{}} 18446744073709551615 %d true");
}

Test(printing, a_failure_has_a_place_an_excerpt_and_a_hint) {
    td_rt_fail(NULL, "a.td:3:9\0 3 | x\n\0wrong\ntry this", NULL);
    cr_expect_str_eq(td_last_error(), "a.td:3:9: error: wrong\n 3 | x\nhint: try this\n");
}
