// Files of the format EXTENSION. Whatever can be read must also be written, and then read again.
#include "runtime/file.h"
#include "tests/fuzz/fuzz.h"

#include <unistd.h>

static char path[64];

static void remove_file(void) { unlink(path); }

static void read_as(TensorFile *file, DType dtype, int rank) {
    const FileEntry *entry = td_file_find_as(file, "", (int)dtype, rank);
    void *data =
        entry ? malloc((size_t)td_tensor_count(&entry->type) * (size_t)dtype_bytes(dtype)) : NULL;
    if (data) td_file_read(file, entry, dtype, data);
    free(data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!*path) atexit(remove_file);
    snprintf(path, sizeof path, "/dev/shm/td-fuzz-%d." EXTENSION, (int)getpid());
    FILE *out = fopen(path, "w");
    REQUIRE(out && fwrite(data, 1, size, out) == size && fclose(out) == 0);

    TensorFile *file = td_file_open(path);
    if (file) read_as(file, (DType)(size % ELEMENT_DTYPE_COUNT), (int)(size % 5) - 1);
    td_file_close(file);

    td_value *value, *text, *again = NULL;
    if (td_value_load(path, &value) != TD_OK) return 0;
    REQUIRE(td_value_format(value, &text) == TD_OK);
    if (td_value_kind(value) == TD_KIND_TENSOR)
        REQUIRE(td_value_save(path, value) == TD_OK && td_value_load(path, &again) == TD_OK);
    td_value_release(again);
    td_value_release(text);
    td_value_release(value);
    return 0;
}
