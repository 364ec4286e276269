// When devices differ, the host is told where each of its arguments lies.
#include "runtime/compiled.h"

#include "runtime/error.h"
#include "runtime/text_stream.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    FILE *out;
    int count;
    bool was_seen[TD_MAX_GPU_INDEX + 2]; // In the argument at hand. The last is for the CPU.
} Listing;

// Of a tree's tensors, only the first on each device.
static void list(Listing *l, const Datum *datum, const char *path) {
    for (int i = 0; i < datum->count; i++)
        list(l, datum->children[i], td_path_child(path, datum->children[i]->field, i).text);
    Device device = datum->device;
    if (datum->kind != DATUM_TENSOR || datum->is_number) return;
    bool *was_seen =
        &l->was_seen[device.type == TD_DEVICE_CPU ? TD_MAX_GPU_INDEX + 1 : device.index];
    char name[TD_DEVICE_NAME_SIZE];
    if (!*was_seen)
        fprintf(l->out, "%s`%s` on %s", l->count++ ? ", " : "", path, td_device_name(device, name));
    *was_seen = true;
}

td_status td_with_devices(const Description *description, Arguments arguments, td_status status) {
    if (status == TD_OK || td_error_cause() != CAUSE_DEVICES_DIFFER) return status;
    TextStream stream;
    if (!td_text_open(&stream)) return TD_ERROR_DEVICE;
    Listing l = {.out = stream.out};
    for (int i = 0; i < description->parameter_count; i++) {
        memset(l.was_seen, 0, sizeof l.was_seen);
        const Datum *argument = td_argument(arguments, i);
        if (argument) list(&l, argument, td_parameter_name(td_parameter(description, i)));
    }
    char *text = td_text_close(&stream);
    if (text && l.count)
        td_fail_as(TD_ERROR_DEVICE, "%shint: the call has %s\n", td_last_error(), text);
    free(text);
    return TD_ERROR_DEVICE;
}
