// An open file: its text as the editor has it, and what the checker has made of that.
#include "cli/lsp/lsp.h"

#include <stdlib.h>
#include <string.h>

Document *document_new(const char *uri) {
    Document *d = calloc(1, sizeof *d);
    if (d) *d = (Document){.uri = strdup(uri), .path = path_of_uri(uri), .text = strdup("")};
    if (d && d->uri && d->path && d->text) return d;
    document_free(d);
    return NULL;
}

void document_free(Document *d) {
    if (!d) return;
    module_free(d->module);
    free(d->uri);
    free(d->path);
    free(d->text);
    free(d);
}

void document_edit(Document *d, json_t *change) {
    const char *inserted = json_string_value(json_object_get(change, "text"));
    json_t *range = json_object_get(change, "range");
    size_t start = range ? offset_of(d->text, json_object_get(range, "start")) : 0;
    size_t end = range ? offset_of(d->text, json_object_get(range, "end")) : strlen(d->text);
    char *text;
    if (!inserted || asprintf(&text, "%.*s%s%s", (int)start, d->text, inserted, d->text + end) < 0)
        return;
    // The compiler's offsets leave a byte-order mark out.
    if (!strncmp(text, "\xef\xbb\xbf", 3)) memmove(text, text + 3, strlen(text) - 2);
    free(d->text);
    d->text = text;
    d->is_stale = true;
}

static json_t *range_in(const Document *d, const td_diagnostic *place) {
    uint32_t start = offset_in_characters(d->text, 0, place->line - 1, place->column - 1);
    return range_of(d->text, start, offset_in_characters(d->text, start, 0, place->length));
}

static json_t *related(const Document *d, const td_diagnostic *note) {
    bool is_here = !strcmp(note->file, d->path);
    json_t *start = json_pack("{sisi}", "line", note->line - 1, "character", note->column - 1);
    json_t *range = is_here ? range_in(d, note) : json_pack("{sOsO}", "start", start, "end", start);
    json_decref(start);
    return json_pack("{s{soso}ss}", "location", "uri",
                     is_here ? json_string(d->uri) : uri_of_path(note->file), "range", range,
                     "message", note->message);
}

// An error in another file is shown at the call that led there, or else at the top.
static json_t *diagnostic_at(const Document *d, int position) {
    const td_diagnostic *error = td_last_diagnostic(position), *shown = error, *note;
    json_t *notes = json_array();
    bool is_here = !strcmp(error->file, d->path);
    if (!is_here && error->line) json_array_append_new(notes, related(d, error));
    while ((note = td_last_diagnostic(++position)) && note->is_note) {
        json_array_append_new(notes, related(d, note));
        if (strcmp(shown->file, d->path) != 0) shown = note;
    }
    json_t *message =
        json_sprintf("%s%s%s%s%s", is_here ? "" : error->file, is_here || !error->line ? "" : ": ",
                     error->message, *error->hint ? "\nhint: " : "", error->hint);
    return json_pack("{sosisssoso}", "range",
                     strcmp(shown->file, d->path) ? range_of(d->text, 0, 0) : range_in(d, shown),
                     "severity", 1, "source", "tdc", "message", message, "relatedInformation",
                     notes);
}

json_t *document_check(Document *d, DeviceKind default_device) {
    bool is_sound;
    if (!d->module)
        d->module =
            module_to_inspect(&(Source){.name = d->path, .text = ""}, default_device, &is_sound);
    Source source = {.name = d->path, .text = d->text, .length = strlen(d->text)};
    Module *module = module_to_inspect(&source, default_device, &is_sound);
    json_t *diagnostics = json_array();
    for (int i = 0; !is_sound && td_last_diagnostic(i); i++)
        if (!td_last_diagnostic(i)->is_note)
            json_array_append_new(diagnostics, diagnostic_at(d, i));
    d->is_stale = false;
    d->is_current = module && module->program;
    module_free(d->is_current ? d->module : module);
    if (d->is_current) d->module = module;
    return diagnostics;
}
