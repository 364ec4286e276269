// The tools work in a private folder, on names of our own choosing, and are started without a
// shell. So no name of the user's can be taken for an option, and a failure leaves nothing behind.
#include "aot/link.h"

#include "aot/embedded.h"
#include "base/diag.h"
#include "base/text.h"
#include "runtime/dist/world.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    const char *role, *variable, *usual_name;
} Tool;

static const Tool linker = {"linker", "CC", "cc"}, archiver = {"archiver", "AR", "ar"};

typedef struct {
    Compiler *c;
    const Tool *tool;
    const char *folder;
    VEC(const char *) words;
} Job;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

static void remove_folder(void *path) { nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS); }

// It lasts as long as the compiler. Its path is absolute, so it starts with neither `-` nor `@`.
static const char *make_folder(Compiler *c) {
    const char *setting = getenv("TMPDIR"), *parent = setting && *setting ? setting : "/tmp";
    static const char pattern[] = "/tdc-XXXXXX";
    char *path = NEW_ARRAY(c, char, PATH_MAX + sizeof pattern);
    if (realpath(parent, path)) {
        memcpy(path + strlen(path), pattern, sizeof pattern);
        if (mkdtemp(path)) {
            compiler_defer(c, remove_folder, path);
            return path;
        }
    }
    Diagnostic *d = diag_new(c, (Span){0}, "cannot make a temporary folder in `%s`: %s", parent,
                             strerror(errno));
    diag_hint(c, d, "set TMPDIR to a folder that you can write to");
    diag_raise(c, d);
}

static const char *path_of(const Job *job, const char *name) {
    return string_format(job->c, "%s/%s", job->folder, name);
}

static void add_word(Job *job, const char *word) { VEC_PUSH(job->c, job->words, word); }

// As in make, the variable may hold several words: `ccache gcc`.
static void add_tool(Job *job) {
    const char *rest = getenv(job->tool->variable);
    while (rest && *(rest += strspn(rest, " \t"))) {
        size_t length = strcspn(rest, " \t");
        add_word(job, string_copy(job->c, rest, length));
        rest += length;
    }
    if (!job->words.count) add_word(job, job->tool->usual_name);
}

static void add_object(Job *job, const char *name, CpuObject object) {
    const char *path = path_of(job, name);
    FILE *file = fopen(path, "we");
    bool ok = file && fwrite(object.bytes, 1, object.size, file) == object.size;
    if (file && fclose(file) != 0) ok = false;
    if (!ok) diag_fail(job->c, (Span){0}, "cannot write `%s`: %s", path, strerror(errno));
    add_word(job, path);
}

static void add_embedded(Job *job, const char *name, const char *start, const char *end) {
    add_object(job, name, (CpuObject){start, (size_t)(end - start)});
}

static void close_file(void *file) { fclose(file); }

// Empty if there is no such file.
static Text read_whole(Compiler *c, const char *path) {
    Text text = {0};
    FILE *file = fopen(path, "re");
    if (!file) return text;
    compiler_defer(c, close_file, file);
    char piece[1 << 14];
    for (size_t length; (length = fread(piece, 1, sizeof piece, file));)
        text_append(c, &text, piece, length);
    if (ferror(file)) diag_fail(c, (Span){0}, "cannot read `%s`: %s", path, strerror(errno));
    return text;
}

// Returns 0, or the reason why the tool did not start.
static int start_tool(const Job *job, const char *log, pid_t *child) {
    posix_spawn_file_actions_t files;
    int error = posix_spawn_file_actions_init(&files);
    if (error) return error;
    error = posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600);
    if (!error) error = posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    char *const *words = (char *const *)job->words.items;
    if (!error) error = posix_spawnp(child, words[0], &files, NULL, words, environ);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static _Noreturn void fail_tool(const Job *job, const char *what, const char *log) {
    Text said = read_whole(job->c, log);
    while (said.length && said.chars[said.length - 1] == '\n') said.chars[--said.length] = '\0';
    Diagnostic *d =
        diag_new(job->c, (Span){0}, "the %s `%s` %s%s%s", job->tool->role, job->words.items[0],
                 what, said.length ? ":\n" : "", text_string(&said));
    diag_hint(job->c, d, "this needs a working C toolchain; set %s to use another %s",
              job->tool->variable, job->tool->role);
    diag_raise(job->c, d);
}

static void run_tool(Job *job, const char *log) {
    add_word(job, NULL);
    signal(SIGCHLD, SIG_DFL); // If it came to us ignored, the tool's status would be lost.
    pid_t child;
    int status = 0, error = start_tool(job, log, &child);
    while (!error && waitpid(child, &status, 0) < 0) error = errno == EINTR ? 0 : errno;
    if (error) fail_tool(job, string_format(job->c, "cannot be run: %s", strerror(error)), log);
    if (WIFSIGNALED(status))
        fail_tool(job, string_format(job->c, "was stopped by signal %d", WTERMSIG(status)), log);
    if (WEXITSTATUS(status))
        fail_tool(job, string_format(job->c, "failed with status %d", WEXITSTATUS(status)), log);
}

// The product then finds this tdc's plug-in, unless it has one beside itself.
static void add_plugin_folder(Job *job) {
    char path[PATH_MAX];
    if (!td_find_mpi_plugin(path) || strpbrk(path, ":$")) return;
    *strrchr(path, '/') = '\0';
    add_word(job, "-Xlinker");
    add_word(job, string_format(job->c, "-rpath=%s", path));
}

static void add_linker_inputs(Job *job, ProductKind kind, const char *file_name) {
    add_embedded(job, "runtime.o", embedded_runtime, embedded_runtime_end);
    if (kind == PRODUCT_EXECUTABLE) {
        add_embedded(job, "launcher.o", embedded_launcher, embedded_launcher_end);
    } else {
        add_word(job, "-shared");
        add_word(job, "-Xlinker"); // Unlike -Wl, this does not split the name at commas.
        add_word(job, string_format(job->c, "-soname=%s", file_name));
    }
    add_word(job, "-Wl,--gc-sections,--as-needed,-z,relro");
    add_word(job, "-pthread");
    add_word(job, "-lm");
}

CpuObject link_product(Compiler *c, ProductKind kind, const char *file_name, ObjectList objects,
                       bool uses_mpi) {
    bool is_archive = kind == PRODUCT_ARCHIVE;
    Job job = {.c = c, .tool = is_archive ? &archiver : &linker, .folder = make_folder(c)};
    const char *output = path_of(&job, "output"), *log = path_of(&job, "log");
    add_tool(&job);
    add_word(&job, is_archive ? "qcsD" : "-o");
    add_word(&job, output);
    VEC_EACH (object, objects) add_object(&job, string_format(c, "%d.o", object_at), object);
    if (!is_archive) add_linker_inputs(&job, kind, file_name);
    if (!is_archive && uses_mpi) add_plugin_folder(&job);
    run_tool(&job, log);
    Text made = read_whole(c, output);
    if (!made.length) fail_tool(&job, "wrote nothing", log);
    return (CpuObject){made.chars, made.length};
}
