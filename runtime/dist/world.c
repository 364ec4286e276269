// Finds the MPI plug-in, and joins the job.
#include "runtime/dist/world.h"

#include "runtime/dist/launcher.h"
#include "runtime/error.h"
#include "runtime/worker.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Open MPI's own components look its symbols up, and it cannot be unloaded.
enum { LOADING = RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE };

static _Atomic(MpiPlugin *) loaded;

bool td_mpi_check(const char *fault) { return !fault || td_fail("%s", fault); }

static bool find_beside(const char *file, char path[PATH_MAX]) {
    static const char *const folders[] = {"", "lib/", "../lib/", "../lib64/"};
    char real[PATH_MAX];
    if (!realpath(file, real)) return false;
    int length = (int)(strrchr(real, '/') + 1 - real);
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        int bytes = snprintf(path, PATH_MAX, "%.*s%s" TD_MPI_PLUGIN_FILE, length, real, folders[i]);
        if (bytes < PATH_MAX && access(path, R_OK) == 0) return true;
    }
    return false;
}

bool td_find_mpi_plugin(char path[PATH_MAX]) {
    Dl_info own;
    bool is_library = dladdr(&loaded, &own) && own.dli_fname && strstr(own.dli_fname, ".so");
    return (is_library && find_beside(own.dli_fname, path)) || find_beside("/proc/self/exe", path);
}

static MpiPlugin *load_plugin(void) {
    char found[PATH_MAX];
    const char *path = secure_getenv("TD_MPI_PLUGIN");
    if (!path || !*path) path = td_find_mpi_plugin(found) ? found : TD_MPI_PLUGIN_FILE;
    void *library = dlopen(path, LOADING);
    MpiPlugin *plugin = library ? dlsym(library, TD_MPI_PLUGIN_SYMBOL) : NULL;
    if (!plugin)
        td_fail("several ranks need tdc's MPI plug-in, which cannot be loaded: %s\n"
                "build tdc where there is an `mpicc`, "
                "or set TD_MPI_PLUGIN to the path of " TD_MPI_PLUGIN_FILE,
                dlerror());
    return plugin;
}

// Another copy of the runtime may have been handed a communicator.
static MpiPlugin *plugin_in_use(void) {
    if (!loaded) loaded = dlsym(RTLD_DEFAULT, TD_MPI_PLUGIN_SYMBOL);
    return loaded;
}

// Under another MPI's launcher, each process would start as a world of its own.
static bool check_size(MpiPlugin *plugin) {
    int launched = td_launched_ranks(), size = plugin->world.size;
    if (launched ? size == launched : size > 1) return true;
    plugin->world.size = 0;
    return td_fail("a launcher started this process as one of several, but MPI's world has %d\n"
                   "use the launcher of the MPI that tdc's plug-in was built with",
                   size);
}

static bool start(MpiPlugin *plugin, const int *communicator, World *world) {
    pthread_mutex_lock(&plugin->lock);
    bool ok =
        plugin->world.size
            ? !communicator ||
                  td_fail("the ranks have been chosen already: hand over a communicator "
                          "once, before any use of `dist`")
            : td_mpi_check(plugin->start(communicator)) && (communicator || check_size(plugin));
    *world = plugin->world;
    pthread_mutex_unlock(&plugin->lock);
    return ok;
}

bool td_world_join(World *world, MpiPlugin **mpi) {
    *mpi = plugin_in_use();
    *world = (World){.size = 1};
    if (td_launched_ranks() == 1 && !(*mpi && (*mpi)->world.size)) {
        *mpi = NULL;
        return true;
    }
    if (!*mpi) loaded = *mpi = load_plugin();
    return *mpi && start(*mpi, NULL, world);
}

static td_status status_of(bool ok) {
    if (!ok) td_error_place("", "");
    return ok ? TD_OK : td_failure(TD_ERROR_DEVICE);
}

td_status td_set_communicator(int fortran_handle) {
    if (!plugin_in_use()) loaded = load_plugin();
    return status_of(loaded && start(loaded, &fortran_handle, &(World){0}));
}

td_status td_world(int *rank, int *world_size, int *local_rank) {
    World world;
    bool ok = td_world_join(&world, &(MpiPlugin *){NULL});
    if (ok && rank) *rank = world.rank;
    if (ok && world_size) *world_size = world.size;
    if (ok && local_rank) *local_rank = world.local_rank;
    return status_of(ok);
}

int64_t td_rt_world(Worker *worker, const char *site, const Scalar *values, Scalar *results) {
    (void)worker, (void)values;
    World world;
    if (!td_world_join(&world, &(MpiPlugin *){NULL})) return td_site_blame(site);
    results[0].i = world.rank;
    results[1].i = world.size;
    results[2].i = world.local_rank;
    return 0;
}
