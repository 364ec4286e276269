// String building, and the edit distance behind "did you mean".
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

// Makes room for `extra` more characters and a NUL.
static void reserve(Compiler *c, Text *text, size_t extra) {
    size_t needed = text->length + extra + 1;
    if (needed <= text->capacity) return;
    size_t capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
    char *chars = compiler_alloc(c, capacity);
    if (text->length) memcpy(chars, text->chars, text->length);
    text->chars = chars;
    text->capacity = capacity;
}

void text_append(Compiler *c, Text *text, const char *chars, size_t length) {
    reserve(c, text, length);
    if (length) memcpy(text->chars + text->length, chars, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

// Formats apart from `text`, whose own characters may be among the values.
void text_vprintf(Compiler *c, Text *text, const char *format, va_list values) {
    char small[256];
    char *chars = small;
    va_list first_try;
    va_copy(first_try, values);
    int length = vsnprintf(small, sizeof small, format, first_try);
    va_end(first_try);
    if (length < 0) return;
    if ((size_t)length >= sizeof small) {
        chars = compiler_alloc(c, (size_t)length + 1);
        vsnprintf(chars, (size_t)length + 1, format, values);
    }
    text_append(c, text, chars, (size_t)length);
}

void text_printf(Compiler *c, Text *text, const char *format, ...) {
    va_list values;
    va_start(values, format);
    text_vprintf(c, text, format, values);
    va_end(values);
}

const char *text_string(const Text *text) { return text->chars ? text->chars : ""; }

const char *string_format(Compiler *c, const char *format, ...) {
    Text text = {0};
    va_list values;
    va_start(values, format);
    text_vprintf(c, &text, format, values);
    va_end(values);
    return text_string(&text);
}

const char *string_copy(Compiler *c, const char *chars, size_t length) {
    Text text = {0};
    text_append(c, &text, chars, length);
    return text.chars;
}

int utf8_length(const char *chars) {
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)chars;
    if (bytes[0] < 0x80) return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8) return 0;
    int length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

enum { LONGEST_COMPARED = 63, CASE_COST = 1, EDIT_COST = 2 };

static int smaller(int x, int y) { return x < y ? x : y; }

static int replacement_cost(char x, char y) {
    if (x == y) return 0;
    return tolower((unsigned char)x) == tolower((unsigned char)y) ? CASE_COST : EDIT_COST;
}

// The cheapest way from `x` to `y` by inserting, deleting, replacing and swapping neighbours.
static int edit_distance(const char *x, int x_length, const char *y, int y_length) {
    int cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
    for (int i = 0; i <= x_length; i++) {
        for (int j = 0; j <= y_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (i + j) * EDIT_COST;
                continue;
            }
            int best = smaller(cost[i - 1][j], cost[i][j - 1]) + EDIT_COST;
            best = smaller(best, cost[i - 1][j - 1] + replacement_cost(x[i - 1], y[j - 1]));
            if (i > 1 && j > 1 && x[i - 1] == y[j - 2] && x[i - 2] == y[j - 1])
                best = smaller(best, cost[i - 2][j - 2] + EDIT_COST);
            cost[i][j] = best;
        }
    }
    return cost[x_length][y_length];
}

const char *string_nearest(const char *name, const char *const *candidates, int count) {
    size_t length = strlen(name);
    if (length > LONGEST_COMPARED) return NULL;
    // One edit for every three letters; the shortest names may differ only in case.
    int limit = length < 3 ? CASE_COST : (int)length / 3 * EDIT_COST;
    const char *nearest = NULL;
    for (int i = 0; i < count; i++) {
        size_t other = strlen(candidates[i]);
        if (other > LONGEST_COMPARED) continue;
        int distance = edit_distance(name, (int)length, candidates[i], (int)other);
        if (distance == 0 || distance > limit) continue;
        nearest = candidates[i];
        limit = distance - 1;
    }
    return nearest;
}
