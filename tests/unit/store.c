// The disk cache's folder, and the digest that names its files.
#include "driver/store.h"

#include "base/text.h"
#include "scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { BLOCK = 4096, LIMIT = 16 * BLOCK, THREADS = 4 };

TestSuite(store, .init = scratch_enter, .fini = scratch_leave, .timeout = 120);

static Digest key_of(int n) { return digest_of(&n, sizeof n); }

static const char *path_of(const Store *s, int n) {
    return string_format(s->c, "%s/%s.tdcode", s->folder, digest_text(key_of(n)).chars);
}

static const char *value_of(const Store *s, int n) { return string_format(s->c, "%1000d", n); }

static void put(const Store *s, int n) { store_put(s, key_of(n), (Bytes){value_of(s, n), 1000}); }

// A value may be missing, but not wrong.
static bool has(const Store *s, int n) {
    Bytes value = store_get(s, key_of(n));
    cr_assert(!value.size || (value.size == 1000 && !memcmp(value.data, value_of(s, n), 1000)));
    return value.size > 0;
}

static int count_values(const Store *s) {
    DIR *folder = opendir(s->folder);
    int count = 0;
    for (struct dirent *e; (e = readdir(folder));) count += strstr(e->d_name, ".tdcode") != NULL;
    closedir(folder);
    return count;
}

static void *with_store(void *work) {
    Store s = {compiler_new(), "made/on/demand", LIMIT};
    cr_assert(compiler_try(s.c, *(void (**)(void *))work, &s));
    compiler_free(s.c);
    return NULL;
}

#define STORE_TEST(name)                                                                           \
    static void name(const Store *s);                                                              \
    static void name##_work(void *s) { name(s); }                                                  \
    Test(store, name) { with_store(&(void (*)(void *)){name##_work}); }                            \
    static void name(const Store *s)

// The expected values are those of Python's hashlib.blake2b.
Test(store, the_digest_is_blake2b) {
    static const struct {
        size_t length;
        const char *text;
    } cases[] = {{0, "0e5751c026e543b2e8ab2eb06099daa1d1e5df47778f7787faab45cdf12fe3a8"},
                 {128, "ae2aa48507885c4c950fb809b2076f959cde9f8ea6da260d9a3587df33dac450"},
                 {129, "2f64744a6de0d2c0b56e64cf6e29a5aaa255010d415d51c75ccc82f73dccd865"},
                 {1000, "e00b0ddbf1e2cdaf5c898e1a5e8826ea3a2c339bcf2a478da2e5fca9ff126672"}};
    char letters[1000];
    memset(letters, 'a', sizeof letters);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        DigestText text = digest_text(digest_of(letters, cases[i].length));
        cr_assert_str_eq(text.chars, cases[i].text);
    }
    const char *mixed = "The order of a block's words matters only when they differ from one "
                        "another, so this text fills most of a block with unlike ones.";
    DigestText text = digest_text(digest_of(mixed, strlen(mixed)));
    cr_assert_str_eq(text.chars,
                     "f75b920226e8970dfef30f7a0dfce412a6bd718a013168c48bb57eb217a517e7");
}

STORE_TEST(values_come_back_and_are_private) {
    cr_assert(!has(s, 1));
    put(s, 1);
    cr_assert(has(s, 1) && !has(s, 2));
    struct stat status;
    cr_assert(stat(s->folder, &status) == 0 && (status.st_mode & 0777) == 0700);
    cr_assert(stat(path_of(s, 1), &status) == 0 && (status.st_mode & 0777) == 0600);
    cr_assert(chmod(path_of(s, 1), 0666) == 0 && !has(s, 1));
}

STORE_TEST(any_damage_is_a_miss) {
    for (int at = 0; at < 1064; at += 19) {
        put(s, 1);
        cr_assert(has(s, 1));
        int file = open(path_of(s, 1), O_RDWR);
        char byte;
        cr_assert(pread(file, &byte, 1, at) == 1);
        cr_assert(pwrite(file, &(char){(char)(byte ^ 1)}, 1, at) == 1 && !has(s, 1));
        cr_assert(pwrite(file, &byte, 1, at) == 1 && has(s, 1));
        cr_assert(ftruncate(file, at) == 0 && !has(s, 1));
        close(file);
    }
    put(s, 1);
    cr_assert(rename(path_of(s, 1), path_of(s, 2)) == 0 && !has(s, 2));
    cr_assert(mkdir(path_of(s, 3), 0700) == 0 && mkfifo(path_of(s, 4), 0600) == 0);
    put(s, 3);
    cr_assert(!has(s, 3) && !has(s, 4) && count_values(s) == 3);
}

STORE_TEST(the_least_recently_used_go_first) {
    put(s, 0);
    cr_assert(close(creat("made/on/demand/notes.txt", 0600)) == 0);
    for (int n = 1; n < 100; n++) {
        put(s, n);
        struct timespec times[2] = {{.tv_sec = n}, {.tv_sec = n}}; // Clocks are too coarse.
        cr_assert(utimensat(AT_FDCWD, path_of(s, n), times, 0) == 0);
        if (n == 1) cr_assert(utimensat(AT_FDCWD, path_of(s, 0), times, 0) == 0 && has(s, 0));
        cr_assert(count_values(s) <= LIMIT / BLOCK);
    }
    cr_assert(has(s, 0) && !has(s, 1) && !has(s, 80));
    for (int n = 90; n < 100; n++) cr_assert(has(s, n));
    cr_assert(access("made/on/demand/notes.txt", F_OK) == 0);
}

STORE_TEST(what_cannot_be_written_is_dropped) {
    store_put(s, key_of(1), (Bytes){compiler_alloc(s->c, LIMIT), LIMIT});
    cr_assert(!has(s, 1));
    cr_assert(close(creat("file", 0600)) == 0);
    Store below_a_file = {s->c, "file/cache", LIMIT};
    put(&below_a_file, 1);
    cr_assert(!has(&below_a_file, 1));
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, before.rlim_max});
    put(s, 1);
    setrlimit(RLIMIT_FSIZE, &before);
    cr_assert(!has(s, 1));
}

STORE_TEST(a_read_only_folder_is_still_read) {
    uid_t user = geteuid();
    if (user == 0 && (chmod(".", 0777) != 0 || seteuid(65534) != 0))
        cr_skip_test("root can write to any folder");
    put(s, 1);
    cr_assert(chmod(s->folder, 0500) == 0);
    put(s, 2);
    cr_assert(has(s, 1) && !has(s, 2));
    cr_assert(chmod(s->folder, 0700) == 0 && seteuid(user) == 0);
}

static void churn(void *s) {
    for (int i = 0; i < 300; i++)
        if (!has(s, i * 7 % 40)) put(s, i * 7 % 40);
}

STORE_TEST(writers_may_race) {
    pthread_t threads[THREADS];
    void (*work)(void *) = churn;
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, with_store, &work);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    cr_assert(count_values(s) > 0 && count_values(s) <= LIMIT / BLOCK + THREADS);
}

STORE_TEST(the_environment_says_where_and_how_much) {
    cr_assert(clearenv() == 0 && !store_from_environment(s->c).folder);
    setenv("HOME", "/home/a", 1);
    setenv("XDG_CACHE_HOME", "relative", 1);
    cr_assert_str_eq(store_from_environment(s->c).folder, "/home/a/.cache/tdc");
    setenv("XDG_CACHE_HOME", "/x", 1);
    cr_assert_str_eq(store_from_environment(s->c).folder, "/x/tdc");
    setenv("TD_CACHE_DIR", "own", 1);
    cr_assert_str_eq(store_from_environment(s->c).folder, "own");
    cr_assert_eq(store_from_environment(s->c).limit, 256 << 20);
    setenv("TD_CACHE_MB", "3", 1);
    cr_assert_eq(store_from_environment(s->c).limit, 3 << 20);
    setenv("TD_CACHE_MB", "0", 1);
    cr_assert_null(store_from_environment(s->c).folder);
}
