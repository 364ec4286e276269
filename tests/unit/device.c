#include "runtime/device.h"

#include <criterion/criterion.h>
#include <string.h>

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void accepts(DeviceType type, int index, const char *const *names) {
    for (; *names; names++) {
        Device device = {0, 99};
        cr_expect_null(td_device_parse(*names, &device), "%s", *names);
        cr_expect(device.type == type && device.index == index, "%s", *names);
    }
}

static void refuses(const char *why, const char *const *names) {
    for (; *names; names++) {
        const char *fault = td_device_parse(*names, &(Device){0});
        cr_expect(fault && strstr(fault, why), "`%s`: %s", *names, fault ? fault : "accepted");
    }
}

Test(device, reads_the_spellings_of_pytorch_and_tensorflow) {
    accepts(TD_DEVICE_CPU, 0,
            NAMES("cpu", "cpu:0", "cpu:1", " CPU\n", "CPU:0", "/cpu:0", "/device:CPU:0",
                  "/job:localhost/replica:0/task:0/device:CPU:0"));
    accepts(TD_DEVICE_CUDA, TD_CURRENT_GPU, NAMES("cuda", "CUDA", "gpu", "GPU", "/device:GPU:*"));
    accepts(TD_DEVICE_CUDA, 0,
            NAMES("cuda:0", "Cuda:0", "gpu:0", "GPU:0", "/gpu:0", "/GPU:0", "/device:GPU:0",
                  "/job:localhost/replica:0/task:0/device:GPU:0"));
    accepts(TD_DEVICE_CUDA, 127, NAMES("cuda:127"));
}

Test(device, says_why_a_name_is_refused) {
    refuses("at most 127",
            NAMES("cuda:128", "cuda:256", "cuda:2147483648", "cuda:99999999999999999999"));
    refuses("an index is", NAMES("cuda:-1", "cuda:+1", "cuda:01", "cuda:00", "cuda:1.0", "cuda:a",
                                 "cuda:*", "cuda:", "cuda:0:0", "cuda:0,1", "cuda: 0"));
    refuses("unsupported", NAMES("rocm", "npu", "mps", "meta", "xpu:1", "tpu", "/device:TPU:0"));
    refuses("not local", NAMES("/job:worker/replica:0/task:1/device:GPU:0"));
    refuses("a path ends in", NAMES("/device:GPU"));
    refuses("expected a name",
            NAMES("", ":0", "0", "cuda0", "cu da", "/gpu:0/cpu:0", "/physical_device:GPU:0"));
}
