// Cuts CSV text into cells, and reads numbers from them. Nothing here depends on the host's locale.
#include "runtime/file/csv.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789", no_break_space[] = "\xc2\xa0";

// Only numbers matter, so any other character of UTF-16 becomes a question mark.
static int64_t narrow_utf16(unsigned char *bytes, int64_t length) {
    int low = bytes[0] == 0xfe;
    int64_t count = 0;
    for (int64_t at = 2; at + 1 < length; at += 2) {
        unsigned code = bytes[at + low] | (unsigned)bytes[at + !low] << 8;
        bytes[count++] = code < 0x80 ? (unsigned char)code : code == 0xa0 ? ' ' : '?';
    }
    return count;
}

const char *td_csv_decode(char *bytes, int64_t length) {
    if (!strncmp(bytes, "\xff\xfe", 2) || !strncmp(bytes, "\xfe\xff", 2))
        length = narrow_utf16((unsigned char *)bytes, length);
    if (length && bytes[length - 1] == '\x1a') length--; // DOS ends a file so.
    bytes[length] = '\0';
    if ((int64_t)strlen(bytes) != length) return NULL;
    return strncmp(bytes, "\xef\xbb\xbf", 3) ? bytes : bytes + 3;
}

static bool starts_a_number(const char *at) {
    at += *at == '-' || *at == '+';
    at += *at == '.';
    return *at >= '0' && *at <= '9';
}

static char delimiter_of(const char *line) {
    bool is_quoted = false, has_tab = false, has_comma = false;
    for (const char *at = line; *at && *at != '\r' && *at != '\n'; at++) {
        is_quoted ^= *at == '"';
        if (is_quoted) continue;
        if (*at == ';') return ';';
        // A tab after a comma only pads.
        has_tab |= *at == '\t' && !(has_comma && at[-1] == ',');
        has_comma |= *at == ',';
    }
    return has_tab ? '\t' : ',';
}

Cursor td_csv_start(const char *text) {
    const char *last = text, *last_numeric = NULL;
    for (const char *line = text; *line; line += strspn(line, "\r\n")) {
        const char *first = line + strspn(line, " \t\",;");
        if (starts_a_number(first)) last_numeric = line;
        if (!strchr("\r\n", *first)) last = line;
        line += strcspn(line, "\r\n");
    }
    char delimiter = delimiter_of(last_numeric ? last_numeric : last);
    return (Cursor){.at = text, .delimiter = delimiter, .line = 1, .has_ended = true};
}

// Moves past one character, or both of a CRLF.
static void step(Cursor *cursor) {
    cursor->at += cursor->at[0] == '\r' && cursor->at[1] == '\n';
    cursor->line += *cursor->at == '\r' || *cursor->at == '\n';
    cursor->at++;
}

static void trim(Cell *cell) {
    while (cell->start < cell->end) {
        if (*cell->start == ' ' || *cell->start == '\t') {
            cell->start++;
        } else if (cell->end[-1] == ' ' || cell->end[-1] == '\t') {
            cell->end--;
        } else if (cell->end - cell->start > 1 && !memcmp(cell->start, no_break_space, 2)) {
            cell->start += 2;
        } else if (cell->end - cell->start > 1 && !memcmp(cell->end - 2, no_break_space, 2)) {
            cell->end -= 2;
        } else {
            break;
        }
    }
}

// Moves past quoted text. A quote that is never closed is an ordinary character.
static void skip_quoted(Cursor *cursor) {
    while (*cursor->at == ' ') cursor->at++;
    for (const char *close; *cursor->at == '"' && (close = strchr(cursor->at + 1, '"'));)
        while (cursor->at <= close) step(cursor);
}

bool td_csv_next_cell(Cursor *cursor, Cell *cell) {
    if (cursor->has_ended) return false;
    *cell = (Cell){.start = cursor->at, .line = cursor->line, .column = ++cursor->column};
    skip_quoted(cursor);
    while (*cursor->at && *cursor->at != cursor->delimiter && *cursor->at != '\r' &&
           *cursor->at != '\n')
        cursor->at++;
    cell->end = cursor->at;
    cursor->has_ended = *cursor->at != cursor->delimiter;
    if (*cursor->at) step(cursor);
    trim(cell);
    if (cell->end - cell->start >= 2 && *cell->start == '"' && cell->end[-1] == '"') {
        cell->start++;
        cell->end--;
        trim(cell);
    }
    return true;
}

bool td_csv_next_record(Cursor *cursor) {
    while (*cursor->at) {
        cursor->has_ended = false;
        cursor->column = 0;
        Cursor record = *cursor;
        for (Cell cell; td_csv_next_cell(cursor, &cell);) {
            if (cell.start == cell.end) continue;
            *cursor = record;
            return true;
        }
    }
    return false;
}

// Only ASCII letters are folded, as strncasecmp does not promise in a Turkish locale.
static bool spells(const char *start, const char *end, const char *word) {
    for (; start < end && *word; start++, word++)
        if ((*start >= 'A' && *start <= 'Z' ? *start + ('a' - 'A') : *start) != *word) return false;
    return start == end && !*word;
}

static bool read_word(const char *at, const char *end, Number *n) {
    if (spells(at, end, "nan")) {
        n->real = NAN;
    } else if (spells(at, end, "inf") || spells(at, end, "infinity")) {
        n->real = INFINITY;
    } else if (spells(at, end, "true") || spells(at, end, "false")) {
        n->is_integer = true;
        n->magnitude = spells(at, end, "true");
        n->real = (double)n->magnitude;
    } else {
        return false;
    }
    return true;
}

static bool read_exponent(const char *at, const char *end, long *exponent) {
    *exponent = 0;
    if (at == end) return true;
    if (*at != 'e' && *at != 'E') return false;
    const char *first = at + 1 + (at[1] == '-' || at[1] == '+');
    size_t count = strspn(first, digits);
    if (!count || count > 6 || first + count != end) return false;
    *exponent = strtol(at + 1, NULL, 10);
    return true;
}

// strtod takes its decimal mark from the locale, so it is given none: 1.25 becomes 125e-2.
static bool read_digits(const char *at, const char *end, Number *n) {
    enum { MOST_DIGITS = 400 };
    size_t whole = strspn(at, digits), fraction = 0;
    const char *rest = at + whole;
    if (rest < end && (*rest == '.' || *rest == ',')) {
        n->mark = *rest++;
        fraction = strspn(rest, digits);
    }
    long exponent;
    if (whole + fraction == 0 || whole + fraction > MOST_DIGITS ||
        !read_exponent(rest + fraction, end, &exponent))
        return false;
    n->may_group = whole >= 1 && whole <= 3 && *at != '0' && fraction == 3 && rest + 3 == end;
    n->is_integer = at + whole == end;
    for (size_t i = 0; n->is_integer && i < whole; i++)
        n->is_integer = !__builtin_mul_overflow(n->magnitude, 10, &n->magnitude) &&
                        !__builtin_add_overflow(n->magnitude, at[i] - '0', &n->magnitude);
    if (n->is_integer) {
        n->real = (double)n->magnitude;
        return true;
    }
    char plain[MOST_DIGITS + 24];
    char *tail = mempcpy(mempcpy(plain, at, whole), rest, fraction);
    sprintf(tail, "e%ld", exponent - (long)fraction);
    n->real = strtod(plain, NULL);
    return isfinite(n->real);
}

Number td_csv_number(Cell cell) {
    static const char minus_sign[] = "\xe2\x88\x92";
    Number n = {0};
    const char *at = cell.start;
    if (at == cell.end) return n;
    bool is_typeset = !strncmp(at, minus_sign, 3);
    n.is_negative = is_typeset || *at == '-';
    at += is_typeset ? 3 : *at == '-' || *at == '+';
    n.is_number = read_word(at, cell.end, &n) || read_digits(at, cell.end, &n);
    if (n.is_negative) n.real = -n.real;
    return n;
}

bool td_csv_looks_like_data(Cell cell) {
    static const char *const gaps[] = {"na", "n/a", "#n/a", "null", "none", "-", "?", "."};
    for (size_t i = 0; i < sizeof gaps / sizeof *gaps; i++)
        if (spells(cell.start, cell.end, gaps[i])) return true;
    return cell.start < cell.end && starts_a_number(cell.start);
}
