// tdc bench: times whole calls, the allocation and release of their results included.
//
// The first call is not timed, and a fifth of the time then goes on warming up. Calls too short for
// the clock are timed in batches. The profile comes from further calls, so that its own cost is not
// in the median. What the program prints is dropped, and `inout` arguments carry on from call to
// call.
#include "cli/invocation.h"

#include "runtime/cuda/gpu.h"
#include "runtime/print.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SAMPLES = 10000, MIN_SAMPLES = 5 };
// A sample ends by waiting for the GPUs, which itself takes some microseconds.
static const double shortest_sample = 50e-6, shortest_gpu_sample = 2e-3;

typedef struct {
    Invocation invocation;
    Call call;
    double samples[MAX_SAMPLES]; // Seconds a call, in order once they are all taken.
    int sample_count;
    int64_t timed_calls, profiled_calls;
    LaunchProfile *profile;
} Bench;

static bool call_once(Bench *b) {
    Datum *result = executable_call(b->invocation.executable, b->invocation.arguments, &b->call);
    bool succeeded = result != NULL;
    td_datum_free(result);
    return succeeded;
}

static bool wait_for_gpus(void) { return td_gpu_wait_for_all() || td_error_place("", ""); }

// Returns how many calls it made, which is at least one, or 0 after a failure.
static int64_t call_for(Bench *b, double seconds) {
    int64_t calls = 0;
    for (double end = td_seconds() + seconds; !calls || td_seconds() < end; calls++) {
        if (!call_once(b) || !wait_for_gpus()) return 0;
    }
    return calls;
}

static int compare_times(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static bool take_samples(Bench *b, double seconds) {
    int64_t batch = 1;
    if (seconds > 0) {
        double start = td_seconds();
        int64_t calls = call_for(b, seconds / 5);
        if (!calls) return false;
        double each = (td_seconds() - start) / (double)calls;
        double shortest =
            b->invocation.executable->uses_gpus ? shortest_gpu_sample : shortest_sample;
        batch = (int64_t)ceil(fmax(shortest, seconds / MAX_SAMPLES) / each);
    }
    double end = td_seconds() + seconds;
    int least = seconds > 0 ? MIN_SAMPLES : 1;
    while (b->sample_count < least || (b->sample_count < MAX_SAMPLES && td_seconds() < end)) {
        double start = td_seconds();
        for (int64_t i = 0; i < batch; i++) {
            if (!call_once(b)) return false;
        }
        if (!wait_for_gpus()) return false;
        b->samples[b->sample_count++] = (td_seconds() - start) / (double)batch;
        b->timed_calls += batch;
    }
    qsort(b->samples, (size_t)b->sample_count, sizeof *b->samples, compare_times);
    return true;
}

static double median_ms(const Bench *b) {
    return 1e3 * (b->samples[(b->sample_count - 1) / 2] + b->samples[b->sample_count / 2]) / 2;
}

// One place of launch, as the average over a call.
typedef struct {
    const char *place;
    double launches, ms, gflops, gbytes; // The last two are rates, per second.
} Row;

static Row profile_row(const Bench *b, int position) {
    const Launch *launch = &b->invocation.executable->launches.items[position];
    const LaunchProfile *total = &b->profile[position];
    double calls = (double)b->profiled_calls, launches = (double)total->launches;
    double rate = total->seconds > 0 ? 1e-9 * launches / total->seconds : 0;
    return (Row){span_place(b->invocation.module->c, launch->at), launches / calls,
                 1e3 * total->seconds / calls, launch->flops * rate, launch->bytes * rate};
}

static void print_rate(double rate, int width, const char *unknown) {
    if (isnan(rate))
        printf("%*s", width, unknown);
    else
        printf(width ? "%*.1f" : "%*.6g", width, rate);
}

static int row_count(const Bench *b) {
    return b->profile ? b->invocation.executable->launches.count : 0;
}

static void print_json(void *data) {
    const Bench *b = data;
    fputs("{\"entry\": ", stdout);
    td_print_quoted(stdout, b->invocation.request.function->name);
    printf(", \"first_ms\": %.6g", 1e3 * b->invocation.call_seconds);
    printf(", \"compile_ms\": %.6g, \"median_ms\": %.6g, \"min_ms\": %.6g, \"calls\": %lld, "
           "\"kernels\": %lld, \"peak_bytes\": %lld, \"threads\": %d",
           1e3 * b->invocation.compile_seconds, median_ms(b), 1e3 * b->samples[0],
           (long long)b->timed_calls, (long long)b->call.launches, (long long)b->call.peak_bytes,
           td_threads());
    if (b->profile) fputs(", \"profile\": [", stdout);
    for (int i = 0, shown = 0; i < row_count(b); i++) {
        Row row = profile_row(b, i);
        if (!row.launches) continue;
        printf("%s{\"place\": ", shown++ ? ", " : "");
        td_print_quoted(stdout, row.place);
        printf(", \"launches\": %.6g, \"ms\": %.6g, \"gflop_per_s\": ", row.launches, row.ms);
        print_rate(row.gflops, 0, "null");
        fputs(", \"gb_per_s\": ", stdout);
        print_rate(row.gbytes, 0, "null");
        putchar('}');
    }
    puts(b->profile ? "]}" : "}");
}

// The line that `at` starts on, without its indent.
static void print_source_line(Span at) {
    enum { SHOWN = 70 };
    if (!at.source) return;
    const char *start = at.source->text + at.start;
    while (start > at.source->text && start[-1] != '\n') start--;
    start += strspn(start, " \t");
    int length = (int)strcspn(start, "\r\n"), shown = 0;
    while (shown < length && (shown < SHOWN || (start[shown] & 0xc0) == 0x80)) shown++;
    printf("  %.*s%s", shown, start, shown < length ? "..." : "");
}

static void print_table(void *data) {
    const Bench *b = data;
    printf("median   %.4g ms (fastest %.4g ms; %lld calls on %d thread%s)\n", median_ms(b),
           1e3 * b->samples[0], (long long)b->timed_calls, td_threads(),
           td_threads() == 1 ? "" : "s");
    printf("compile  %.1f ms\nkernels  %lld a call\nmemory   %lld bytes at the peak\n",
           1e3 * b->invocation.compile_seconds, (long long)b->call.launches,
           (long long)b->call.peak_bytes);
    if (b->profile) printf("\n%10s %9s %9s %9s  source\n", "ms", "launches", "GFLOP/s", "GB/s");
    for (int i = 0; i < row_count(b); i++) {
        Row row = profile_row(b, i);
        if (!row.launches) continue;
        printf("%10.4f %9.6g", row.ms, row.launches);
        print_rate(row.gflops, 10, "-");
        print_rate(row.gbytes, 10, "-");
        printf("  %s", row.place);
        print_source_line(b->invocation.executable->launches.items[i].at);
        putchar('\n');
    }
}

static void allocate_profile(void *data) {
    Bench *b = data;
    int count = b->invocation.executable->launches.count;
    b->profile = b->call.profile = NEW_ARRAY(b->invocation.module->c, LaunchProfile, count);
}

static bool measure(Bench *b, const Options *options) {
    Module *module = b->invocation.module;
    if (!take_samples(b, options->seconds)) return false;
    if (options->profile) {
        if (!module_try(module, allocate_profile, b)) return false;
        b->profiled_calls = call_for(b, options->seconds / 2);
        if (!b->profiled_calls) return false;
    }
    return module_try(module, options->json ? print_json : print_table, b);
}

Status command_bench(const Options *options) {
    Bench b = {.invocation.options = options};
    Datum *first = NULL;
    Status status = invocation_prepare(&b.invocation);
    if (status == STATUS_OK) status = invocation_call(&b.invocation, &b.call, &first);
    td_datum_free(first);
    if (status == STATUS_OK && !measure(&b, options)) status = report_last_error();
    invocation_free(&b.invocation);
    return status;
}
