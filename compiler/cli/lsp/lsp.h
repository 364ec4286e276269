// The language server: the protocol's transport, open documents, and the answers to requests.
#ifndef TD_CLI_LSP_LSP_H
#define TD_CLI_LSP_LSP_H

#include "cli/cli.h"

#include <jansson.h>

// transport.c. Reading gives NULL at the end of the input, and JSON's null for a message that is
// not JSON.
json_t *lsp_read(FILE *in);
void lsp_send(json_t *message); // Takes the reference.
bool lsp_has_input(FILE *in);

// document.c
typedef struct Document Document;
struct Document {
    Document *next;
    char *uri, *path, *text;
    bool is_stale;   // The text has changed since it was checked.
    Module *module;  // Of the last text that parsed, or else of an empty one.
    bool is_current; // That is of this text.
};

Document *document_new(const char *uri); // NULL if memory runs out.
void document_free(Document *document);
void document_edit(Document *document, json_t *change);

// Checks the text, and gives its diagnostics.
json_t *document_check(Document *document, DeviceKind default_device);

// position.c: the protocol counts lines from 0, and UTF-16 units within them.
uint32_t offset_of(const char *text, json_t *position);
uint32_t offset_in_characters(const char *text, uint32_t start, int lines, int characters);
json_t *range_of(const char *text, uint32_t start, uint32_t end);
char *path_of_uri(const char *uri); // From malloc.
json_t *uri_of_path(const char *path);

// queries.c: each gives a request's result.
typedef struct {
    Compiler *c; // For scratch memory.
    Document *document;
    uint32_t offset;
} Query;
json_t *lsp_hover(const Query *query);
json_t *lsp_definition(const Query *query);
json_t *lsp_completion(const Query *query);
json_t *lsp_formatting(const Query *query);

#endif
