// Messages are JSON, each after a header that gives its length.
#include "cli/lsp/lsp.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 256 << 20 };

json_t *lsp_read(FILE *in) {
    static const char field[] = "Content-Length:";
    long length = -1;
    for (char line[256]; length < 0 || strspn(line, "\r\n") == 0;) {
        if (!fgets(line, sizeof line, in)) return NULL;
        if (!strncasecmp(line, field, strlen(field)))
            length = strtol(line + strlen(field), NULL, 10);
    }
    char *body = length <= MOST_BYTES ? malloc((size_t)length + 1) : NULL;
    bool is_whole = body && fread(body, 1, (size_t)length, in) == (size_t)length;
    json_t *message = is_whole ? json_loadb(body, (size_t)length, JSON_ALLOW_NUL, NULL) : NULL;
    free(body);
    return is_whole && !message ? json_null() : message;
}

bool lsp_has_input(FILE *in) { return poll(&(struct pollfd){fileno(in), POLLIN, 0}, 1, 0) > 0; }

void lsp_send(json_t *message) {
    json_object_set_new(message, "jsonrpc", json_string("2.0"));
    char *body = json_dumps(message, JSON_COMPACT);
    if (body) printf("Content-Length: %zu\r\n\r\n%s", strlen(body), body);
    fflush(stdout);
    free(body);
    json_decref(message);
}
