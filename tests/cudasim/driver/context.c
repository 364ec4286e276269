// Starting, devices and contexts.
#include "driver/driver.h"

#include <pthread.h>
#include <stdio.h>

enum { DEEPEST_STACK = 16 };

Settings settings;
Context contexts[MAX_DEVICES];

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static bool is_started, is_forked;
static _Thread_local Context *stack[DEEPEST_STACK];
static _Thread_local int depth;

Context *current_context(void) { return depth ? stack[depth - 1] : NULL; }

bool is_context(const Context *context) {
    for (int i = 0; i < settings.devices; i++)
        if (context == &contexts[i]) return context->references > 0;
    return false;
}

CUresult enter(bool needs_context) {
    pthread_mutex_lock(&lock);
    REQUIRE(!is_forked, NOT_INITIALIZED, "a call in a child that was forked after cuInit");
    REQUIRE(is_started, NOT_INITIALIZED, "a call before cuInit");
    if (!needs_context) return CUDA_SUCCESS;
    REQUIRE(current_context(), INVALID_CONTEXT, "a call with no current context");
    return current_context()->fault;
}

void leave(const CUresult *entered UNUSED) { pthread_mutex_unlock(&lock); }

static int setting(const char *name, int usual) {
    const char *text = getenv(name);
    return text && *text ? (int)strtol(text, NULL, 10) : usual;
}

// It may be asked for before cuInit.
static int driver_version(void) { return setting("CUDASIM_VERSION", 13020); }

static void note_fork(void) {
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    is_forked = true;
}

static void start(void) {
    settings = (Settings){
        .devices = MIN(setting("CUDASIM_DEVICES", 1), MAX_DEVICES),
        .arch = setting("CUDASIM_ARCH", 90),
        .multiprocessors = setting("CUDASIM_SMS", 132),
        .threads_a_multiprocessor = setting("CUDASIM_SM_THREADS", 2048),
        .version = driver_version(),
        .memory_bytes = (u64)setting("CUDASIM_MEMORY_MB", 4096) << 20,
        .has_peers = setting("CUDASIM_PEERS", 1),
        .finds_races = setting("CUDASIM_RACES", 1),
        .is_reversed = setting("CUDASIM_REVERSED", 0),
    };
    for (int i = 0; i < settings.devices; i++) {
        contexts[i].index = i;
        contexts[i].legacy = new_stream(&contexts[i], true);
    }
    pthread_atfork(NULL, NULL, note_fork);
    is_started = settings.devices > 0;
    journal("start", 0, "\"devices\": %d", settings.devices);
}

// Work that nothing waited for is checked and counted too.
__attribute__((destructor)) static void finish_all(void) {
    if (is_forked || pthread_mutex_trylock(&lock)) return;
    for (int i = 0; i < settings.devices; i++) finish_context(&contexts[i]);
    pthread_mutex_unlock(&lock);
}

EXPORT CUresult cuInit(unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    REQUIRE(!flags, INVALID_VALUE, "cuInit takes no flags");
    pthread_once(&once, start);
    if (!is_started) return CUDA_ERROR_NO_DEVICE;
    ENTER();
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDriverGetVersion(int *version) {
    *version = driver_version();
    return CUDA_SUCCESS;
}

// NVRTC crashes if this is missing.
EXPORT CUresult cuGetExportTable(const void **table, const void *id UNUSED) {
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

#define NAME_CASE(name, code, text)                                                                \
    case code:                                                                                     \
        *out = "CUDA_ERROR_" #name;                                                                \
        return CUDA_SUCCESS;
#define TEXT_CASE(name, code, text)                                                                \
    case code: *out = text; return CUDA_SUCCESS;

EXPORT CUresult cuGetErrorName(int error, const char **out) {
    switch (error) { CUDA_ERRORS(NAME_CASE) }
    *out = error ? NULL : "CUDA_SUCCESS";
    return error ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

EXPORT CUresult cuGetErrorString(int error, const char **out) {
    switch (error) { CUDA_ERRORS(TEXT_CASE) }
    *out = error ? NULL : "no error";
    return error ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

#define ENTER_DEVICE(device)                                                                       \
    ENTER();                                                                                       \
    REQUIRE((device) >= 0 && (device) < settings.devices, INVALID_DEVICE, "no device %d", device)

EXPORT CUresult cuDeviceGetCount(int *count) {
    ENTER();
    *count = settings.devices;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGet(int *device, int ordinal) {
    ENTER_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetName(char *name, int length, int device) {
    ENTER_DEVICE(device);
    snprintf(name, length, "Simulated GPU");
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceTotalMem_v2(size_t *bytes, int device) {
    ENTER_DEVICE(device);
    *bytes = settings.memory_bytes;
    return CUDA_SUCCESS;
}

u32 most_shared_bytes(void) {
    int arch = settings.arch;
    return (arch < 80 ? 64 : arch == 80 ? 163 : arch == 90 || arch == 100 ? 227 : 99) << 10;
}

EXPORT CUresult cuDeviceGetAttribute(int *value, int attribute, int device) {
    enum { MULTIPROCESSORS = 16, THREADS = 39, MAJOR = 75, MINOR = 76, SHARED_OPT_IN = 97 };
    ENTER_DEVICE(device);
    switch (attribute) {
    case MULTIPROCESSORS: *value = settings.multiprocessors; break;
    case THREADS: *value = settings.threads_a_multiprocessor; break;
    case MAJOR: *value = settings.arch / 10; break;
    case MINOR: *value = settings.arch % 10; break;
    case SHARED_OPT_IN: *value = (int)most_shared_bytes(); break;
    default: REQUIRE(false, INVALID_VALUE, "device attribute %d is not simulated", attribute);
    }
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceCanAccessPeer(int *can, int device, int peer) {
    ENTER_DEVICE(device);
    REQUIRE(peer >= 0 && peer < settings.devices, INVALID_DEVICE, "no device %d", peer);
    *can = settings.has_peers && device != peer;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDevicePrimaryCtxRetain(Context **context, int device) {
    ENTER_DEVICE(device);
    *context = &contexts[device];
    contexts[device].references++;
    journal("context", device, "\"references\": %d", contexts[device].references);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxPushCurrent_v2(Context *context) {
    ENTER();
    REQUIRE(is_context(context), INVALID_CONTEXT, "pushing what is not a retained context");
    REQUIRE(depth < DEEPEST_STACK, INVALID_CONTEXT, "contexts are pushed and never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxPopCurrent_v2(Context **context) {
    ENTER();
    REQUIRE(depth, INVALID_CONTEXT, "popping with no current context");
    if (context) *context = current_context();
    depth--;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxGetDevice(int *device) {
    ENTER_CONTEXT();
    *device = current_context()->index;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSynchronize(void) {
    ENTER_CONTEXT();
    journal("wait", current_context()->index, "\"for\": \"context\"");
    return finish_context(current_context());
}

EXPORT CUresult cuCtxEnablePeerAccess(Context *peer, unsigned flags) {
    ENTER_CONTEXT();
    Context *own = current_context();
    REQUIRE(is_context(peer) && peer != own && !flags, INVALID_VALUE, "no such peer");
    REQUIRE(settings.has_peers, PEER_ACCESS_UNSUPPORTED, "these devices cannot be peers");
    if (own->peers >> peer->index & 1) return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    own->peers |= 1u << peer->index;
    return CUDA_SUCCESS;
}
