// How many threads to use: what the host set, else TD_THREADS, else the processors that the
// affinity mask and the control group's quota leave to this process and to the ranks beside it.
#include "runtime/call.h"
#include "runtime/dist/launcher.h"
#include "runtime/shared.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool read_line(const char *folder, const char *name, char *line, int size) {
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return false;
    bool ok = fgets(line, size, file) != NULL;
    fclose(file);
    return ok;
}

static double quota_ratio(double quota, double period) {
    return quota > 0 && period > 0 ? quota / period : INFINITY;
}

static double unified_quota(const char *group) {
    char line[64], *rest;
    if (!read_line(group, "cpu.max", line, sizeof line)) return INFINITY;
    double quota = strtod(line, &rest); // "max" reads as 0.
    return quota_ratio(quota, strtod(rest, NULL));
}

static double legacy_quota(void) {
    char quota[64], period[64];
    if (!read_line("/cpu", "cpu.cfs_quota_us", quota, sizeof quota) ||
        !read_line("/cpu", "cpu.cfs_period_us", period, sizeof period))
        return INFINITY;
    return quota_ratio(strtod(quota, NULL), strtod(period, NULL));
}

// The tightest quota, in processors, of this process's group and those above it.
static double quota_processors(void) {
    double quota = fmin(legacy_quota(), unified_quota(""));
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) return quota;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, "0::", 3) != 0) continue;
        char *group = line + 3;
        for (char *end = strchrnul(group, '\n'); end > group + 1; end = strrchr(group, '/')) {
            *end = '\0';
            quota = fmin(quota, unified_quota(group));
        }
    }
    fclose(file);
    return quota;
}

static double processors_of(pid_t process) {
    cpu_set_t allowed;
    bool is_known = sched_getaffinity(process, sizeof allowed, &allowed) == 0;
    return is_known ? CPU_COUNT(&allowed) : (double)sysconf(_SC_NPROCESSORS_ONLN);
}

static long default_count(void) {
    const char *setting = getenv("TD_THREADS");
    if (setting) {
        char *end;
        long count = strtol(setting, &end, 10);
        if (count > 0 && !*end) return count;
    }
    // A launcher may have given each rank its own processors, or may have left them all to all.
    double own = processors_of(0),
           machine = fmin(fmax(own, processors_of(1)), ceil(quota_processors()));
    return (long)fmax(1, fmin(own, machine / td_launched_neighbours()));
}

static int clamp_count(long count) {
    if (count < 0) return 0;
    return count > TD_MAX_THREADS ? TD_MAX_THREADS : (int)count;
}

void td_set_threads(int count) { atomic_store(&td_shared_1.threads, clamp_count(count)); }

int td_threads(void) {
    int count = atomic_load_explicit(&td_shared_1.threads, memory_order_relaxed);
    if (count) return count;
    int found = clamp_count(default_count());
    return atomic_compare_exchange_strong(&td_shared_1.threads, &count, found) ? found : count;
}
