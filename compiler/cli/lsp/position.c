// Between the protocol's positions and URIs, and our offsets and paths.
#include "cli/lsp/lsp.h"

#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static int bytes_at(const char *at) { return utf8_length(at) ? utf8_length(at) : 1; }
static int units_at(const char *at) { return bytes_at(at) == 4 ? 2 : 1; }

// What lies beyond the end of a line, or of the text, is at that end.
static uint32_t move(const char *text, uint32_t start, json_int_t lines, json_int_t count,
                     bool counts_units) {
    const char *at = text + start;
    for (; lines > 0 && *at; at++) lines -= *at == '\n';
    for (; count > 0 && *at && *at != '\n' && *at != '\r'; at += bytes_at(at))
        count -= counts_units ? units_at(at) : 1;
    return (uint32_t)(at - text);
}

uint32_t offset_of(const char *text, json_t *position) {
    return move(text, 0, json_integer_value(json_object_get(position, "line")),
                json_integer_value(json_object_get(position, "character")), true);
}

uint32_t offset_in_characters(const char *text, uint32_t start, int lines, int characters) {
    return move(text, start, lines, characters, false);
}

static json_t *position_of(const char *text, uint32_t offset) {
    int line = 0, character = 0;
    for (const char *at = text; at < text + offset; at += bytes_at(at)) {
        line += *at == '\n';
        character = *at == '\n' ? 0 : character + units_at(at);
    }
    return json_pack("{sisi}", "line", line, "character", character);
}

json_t *range_of(const char *text, uint32_t start, uint32_t end) {
    return json_pack("{soso}", "start", position_of(text, start), "end", position_of(text, end));
}

static const char scheme[] = "file://";

char *path_of_uri(const char *uri) {
    char *path = strdup(strncmp(uri, scheme, strlen(scheme)) ? uri : uri + strlen(scheme)),
         *out = path;
    for (const char *at = path; path && (*out = *at); at++, out++) {
        if (*at != '%' || !isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
            continue;
        *out = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
        at += 2;
    }
    return path;
}

json_t *uri_of_path(const char *path) {
    char *real = realpath(path, NULL),
         *uri = real ? malloc(sizeof scheme + 3 * strlen(real)) : NULL;
    char *out = uri ? stpcpy(uri, scheme) : NULL;
    for (const char *at = real; uri && *at; at++)
        out += sprintf(out, isalnum((unsigned char)*at) || strchr("/-._~", *at) ? "%c" : "%%%02X",
                       (unsigned char)*at);
    json_t *result = json_string(uri);
    free(uri);
    free(real);
    return result;
}
