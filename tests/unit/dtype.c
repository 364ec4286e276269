#include "runtime/dtype.h"

#include <criterion/criterion.h>
#include <math.h>

static uint16_t stored(DType t, double x) {
    uint16_t bits;
    td_element_store(t, &bits, 0, (Scalar){.f = x});
    return bits;
}

Test(dtype, half_floats_round_to_nearest_even) {
    for (DType t = DT_F16; t <= DT_BF16; t++) {
        int wrong = 0;
        for (uint16_t bits = 0, next = 1; next < stored(t, INFINITY); bits++, next++) {
            double low = td_element_load(t, &bits, 0).f;
            double middle = (low + td_element_load(t, &next, 0).f) / 2;
            wrong += stored(t, low) != bits || stored(t, -low) != (bits | 0x8000);
            wrong += stored(t, middle) != (bits % 2 ? next : bits);
            wrong += stored(t, nextafter(middle, 0)) != bits;
            wrong += stored(t, nextafter(middle, INFINITY)) != next;
        }
        cr_assert_eq(wrong, 0);
    }
    cr_assert_eq(stored(DT_F16, 1), 0x3c00);
    cr_assert_eq(stored(DT_BF16, 1), 0x3f80);
    cr_assert_eq(stored(DT_F16, 65519.9), 0x7bff);
    cr_assert_eq(stored(DT_F16, 65520), 0x7c00);
    cr_assert_eq(stored(DT_BF16, NAN), 0x7fc0);
}

static int64_t truncated(double x, DType to) {
    return td_element_convert((Scalar){.f = x}, DT_F64, to).i;
}

Test(dtype, floats_truncate_and_saturate) {
    cr_assert_eq(truncated(-2.9, DT_I32), -2);
    cr_assert_eq(truncated(-2.9, DT_U8), 0);
    cr_assert_eq(truncated(300, DT_U8), 255);
    cr_assert_eq(truncated(-300, DT_I8), -128);
    cr_assert_eq(truncated(0x1p63, DT_I64), INT64_MAX);
    cr_assert_eq(truncated(0x1p63, DT_U64), INT64_MIN);
    cr_assert_eq(truncated(INFINITY, DT_U64), -1);
    cr_assert_eq(truncated(NAN, DT_I64), 0);
    cr_assert_eq(truncated(NAN, DT_BOOL), 1);
}

Test(dtype, integers_wrap_and_round_once) {
    cr_assert_eq(td_element_convert((Scalar){.i = 200}, DT_I64, DT_I8).i, -56);
    int64_t just_above_a_tie = ((int64_t)1 << 60) + ((int64_t)1 << 36) + 1;
    cr_assert_eq(td_element_convert((Scalar){.i = just_above_a_tie}, DT_I64, DT_F32).f,
                 0x1p60 + 0x1p37);
    cr_assert_eq(td_element_convert((Scalar){.i = -1}, DT_U64, DT_F32).f, 0x1p64);
}
