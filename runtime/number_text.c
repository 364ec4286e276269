// Numbers are spelled as Python spells them.
#include "runtime/print.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// A positive number: `digits` times ten to the `exponent`.
typedef struct {
    long long digits;
    int exponent;
} Decimal;

// Neither this nor the next depends on the locale's decimal point.
static Decimal round_to_digits(double x, int count) {
    char text[48], *at = text;
    snprintf(text, sizeof text, "%.*e", count - 1, x);
    Decimal d = {0};
    for (; *at != 'e'; at++) {
        if (*at >= '0' && *at <= '9') d.digits = 10 * d.digits + (*at - '0');
    }
    d.exponent = (int)strtol(at + 1, NULL, 10) - (count - 1);
    return d;
}

static bool reads_as(Decimal d, DType dtype, double x) {
    char text[48];
    snprintf(text, sizeof text, "%llde%d", d.digits, d.exponent);
    return td_element_convert((Scalar){.f = strtod(text, NULL)}, DT_F64, dtype).f == x;
}

// A normal float keeps any decimal of this many digits, so a shorter one shows as trailing zeros.
static int digits_kept(DType dtype, double x) {
    if (dtype == DT_F64 && x >= DBL_MIN) return DBL_DIG;
    return dtype == DT_F32 && x >= FLT_MIN ? FLT_DIG : 1;
}

static Decimal shortest_decimal(DType dtype, double x) {
    for (int count = digits_kept(dtype, x); count < 17; count++) {
        Decimal d = round_to_digits(x, count);
        if (reads_as(d, dtype, x)) return d;
        // Floats are farther apart above a power of two, so the next decimal up may still be it.
        d.digits++;
        if (reads_as(d, dtype, x)) return d;
    }
    return round_to_digits(x, 17);
}

static void write_float(char *out, DType dtype, double x) {
    if (signbit(x) && !isnan(x)) *out++ = '-';
    if (!isfinite(x) || x == 0) {
        stpcpy(out, x == 0 ? "0.0" : isnan(x) ? "nan" : "inf");
        return;
    }
    Decimal d = shortest_decimal(dtype, fabs(x));
    for (; d.digits % 10 == 0; d.digits /= 10) d.exponent++;
    char digits[20];
    int count = snprintf(digits, sizeof digits, "%lld", d.digits), point = count + d.exponent;
    static const char zeros[] = "0000000000000000";
    if (point < -3 || point > 16) {
        sprintf(out, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, point - 1);
    } else if (point <= 0) {
        sprintf(out, "0.%.*s%s", -point, zeros, digits);
    } else if (point >= count) {
        sprintf(out, "%s%.*s.0", digits, point - count, zeros);
    } else {
        sprintf(out, "%.*s.%s", point, digits, digits + point);
    }
}

NumberText td_number_text(DType dtype, Scalar value) {
    NumberText number;
    if (dtype == DT_BOOL) {
        stpcpy(number.text, value.i ? "true" : "false");
    } else if (dtype_is_float(dtype)) {
        write_float(number.text, dtype, td_element_convert(value, DT_F64, dtype).f);
    } else if (dtype == DT_U64) {
        sprintf(number.text, "%llu", (unsigned long long)value.i);
    } else {
        sprintf(number.text, "%lld", (long long)value.i);
    }
    return number;
}
