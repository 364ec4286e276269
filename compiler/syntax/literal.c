// Decodes numbers and strings, whose outline the scanner has already checked.
#include "syntax/literal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { NOT_A_DIGIT = 16 };

static unsigned digit_value(char digit) {
    if (digit >= '0' && digit <= '9') return (unsigned)(digit - '0');
    if (digit >= 'a' && digit <= 'f') return (unsigned)(digit - 'a' + 10);
    if (digit >= 'A' && digit <= 'F') return (unsigned)(digit - 'A' + 10);
    return NOT_A_DIGIT;
}

uint64_t literal_integer(Compiler *c, Span at) {
    const char *p = at.source->text + at.start, *end = at.source->text + at.end;
    bool is_hex = end - p > 2 && (p[1] == 'x' || p[1] == 'X');
    bool leading_zero = !is_hex && *p == '0';
    uint64_t value = 0, radix = is_hex ? 16 : 10;
    for (p += is_hex ? 2 : 0; p < end; p++) {
        if (*p == '_') continue;
        if (value > (UINT64_MAX - digit_value(*p)) / radix) {
            Diagnostic *d = diag_new(c, at, "this integer does not fit in 64 bits");
            diag_hint(c, d, "a float can be larger: write it with a point or an exponent");
            diag_raise(c, d);
        }
        value = value * radix + digit_value(*p);
    }
    if (leading_zero && value) {
        Diagnostic *d = diag_new(c, at, "an integer cannot start with 0");
        diag_hint(c, d, "write `%llu`; there are no octal numbers", (unsigned long long)value);
        diag_raise(c, d);
    }
    return value;
}

// Reads an exponent's sign and digits. One too large for any double stays too large.
static long long read_exponent(const char *p, const char *end) {
    bool negative = *p == '-';
    long long exponent = 0;
    for (; p < end; p++)
        if (digit_value(*p) < 10 && exponent < INT32_MAX)
            exponent = exponent * 10 + digit_value(*p);
    return negative ? -exponent : exponent;
}

// strtod takes its decimal point from the host's locale, so it is given none: 1.25 becomes 125e-2.
double literal_float(Compiler *c, Span at) {
    const char *p = at.source->text + at.start, *end = at.source->text + at.end;
    Text plain = {0};
    long long exponent = 0;
    for (bool in_fraction = false; p < end && *p != 'e' && *p != 'E'; p++) {
        if (*p == '.') in_fraction = true;
        if (*p == '.' || *p == '_') continue;
        text_append(c, &plain, p, 1);
        if (in_fraction) exponent--;
    }
    if (p < end) exponent += read_exponent(p + 1, end);
    text_printf(c, &plain, "e%lld", exponent);
    double value = strtod(text_string(&plain), NULL);
    if (isinf(value)) {
        Diagnostic *d = diag_new(c, at, "this number does not fit in an f64");
        diag_hint(c, d, "the largest is about 1.8e308; infinity is written `inf`");
        diag_raise(c, d);
    }
    return value;
}

static void append_utf8(Compiler *c, Text *text, uint32_t code) {
    int length = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    char bytes[4];
    for (int i = length - 1; i > 0; i--, code >>= 6) bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(length == 1 ? code : (0xff00U >> length) | code);
    text_append(c, text, bytes, (size_t)length);
}

// Extends `escape` over at least `fewest` and at most `most` digits, and gives their value.
static uint32_t read_digits(Compiler *c, Span *escape, unsigned radix, int fewest, int most) {
    uint32_t value = 0;
    int count = 0;
    for (; count < most && digit_value(escape->source->text[escape->end]) < radix; count++)
        value = value * radix + digit_value(escape->source->text[escape->end++]);
    if (count < fewest)
        diag_fail(c, *escape, "this escape needs %d hexadecimal digit%s", fewest,
                  fewest == 1 ? "" : "s");
    if (value == 0) diag_fail(c, *escape, "a string cannot hold a NUL character");
    return value;
}

// Appends what the backslash at `start` stands for, and gives the position after the escape.
static uint32_t decode_escape(Compiler *c, Text *text, const Source *source, uint32_t start) {
    static const char letters[] = "abfnrtv\\\"'?", meanings[] = "\a\b\f\n\r\t\v\\\"'?";
    Span escape = {source, start, start + 2};
    char letter = source->text[start + 1];
    const char *simple = strchr(letters, letter);
    if (simple) {
        text_append(c, text, &meanings[simple - letters], 1);
    } else if (letter == 'u' || letter == 'U') {
        int digits = letter == 'u' ? 4 : 8;
        uint32_t code = read_digits(c, &escape, 16, digits, digits);
        if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
            diag_fail(c, escape, "`%s` is not a Unicode character", span_text(c, escape));
        append_utf8(c, text, code);
    } else if (letter == 'x' || digit_value(letter) < 8) {
        bool is_hex = letter == 'x';
        if (!is_hex) escape.end--;
        uint32_t value = read_digits(c, &escape, is_hex ? 16 : 8, 1, is_hex ? 2 : 3);
        if (value > 0xff) diag_fail(c, escape, "`%s` is more than a byte", span_text(c, escape));
        char byte = (char)value;
        text_append(c, text, &byte, 1);
    } else {
        Diagnostic *d = diag_new(c, escape, "unknown escape in a string");
        diag_hint(c, d, "a backslash itself is written `\\\\`");
        diag_raise(c, d);
    }
    return escape.end;
}

const char *literal_string(Compiler *c, Span at) {
    const char *chars = at.source->text;
    Text text = {0};
    for (uint32_t i = at.start + 1, end = at.end - 1; i < end;) {
        const char *backslash = memchr(chars + i, '\\', end - i);
        uint32_t plain_end = backslash ? (uint32_t)(backslash - chars) : end;
        text_append(c, &text, chars + i, plain_end - i);
        i = backslash ? decode_escape(c, &text, at.source, plain_end) : end;
    }
    for (const char *p = text_string(&text); *p; p += utf8_length(p))
        if (!utf8_length(p)) diag_fail(c, at, "this string is not valid UTF-8");
    return text_string(&text);
}
