// Options are set one at a time, so that adding one never changes the interface.
#include "jit/options.h"

#include "base/text.h"
#include "runtime/host/names.h"

#include <stdlib.h>
#include <string.h>

static td_status out_of_memory(void) { return TD_REFUSE(TD_ERROR_MEMORY, "out of memory"); }

td_status td_options_new(td_options **out) {
    TD_REQUIRE(out);
    *out = calloc(1, sizeof **out);
    return *out ? TD_OK : out_of_memory();
}

void td_options_free(td_options *options) {
    if (!options) return;
    for (int i = 0; i < options->size_count; i++) free((char *)options->sizes[i].name);
    free(options->sizes);
    free(options->cpu);
    free(options);
}

td_status td_options_set_device(td_options *options, td_device device) {
    TD_REQUIRE(options);
    if (!td_check_device(device)) return TD_ERROR_DEVICE;
    options->device = device;
    return TD_OK;
}

td_status td_options_set_cpu(td_options *options, const char *name) {
    TD_REQUIRE(options);
    char *copy = name ? strdup(name) : NULL;
    if (name && !copy) return out_of_memory();
    free(options->cpu);
    options->cpu = copy;
    return TD_OK;
}

td_status td_options_set_size(td_options *options, const char *name, int64_t value) {
    TD_REQUIRE(options);
    TD_REQUIRE(name);
    if (value < 0)
        return TD_REFUSE(TD_ERROR_ARGUMENT, "the size `%s` cannot be %lld", name, (long long)value);
    for (int i = 0; i < options->size_count; i++) {
        if (strcmp(options->sizes[i].name, name) != 0) continue;
        options->sizes[i].value = value;
        return TD_OK;
    }
    FixedSize *sizes = realloc(options->sizes, ((size_t)options->size_count + 1) * sizeof *sizes);
    if (sizes) options->sizes = sizes;
    char *copy = sizes ? strdup(name) : NULL;
    if (!copy) return out_of_memory();
    sizes[options->size_count++] = (FixedSize){.name = copy, .value = value};
    return TD_OK;
}

td_status td_options_set_specialize(td_options *options, bool specialize) {
    TD_REQUIRE(options);
    options->leaves_sizes_open = !specialize;
    return TD_OK;
}

td_status td_options_set_cache(td_options *options, bool use_cache) {
    TD_REQUIRE(options);
    options->skips_cache = !use_cache;
    return TD_OK;
}

Request options_request(Compiler *c, const td_options *options) {
    Request request = {.specialise = !options->leaves_sizes_open,
                       .sizes = NEW_ARRAY(c, FixedSize, options->size_count),
                       .size_count = options->size_count,
                       .cpu = options->cpu ? string_format(c, "%s", options->cpu) : NULL,
                       .has_gpu = options->device.type == TD_DEVICE_CUDA,
                       .gpu = options->device.index,
                       .use_cache = !options->skips_cache};
    for (int i = 0; i < options->size_count; i++) {
        request.sizes[i].name = string_format(c, "%s", options->sizes[i].name);
        request.sizes[i].value = options->sizes[i].value;
    }
    return request;
}
