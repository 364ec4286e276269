// Hover, definition, completion and formatting. Completion is asked for while the text is half
// written, so names are read from the text, and looked up in the last program that parsed.
#include "cli/lsp/lsp.h"

#include "base/source.h"
#include "base/text.h"
#include "driver/store.h"
#include "elaborate/inspect.h"
#include "runtime/file.h"
#include "syntax/format.h"
#include "syntax/parse.h"
#include "syntax/scope.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// The name at a place. `qualifier` is NULL unless a dot precedes it, and "" unless a name precedes
// that.
typedef struct {
    const char *text, *qualifier;
    uint32_t start, end;
} Word;

static Word word_at(const Query *q, uint32_t offset) {
    const char *text = q->document->text;
    Word word = {.start = offset, .end = offset};
    while (word.start && is_in_word(text[word.start - 1])) word.start--;
    while (is_in_word(text[word.end])) word.end++;
    word.text = string_copy(q->c, text + word.start, word.end - word.start);
    if (word.start > 1 && text[word.start - 1] == '.' && text[word.start - 2] != '.') {
        uint32_t start = word.start - 1;
        while (start && is_in_word(text[start - 1])) start--;
        word.qualifier = string_copy(q->c, text + start, word.start - 1 - start);
    }
    return word;
}

static Program *program_of(const Query *q) { return q->document->module->program; }

// What may follow a dot after a value: the fields of the file's structs, and any function.
static DefinitionList candidates(const Query *q, Word word) {
    DefinitionList list = program_definitions(program_of(q), word.qualifier);
    if (list.count) return list;
    DefinitionList globals = program_definitions(program_of(q), NULL);
    VEC_EACH (global, globals)
        for (int i = 0;
             global.item && global.item->kind == ITEM_STRUCT && i < global.item->members.count; i++)
            VEC_PUSH(q->c, list, (Definition){.name = global.item->members.items[i].name});
    VEC_EACH (global, globals)
        if (!global.item || global.item->kind == ITEM_FN) VEC_PUSH(q->c, list, global);
    return list;
}

static Definition find(const Query *q, Word word) {
    NameList locals = {0};
    if (!word.qualifier && q->document->is_current)
        locals = names_in_scope(q->c, program_syntax(program_of(q)), word.start);
    for (int i = locals.count - 1; i >= 0; i--)
        if (!strcmp(locals.items[i].text, word.text)) return (Definition){.name = locals.items[i]};
    DefinitionList list = candidates(q, word);
    VEC_EACH (definition, list)
        if (!strcmp(definition.name.text, word.text)) return definition;
    return (Definition){0};
}

static const char *heading(Compiler *c, const Item *item) {
    Span at = item->at;
    if (item->kind == ITEM_FN) at.end = item->body->at.start;
    while (isspace((unsigned char)at.source->text[at.end - 1])) at.end--;
    return span_text(c, at);
}

json_t *lsp_hover(const Query *q) {
    Word word = word_at(q, q->offset);
    bool is_on_word = q->offset < word.end;
    const Item *item = is_on_word ? find(q, word).item : NULL;
    Insight insight = {0};
    if (q->document->is_current) insight = program_insight(program_of(q), q->offset, q->offset + 1);
    Text code = {0};
    if (item) text_printf(q->c, &code, "%s\n", heading(q->c, item));
    // On the name of a function that is called, this is the type of the call.
    VEC_EACH (type, insight.types)
        if (strcmp(type, "none") != 0 && !(item && !insight.is_data))
            text_printf(q->c, &code, "%s\n", type);
    if (!code.length) return NULL;
    const char *shown = string_format(q->c, "```td\n%s```\n%s", code.chars,
                                      item ? span_comment_above(q->c, item->at) : "");
    Span at = item ? (Span){.start = word.start, .end = word.end} : insight.at;
    return json_pack("{s{ssss}so}", "contents", "kind", "markdown", "value", shown, "range",
                     range_of(q->document->text, at.start, at.end));
}

// The library lies inside tdc, so the editor is shown a copy, in the cache's folder.
static json_t *uri_of_library(Compiler *c, const Source *source) {
    Store store = store_from_environment(c);
    if (!store.folder) return NULL;
    const char *path =
        string_format(c, "%s/tdc-stdlib-%s", store.folder, strrchr(source->name, '/') + 1);
    store_make_folder(&store);
    return td_file_replace(path, td_file_put_text, source->text) ? uri_of_path(path) : NULL;
}

json_t *lsp_definition(const Query *q) {
    Span at = find(q, word_at(q, q->offset)).name.at;
    if (!at.source) return NULL;
    json_t *uri = at.source->is_library                      ? uri_of_library(q->c, at.source)
                  : at.source == q->document->module->source ? json_string(q->document->uri)
                                                             : uri_of_path(at.source->name);
    return json_pack("{soso}", "uri", uri, "range", range_of(at.source->text, at.start, at.end));
}

typedef enum {
    AS_FUNCTION = 3,
    AS_FIELD = 5,
    AS_VARIABLE = 6,
    AS_MODULE = 9,
    AS_KEYWORD = 14,
    AS_CONSTANT = 21,
    AS_STRUCT = 22
} CompletionKind;

// `offers` is an object, so that each name comes once.
static void offer(const Query *q, json_t *offers, const char *name, CompletionKind kind,
                  const Item *item) {
    if (json_object_get(offers, name)) return;
    json_object_set_new(offers, name,
                        json_pack("{sssiss*ss*}", "label", name, "kind", kind, "detail",
                                  item ? heading(q->c, item) : NULL, "documentation",
                                  item ? span_comment_above(q->c, item->at) : NULL));
}

// Offers each word of `text` outside its comments and strings, but for the one at `typed`.
static void offer_words(const Query *q, json_t *offers, const char *text, const char *typed,
                        CompletionKind kind) {
    for (const char *at = text, *start = text; *start; start = at) {
        if (*at == '#' || *at == '"') at += strcspn(at + 1, *at == '#' ? "\n" : "\"\n") + 1;
        while (is_in_word(*at)) at++;
        if (isalpha((unsigned char)*start) && start != typed)
            offer(q, offers, string_copy(q->c, start, (size_t)(at - start)), kind, NULL);
        at += *at && !is_in_word(*start);
    }
}

static CompletionKind kind_of(Definition definition) {
    static const CompletionKind kinds[] = {[ITEM_IMPORT] = AS_MODULE,
                                           [ITEM_CONST] = AS_CONSTANT,
                                           [ITEM_STRUCT] = AS_STRUCT,
                                           [ITEM_FN] = AS_FUNCTION};
    if (definition.item) return kinds[definition.item->kind];
    return definition.name.at.source ? AS_FIELD : AS_FUNCTION; // What is built in has no place.
}

json_t *lsp_completion(const Query *q) {
    static const char keywords[] =
        "and break const continue cpu cuda else export false fn for from if import in inout let "
        "none not or return struct test true var while";
    Word word = word_at(q, q->offset);
    DefinitionList list = candidates(q, word);
    bool is_module = word.qualifier && program_definitions(program_of(q), word.qualifier).count;
    json_t *offers = json_object(), *items = json_array();
    VEC_EACH (d, list) offer(q, offers, d.name.text, kind_of(d), d.item);
    if (word.qualifier && !is_module)
        offer_words(q, offers, "shape ndim dtype device T", NULL, AS_FIELD);
    if (!word.qualifier) offer_words(q, offers, keywords, NULL, AS_KEYWORD);
    if (!word.qualifier && q->document->is_current) {
        NameList locals = names_in_scope(q->c, program_syntax(program_of(q)), word.start);
        VEC_EACH (name, locals) offer(q, offers, name.text, AS_VARIABLE, NULL);
    } else if (!is_module && !q->document->is_current) {
        offer_words(q, offers, q->document->text, q->document->text + word.start, AS_VARIABLE);
    }
    for (void *at = json_object_iter(offers); at; at = json_object_iter_next(offers, at))
        json_array_append(items, json_object_iter_value(at));
    json_decref(offers);
    return items;
}

json_t *lsp_formatting(const Query *q) {
    const char *text = q->document->text;
    const char *formatted = format_file(
        q->c, parse_file(q->c, source_from_text(q->c, q->document->path, text, strlen(text))));
    if (!strcmp(text, formatted)) return json_array();
    return json_pack("[{soss}]", "range", range_of(text, 0, (uint32_t)strlen(text)), "newText",
                     formatted);
}
