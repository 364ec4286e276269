// tdc lsp: takes one message at a time. A text is checked once no more input is waiting, so a burst
// of keystrokes costs one check.
#include "cli/lsp/lsp.h"

#include "driver/outline.h"
#include "driver/stack.h"

#include <string.h>

enum { NOT_JSON = -32700, NO_SUCH_METHOD = -32601, INCREMENTAL_SYNC = 2 };

typedef struct {
    DeviceKind default_device;
    Document *documents;
    bool is_shut_down;
} Server;

static void publish(const char *uri, json_t *diagnostics) {
    lsp_send(json_pack("{sss{ssso}}", "method", "textDocument/publishDiagnostics", "params", "uri",
                       uri, "diagnostics", diagnostics));
}

static void check_stale(Server *s) {
    for (Document *d = s->documents; d; d = d->next)
        if (d->is_stale) publish(d->uri, document_check(d, s->default_device));
}

static const char *uri_in(json_t *params) {
    const char *uri =
        json_string_value(json_object_get(json_object_get(params, "textDocument"), "uri"));
    return uri ? uri : "";
}

// Where the list holds the document, or its end.
static Document **find_document(Server *s, json_t *params) {
    Document **link = &s->documents;
    while (*link && strcmp((*link)->uri, uri_in(params)) != 0) link = &(*link)->next;
    return link;
}

static void take_notice(Server *s, const char *method, json_t *params) {
    Document **link = find_document(s, params), *d = *link;
    if (!strcmp(method, "textDocument/didOpen")) {
        if (!d) d = *link = document_new(uri_in(params));
        if (d) document_edit(d, json_object_get(params, "textDocument"));
        check_stale(s);
    } else if (!strcmp(method, "textDocument/didChange") && d) {
        json_t *changes = json_object_get(params, "contentChanges");
        for (size_t i = 0; i < json_array_size(changes); i++)
            document_edit(d, json_array_get(changes, i));
    } else if (!strcmp(method, "textDocument/didSave")) {
        for (d = s->documents; d; d = d->next) d->is_stale = true; // They may import it.
    } else if (!strcmp(method, "textDocument/didClose") && d) {
        publish(d->uri, json_array());
        *link = d->next;
        document_free(d);
    }
}

static json_t *capabilities(void) {
    return json_pack("{s{s{sbsisb}sbsbsbs{s[s]}}s{ssss}}", "capabilities", "textDocumentSync",
                     "openClose", true, "change", INCREMENTAL_SYNC, "save", true, "hoverProvider",
                     true, "definitionProvider", true, "documentFormattingProvider", true,
                     "completionProvider", "triggerCharacters", ".", "serverInfo", "name", "tdc",
                     "version", TD_VERSION);
}

typedef struct {
    json_t *(*answer)(const Query *query);
    Query query;
    json_t *result;
} Asking;

static void ask(void *data) {
    Asking *asking = data;
    asking->result = asking->answer(&asking->query);
}

// The program's own arena may be used too, and raises there. A text that is wrong has no answer.
static void ask_in_module(void *data) {
    module_try(((Asking *)data)->query.document->module, ask, data);
}

static json_t *query_document(Server *s, json_t *params, json_t *(*answer)(const Query *query)) {
    Document *d = *find_document(s, params);
    if (!d || !d->module || !d->module->program) return NULL;
    Asking asking = {
        answer, {compiler_new(), d, offset_of(d->text, json_object_get(params, "position"))}, NULL};
    stack_try(asking.query.c, ask_in_module, &asking);
    compiler_free(asking.query.c);
    return asking.result;
}

static void refuse(json_t *id, int code, const char *message) {
    lsp_send(json_pack("{sO?s{siss}}", "id", id, "error", "code", code, "message", message));
}

static void answer_request(Server *s, json_t *id, const char *method, json_t *params) {
    static const struct {
        const char *method;
        json_t *(*answer)(const Query *query);
    } queries[] = {
        {"textDocument/hover", lsp_hover},
        {"textDocument/definition", lsp_definition},
        {"textDocument/completion", lsp_completion},
        {"textDocument/formatting", lsp_formatting},
    };
    check_stale(s);
    int found = 0;
    while (found < COUNT_OF(queries) && strcmp(queries[found].method, method) != 0) found++;
    json_t *result = NULL;
    if (found < COUNT_OF(queries)) {
        result = query_document(s, params, queries[found].answer);
    } else if (!strcmp(method, "initialize")) {
        result = capabilities();
    } else if (!strcmp(method, "shutdown")) {
        s->is_shut_down = true;
    } else {
        refuse(id, NO_SUCH_METHOD, "tdc has no such method");
        return;
    }
    lsp_send(json_pack("{sOso?}", "id", id, "result", result));
}

// False if it is time to exit.
static bool take_message(Server *s, json_t *message) {
    const char *method = json_string_value(json_object_get(message, "method"));
    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    if (!json_is_object(message)) refuse(NULL, NOT_JSON, "this is not a JSON object");
    if (method && id) answer_request(s, id, method, params);
    if (method && !id) take_notice(s, method, params);
    return !method || strcmp(method, "exit") != 0;
}

Status command_lsp(const Options *options) {
    Server s = {.default_device = outline_device_kind(options->device)};
    setvbuf(stdin, NULL, _IONBF, 0); // So that the descriptor tells whether more is waiting.
    bool goes_on = true;
    for (json_t *message; goes_on && (message = lsp_read(stdin)); json_decref(message)) {
        goes_on = take_message(&s, message);
        if (!goes_on || !lsp_has_input(stdin)) check_stale(&s);
    }
    check_stale(&s);
    for (Document *d; (d = s.documents); document_free(d)) s.documents = d->next;
    return s.is_shut_down ? STATUS_OK : STATUS_ERROR;
}
