// Streams and events. Queued work runs as late as the driver's rules allow, so that whatever
// depends on an order that nothing enforces goes wrong.
#include "driver/driver.h"

enum { LEGACY_HANDLE = 1, PER_THREAD_HANDLE = 2, NON_BLOCKING = 1, LONGEST_QUEUE = 1024 };

typedef struct Work {
    struct Work *next;
    Job *job;
    void *data;
} Work;

struct Stream {
    Context *context;
    bool is_blocking; // A blocking one is ordered with the legacy stream.
    Work *first, *last;
    u64 queued, finished;
};

// A point in a stream.
typedef struct {
    Stream *stream;
    u64 position;
} Mark;

typedef struct {
    Context *context;
    Mark mark; // Its stream is NULL until it is recorded.
} Event;

static VEC(Event *) events;

Stream *new_stream(Context *context, bool is_blocking) {
    Stream *stream = duplicate(&(Stream){context, .is_blocking = is_blocking}, sizeof *stream);
    PUSH(context->streams, stream);
    return stream;
}

static Stream *any_stream(void *handle) {
    static _Thread_local Stream *per_thread[MAX_DEVICES];
    Context *current = current_context();
    if ((uintptr_t)handle <= LEGACY_HANDLE) return current->legacy;
    if ((uintptr_t)handle == PER_THREAD_HANDLE) {
        if (!per_thread[current->index]) per_thread[current->index] = new_stream(current, true);
        return per_thread[current->index];
    }
    for (int i = 0; i < settings.devices; i++)
        VEC_EACH (stream, contexts[i].streams)
            if (*stream == handle) return *stream;
    report("the handle is not a stream");
    return NULL;
}

Stream *find_stream(void *handle) {
    Stream *stream = any_stream(handle);
    if (!stream || stream->context == current_context()) return stream;
    report("the stream is device %d's, but device %d is current", stream->context->index,
           current_context()->index);
    return NULL;
}

static CUresult reach_mark(Mark mark) {
    Stream *stream = mark.stream;
    Context *context = stream->context;
    while (stream->finished < mark.position) {
        Work *work = stream->first;
        if (!context->fault) context->fault = work->job(context, work->data);
        stream->first = work->next;
        stream->finished++;
        free(work->data);
        free(work);
    }
    return context->fault;
}

static Mark end_of(Stream *stream) { return (Mark){stream, stream->queued}; }

static void append(Stream *stream, Job *job, void *data) {
    Work *work = duplicate(&(Work){NULL, job, data}, sizeof *work);
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    stream->queued++;
}

static CUresult wait_for_mark(Context *context UNUSED, void *mark) {
    reach_mark(*(Mark *)mark);
    return CUDA_SUCCESS;
}

static void append_wait(Stream *stream, Mark mark) {
    if (mark.stream && mark.stream->finished < mark.position)
        append(stream, wait_for_mark, duplicate(&mark, sizeof mark));
}

static void order_with_legacy(Stream *stream) {
    Stream *legacy = stream->context->legacy;
    if (stream != legacy && stream->is_blocking) append_wait(stream, end_of(legacy));
    VEC_EACH (other, stream->context->streams)
        if (stream == legacy && *other != legacy && (*other)->is_blocking)
            append_wait(stream, end_of(*other));
}

void enqueue(Stream *stream, Job *job, void *data) {
    order_with_legacy(stream);
    append(stream, job, data);
    if (stream->queued > LONGEST_QUEUE) reach_mark((Mark){stream, stream->queued - LONGEST_QUEUE});
}

// The newest stream goes first, which is the order least likely to hide a missing wait.
CUresult finish_context(Context *context) {
    for (u32 i = context->streams.count; i--;) reach_mark(end_of(context->streams.at[i]));
    return context->fault;
}

#define ENTER_STREAM(stream, found)                                                                \
    ENTER_CONTEXT();                                                                               \
    Stream *stream = (found);                                                                      \
    if (!stream) return CUDA_ERROR_INVALID_HANDLE

EXPORT CUresult cuStreamCreate(Stream **stream, unsigned flags) {
    ENTER_CONTEXT();
    REQUIRE(flags <= NON_BLOCKING, INVALID_VALUE, "unknown stream flags");
    *stream = new_stream(current_context(), flags != NON_BLOCKING);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuStreamGetCtx(void *handle, Context **context) {
    ENTER_STREAM(stream, any_stream(handle));
    *context = stream->context;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuStreamSynchronize(void *handle) {
    ENTER_STREAM(stream, any_stream(handle));
    journal("wait", stream->context->index, "\"for\": \"stream\"");
    order_with_legacy(stream);
    return reach_mark(end_of(stream));
}

static Event **find_event(const Event *event) {
    VEC_EACH (known, events)
        if (*known == event) return known;
    return NULL;
}

#define REQUIRE_EVENT(event)                                                                       \
    REQUIRE(find_event(event), INVALID_HANDLE, "the handle is not an event")

EXPORT CUresult cuEventCreate(Event **event, unsigned flags UNUSED) {
    ENTER_CONTEXT();
    *event = duplicate(&(Event){.context = current_context()}, sizeof **event);
    PUSH(events, *event);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuEventDestroy_v2(Event *event) {
    ENTER();
    REQUIRE_EVENT(event);
    Event **place = find_event(event);
    *place = events.at[--events.count];
    free(event);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuEventRecord(Event *event, void *handle) {
    ENTER_STREAM(stream, any_stream(handle));
    REQUIRE_EVENT(event);
    REQUIRE(event->context == stream->context, INVALID_HANDLE,
            "the event and the stream are of different contexts");
    order_with_legacy(stream);
    event->mark = end_of(stream);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuStreamWaitEvent(void *handle, Event *event, unsigned flags) {
    ENTER_STREAM(stream, any_stream(handle));
    REQUIRE_EVENT(event);
    REQUIRE(!flags, INVALID_VALUE, "unknown flags for a wait");
    append_wait(stream, event->mark);
    return CUDA_SUCCESS;
}
