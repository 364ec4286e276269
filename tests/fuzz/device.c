// Device names. One that is accepted has a canonical spelling, which means the same.
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *name = strndup((const char *)data, size), canonical[TD_DEVICE_NAME_SIZE];
    td_device device, again;
    if (td_device_from_name(name, &device) == TD_OK) {
        REQUIRE(td_device_from_name(td_device_name(device, canonical), &again) == TD_OK);
        REQUIRE(again.type == device.type && again.index == device.index);
    }
    free(name);
    return 0;
}
