// The safetensors format: a header's length in 8 bytes, the header, and the data. The header is
// JSON, such as {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}, and may also
// hold a map of strings under "__metadata__".
#include "runtime/file/format.h"
#include "runtime/print.h"
#include "runtime/text_stream.h"

#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8, MAX_DEPTH = 64 };

static const char metadata_key[] = "__metadata__";

static const char *const codes[ELEMENT_DTYPE_COUNT] = {
    [DT_BOOL] = "BOOL", [DT_U8] = "U8",     [DT_I8] = "I8",   [DT_I16] = "I16",
    [DT_I32] = "I32",   [DT_I64] = "I64",   [DT_U32] = "U32", [DT_U64] = "U64",
    [DT_F16] = "F16",   [DT_BF16] = "BF16", [DT_F32] = "F32", [DT_F64] = "F64",
};

typedef struct {
    TensorFile *file;
    const char *at; // In the header, which is ours: strings are decoded in place.
    int64_t data_offset;
    bool is_explained; // A failure has left a better message than that the header is malformed.
} Reader;

static bool scan_hex(const char **at, uint32_t *unit) {
    char digits[5] = {0};
    if (strspn(strncpy(digits, *at, 4), "0123456789abcdefABCDEF") != 4) return false;
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    *at += 4;
    return true;
}

// Decodes what follows `\u` as UTF-8.
static bool decode_unicode(const char **at, char **out) {
    uint32_t code, low;
    if (!scan_hex(at, &code) || code == 0) return false;
    if (code >= 0xd800 && code < 0xdc00) {
        if (!td_scan(at, "\\u") || !scan_hex(at, &low) || low >> 10 != 0xdc00 >> 10) return false;
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
    }
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *(*out)++ = (char)(leads[following] | code >> 6 * following);
    while (following--) *(*out)++ = (char)(0x80 | (code >> 6 * following & 0x3f));
    return true;
}

static bool decode_escape(const char **at, char **out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    char letter = *(*at)++;
    if (letter == 'u') return decode_unicode(at, out);
    const char *found = letter ? strchr(letters, letter) : NULL;
    if (found) *(*out)++ = meanings[found - letters];
    return found;
}

static const char *scan_string(Reader *r) {
    if (!td_scan(&r->at, "\"")) return NULL;
    char *start = (char *)r->at, *out = start;
    for (char next; (next = *r->at++) != '"';) {
        if (next == '\0') return NULL;
        if (next != '\\') {
            *out++ = next;
        } else if (!decode_escape(&r->at, &out)) {
            return NULL;
        }
    }
    *out = '\0';
    return start;
}

typedef bool (*MemberReader)(Reader *r, const char *key, void *data);

static bool scan_object(Reader *r, MemberReader read_member, void *data) {
    if (!td_scan(&r->at, "{")) return false;
    if (td_scan(&r->at, "}")) return true;
    do {
        const char *key = scan_string(r);
        if (!key || !td_scan(&r->at, ":") || !read_member(r, key, data)) return false;
    } while (td_scan(&r->at, ","));
    return td_scan(&r->at, "}");
}

// Skips any value. `data` is its depth, an int.
static bool skip_value(Reader *r, const char *key, void *data) {
    int depth = *(int *)data + 1;
    if (depth > MAX_DEPTH || td_scan_end(&r->at)) return false;
    if (*r->at == '"') return scan_string(r);
    if (*r->at == '{') return scan_object(r, skip_value, &depth);
    if (td_scan(&r->at, "[")) {
        if (td_scan(&r->at, "]")) return true;
        do {
            if (!skip_value(r, key, &depth)) return false;
        } while (td_scan(&r->at, ","));
        return td_scan(&r->at, "]");
    }
    size_t length = strspn(r->at, "+-.0123456789eE");
    r->at += length;
    return length || td_scan(&r->at, "true") || td_scan(&r->at, "false") || td_scan(&r->at, "null");
}

typedef struct {
    const char *code;
    Tensor type;    // Its rank is -1 until the shape is seen.
    Tensor offsets; // Two numbers, read as a shape is.
} Fields;

static bool read_field(Reader *r, const char *key, void *data) {
    Fields *fields = data;
    if (strcmp(key, "dtype") == 0) {
        fields->code = scan_string(r);
        return fields->code;
    }
    if (strcmp(key, "shape") == 0)
        return td_scan(&r->at, "[") && td_scan_shape(&r->at, "]", &fields->type);
    if (strcmp(key, "data_offsets") == 0)
        return td_scan(&r->at, "[") && td_scan_shape(&r->at, "]", &fields->offsets);
    return skip_value(r, key, &(int){0});
}

static bool add_entry(Reader *r, const char *key, Fields *fields) {
    int64_t begin = fields->offsets.sizes[0], end = fields->offsets.sizes[1];
    if (begin > end || end > r->file->status.st_size - r->data_offset)
        return td_file_corrupt(r->file, "it is truncated, or a tensor lies outside it");
    int dtype = 0;
    while (dtype < ELEMENT_DTYPE_COUNT && strcmp(codes[dtype], fields->code) != 0) dtype++;
    bool is_foreign = dtype == ELEMENT_DTYPE_COUNT;
    if (!is_foreign) fields->type.dtype = (DType)dtype;
    if (!is_foreign && fields->type.rank <= MAX_RANK &&
        td_tensor_bytes(&fields->type) != end - begin)
        return td_file_corrupt(r->file, "a tensor's shape does not match its length");

    FileEntry *entry = td_file_add_entry(r->file);
    if (!entry) return false;
    *entry =
        (FileEntry){.key = strdup(key), .type = fields->type, .offset = r->data_offset + begin};
    if (is_foreign) entry->foreign_type = strdup(fields->code);
    return (entry->key && (!is_foreign || entry->foreign_type)) || td_fail_out_of_memory();
}

static bool read_tensor(Reader *r, const char *key, void *data) {
    (void)data;
    if (strcmp(key, metadata_key) == 0) return skip_value(r, key, &(int){0});
    Fields fields = {.type.rank = -1};
    if (!scan_object(r, read_field, &fields)) return false;
    if (!fields.code || fields.type.rank < 0 || fields.offsets.rank != 2) return false;
    r->is_explained = !add_entry(r, key, &fields);
    return !r->is_explained;
}

bool td_safetensors_read_entries(TensorFile *file) {
    uint64_t length;
    if (!td_file_read_bytes(file, 0, &length, LENGTH_BYTES)) return false;
    char *header = td_file_read_header(file, LENGTH_BYTES, length);
    if (!header) return false;
    Reader r = {.file = file, .at = header, .data_offset = LENGTH_BYTES + (int64_t)length};
    bool ok = scan_object(&r, read_tensor, NULL) && td_scan_end(&r.at);
    free(header);
    if (!ok && !r.is_explained) td_file_corrupt(file, "its header is malformed");
    return ok;
}

// Wider elements are stored first, which aligns every tensor for readers that map the file.
static int64_t stored_offset(TensorList tensors, int width) {
    int64_t offset = 0;
    for (int64_t i = 0; i < tensors.count; i++) {
        const Tensor *t = &tensors.items[i].tensor;
        if (dtype_bytes(t->dtype) > width) offset += td_tensor_bytes(t);
    }
    return offset;
}

static const char *stored_key(const KeyedTensor *item) { return *item->key ? item->key : "0"; }

static void write_header(FILE *out, TensorList tensors) {
    int64_t offsets[sizeof(Scalar) + 1]; // By element width.
    for (int width = 1; width <= (int)sizeof(Scalar); width *= 2)
        offsets[width] = stored_offset(tensors, width);
    fputc('{', out);
    for (int64_t i = 0; i < tensors.count; i++) {
        const Tensor *t = &tensors.items[i].tensor;
        if (i) fputc(',', out);
        td_print_quoted(out, stored_key(&tensors.items[i]));
        fprintf(out, ":{\"dtype\":\"%s\",\"shape\":[", codes[t->dtype]);
        for (int axis = 0; axis < t->rank; axis++)
            fprintf(out, "%s%lld", axis ? "," : "", (long long)t->sizes[axis]);
        int64_t *offset = &offsets[dtype_bytes(t->dtype)], begin = *offset;
        *offset += td_tensor_bytes(t);
        fprintf(out, "],\"data_offsets\":[%lld,%lld]}", (long long)begin, (long long)*offset);
    }
    fputc('}', out);
    fprintf(out, "%*s", (int)(-ftell(out) & 7), "");
}

static bool write_file(FILE *out, const void *data) {
    TensorList tensors = *(const TensorList *)data;
    TextStream stream;
    if (!td_text_open(&stream)) return td_fail_out_of_memory();
    write_header(stream.out, tensors);
    char *header = td_text_close(&stream);
    if (!header) return td_fail_out_of_memory();
    fwrite(&(uint64_t){stream.length}, LENGTH_BYTES, 1, out);
    fwrite(header, 1, stream.length, out);
    free(header);
    for (int width = sizeof(Scalar); width; width /= 2) {
        for (int64_t i = 0; i < tensors.count; i++) {
            const Tensor *t = &tensors.items[i].tensor;
            if (dtype_bytes(t->dtype) == width) td_file_put_data(out, t);
        }
    }
    return true;
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// Refuses what could not be read back. A host's field `a.b` has the key of a `b` within an `a`.
static bool check_keys(const char *path, TensorList tensors) {
    const char **keys = calloc((size_t)tensors.count + 1, sizeof *keys);
    if (!keys) return td_fail_out_of_memory();
    for (int64_t i = 0; i < tensors.count; i++) keys[i] = stored_key(&tensors.items[i]);
    qsort(keys, (size_t)tensors.count, sizeof *keys, compare_texts);
    bool ok = true;
    for (int64_t i = 0; ok && i < tensors.count; i++) {
        if (strcmp(keys[i], metadata_key) == 0)
            ok = td_fail("cannot write `%s`: the format reserves the key `%s`", path, keys[i]);
        else if (i && strcmp(keys[i - 1], keys[i]) == 0)
            ok = td_fail("cannot write `%s`: two tensors have the key `%s`", path, keys[i]);
    }
    free(keys);
    return ok;
}

bool td_safetensors_write(const char *path, TensorList tensors) {
    return check_keys(path, tensors) && td_file_replace(path, write_file, &tensors);
}
