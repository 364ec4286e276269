// What the parts of the simulated driver share. One lock covers all of it.
#pragma once

#include "errors.h"
#include "machine/memory.h"

#define EXPORT __attribute__((visibility("default")))

typedef struct Stream Stream;

// A device, and its primary context, which is the only kind.
typedef struct {
    int index, references;
    u32 peers; // A bit for each device whose memory its kernels may use.
    u64 used_bytes;
    CUresult fault; // Once set, every call that needs the context gives it.
    Stream *legacy;
    VEC(Stream *) streams;
} Context;

// README.md lists the variables behind these.
typedef struct {
    int devices, arch, multiprocessors, threads_a_multiprocessor, version;
    u64 memory_bytes;
    bool has_peers, finds_races, is_reversed;
} Settings;

extern Settings settings;
extern Context contexts[MAX_DEVICES];

// Each entry point starts with one of these, and holds the lock until it returns.
CUresult enter(bool needs_context);
void leave(const CUresult *entered);
#define ENTER_AS(needs_context)                                                                    \
    __attribute__((cleanup(leave))) const CUresult entered = enter(needs_context);                 \
    if (entered) return entered
#define ENTER() ENTER_AS(false)
#define ENTER_CONTEXT() ENTER_AS(true)

// Reports a call that breaks the driver's rules, and returns the error.
#define REQUIRE(condition, error, ...)                                                             \
    if (!(condition)) return report(__VA_ARGS__), CUDA_ERROR_##error

Context *current_context(void);
bool is_context(const Context *context);
u32 most_shared_bytes(void);

// stream.c. Work runs only when something waits for it. It owns `data`, which is from malloc.
typedef CUresult Job(Context *context, void *data);
Stream *new_stream(Context *context, bool is_blocking);
Stream *find_stream(void *handle); // NULL after a report, unless it is the current context's.
void enqueue(Stream *stream, Job *job, void *data);
CUresult finish_context(Context *context);

// journal.c. Appends one JSON object to the file that CUDASIM_JOURNAL names, if any.
void journal(const char *event, int device, const char *format, ...) PRINTF(3, 4);
