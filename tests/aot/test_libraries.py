"""Libraries as files and in a process: what they need, handles, company, processors, unloading."""

import platform

import numpy as np
import pytest
from toolchain import compile_td, exported, is_system_library, needed, run_host

from support import run

SCALE = "export fn scale(x: f32[N], by: f32 = 2) -> f32[N] { x * by }\n"
PICK = "export fn pick(x: f32[N], i: i64) -> f32 { x[i] }\n"
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="this is not x86-64")

HELPERS = """
#include <dirent.h>
enum { N = 1 << 20 };
static float x[N], y[N];
static inline int thread_count(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}
"""


def test_a_shared_library_is_small_and_stands_alone(td):
    compile_td(td, "import nn\nexport fn f(x: f32[M, N]) { nn.softmax(x) }", "libmy.so")
    library = td.folder / "libmy.so"
    assert library.stat().st_size < 500_000
    assert all(map(is_system_library, needed(library)))
    assert "RWE" not in run(None, "readelf", "-lW", library).stdout
    assert {name for name in exported(library) if name[:3] != "td_"} == {"my_f", "my_f_call"}


@pytest.mark.parametrize("name", ["libtd.so", "libtdrt.so"])
def test_our_own_libraries_export_only_their_api(td, name):
    library = td.executable.parent / "lib" / name
    symbols = exported(library)
    assert all(symbol.startswith("td_") for symbol in symbols)
    assert "td_call" in symbols
    assert "td_fail" not in symbols
    assert ("td_compile_file" in symbols) == (name == "libtd.so")
    assert not any("LLVM" in other for other in needed(library))


def test_handles_serve_trees_defaults_and_sizes_from_data(td):
    source = """
struct Layer[N] { weight: f32[N], bias: f32 }
export fn positive(layers: list[Layer[N], L], x: f32[N], over: f32 = 0.5 * N, label: str = "sum",
                   axis=0) -> f32[_] {
  var y = x
  for layer in layers { y = y * layer.weight + layer.bias }
  print(label, over, sum(y, axis=axis))
  y[y > over]
}
"""
    compile_td(td, source, "libmy.a", "--size", "L=2")
    assert "`axis` always has its default." in (td.folder / "my.h").read_text()
    host = """
#include "my.h"
int main(void) {
    float numbers[] = {1, -1, 2};
    td_value *x, *one, *layer, *layers, *out, *text;
    REQUIRE(!td_tensor_wrap(numbers, TD_F32, 1, (int64_t[]){3}, NULL, td_cpu(), 0, &x));
    REQUIRE(!td_float_new(-1, &one));
    const char *fields[] = {"bias", "weight"};
    REQUIRE(!td_struct_new(NULL, fields, (td_value *[]){one, x}, 2, &layer));
    REQUIRE(!td_list_new((td_value *[]){layer, layer}, 2, &layers));
    for (int given = 0; given < 2; given++) {
        REQUIRE(!my_positive_call(layers, x, given ? x : NULL, NULL, NULL, &out) == !given);
        td_value_release(out);
        REQUIRE(!my_positive_call(layers, x, given ? one : NULL, NULL, NULL, NULL));
    }
    REQUIRE(!my_positive_call(layers, x, NULL, NULL, NULL, &out) && !td_value_format(out, &text));
    puts(td_string_text(text));
    REQUIRE(my_positive_call(layers, NULL, NULL, NULL, NULL, NULL) == TD_ERROR_ARGUMENT);
    REQUIRE(strstr(td_last_error(), "`x`"));
    REQUIRE(my_positive_call(layers, x, NULL, NULL, one, NULL) == TD_ERROR_ARGUMENT);
    REQUIRE(strstr(td_last_error(), "`axis`"));
    td_value *all[] = {x, one, layer, layers, out, text};
    for (int i = 0; i < 6; i++) td_value_release(all[i]);
}
"""
    lines = run_host(td, host, "-lmy", "-ltdrt").splitlines()
    assert lines == [*(f"sum {over} 3.0" for over in (1.5, 1.5, -1.0, 1.5)), "[5.0]"]


@pytest.mark.parametrize(
    ("first", "second", "runtime"),
    [
        ("so", "so", []),
        ("a", "a", ["-l:libtdrt.a", "-lm"]),
        ("a", "so", ["-ltdrt"]),
        ("so", "a", ["-l:libtdrt.a", "-lm"]),
        ("so", "so", ["-ltd"]),
    ],
)
def test_two_libraries_share_errors_threads_and_handles(td, first, second, runtime):
    compile_td(td, SCALE + PICK, f"libone.{first}", "--cpu=native")
    compile_td(td, SCALE.replace("*", "+") + PICK, f"libtwo.{second}", "--cpu=native")
    with_jit = """
    td_module *module;
    REQUIRE(td_compile_string("bad.td", "fn", 2, NULL, &module) == TD_ERROR_COMPILE);
    REQUIRE(strstr(td_last_error(), "bad.td:1:"));
    const char *text = "fn f(x: f32[N]) { sum(x) }";
    REQUIRE(!td_compile_string("good.td", text, strlen(text), NULL, &module));
    REQUIRE(!td_call(td_module_function(module, 0), &c, 1, NULL));
    td_module_free(module);
"""
    host = f"""
#include "one.h"
#include <td/jit.h>
#include "two.h"
{HELPERS}
int main(void) {{
    x[5] = 4;
    td_set_threads(1);
    REQUIRE(!one_scale(x, 3, N, y) && y[5] == 12 && !two_scale(x, 3, N, y) && y[5] == 7);
    REQUIRE(thread_count() == 1);
    REQUIRE(one_pick(x, 11, 2, y) == TD_ERROR_RUN && strstr(td_last_error(), "index 11"));
    REQUIRE(two_pick(x, 22, 2, y) == TD_ERROR_RUN && strstr(td_last_error(), "index 22"));
    td_set_threads(3);
    td_value *a, *b, *c;
    REQUIRE(!td_tensor_wrap(x, TD_F32, 1, (int64_t[]){{N}}, NULL, td_cpu(), 0, &a));
    REQUIRE(!one_scale_call(a, NULL, &b) && !two_scale_call(b, NULL, &c));
    printf("%g %d\\n", ((float *)td_tensor_data(c))[5], thread_count());
    {with_jit if runtime == ["-ltd"] else ""}
    td_value_release(a), td_value_release(b), td_value_release(c);
}}
"""
    assert run_host(td, host, "-lone", "-ltwo", *runtime) == "10 3\n"


def test_unloading_leaves_no_thread_or_mapping(td):
    compile_td(td, SCALE, "libmy.so", "--cpu=native")
    host = f"""
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
{HELPERS}
static int (*scale)(const float *, float, int64_t, float *);
static pthread_barrier_t barrier;
static void *outlive(void *unused) {{
    REQUIRE(!scale(x, 2, 8, y));
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}}
int main(void) {{
    pthread_barrier_init(&barrier, NULL, 2);
    // More turns than a process has thread-specific keys.
    for (int turn = 0; turn < 1100; turn++) {{
        void *library = dlopen("./libmy.so", RTLD_NOW);
        REQUIRE(library);
        *(void **)&scale = dlsym(library, "my_scale");
        x[5] = turn;
        REQUIRE(!scale(x, 2, turn < 20 ? N : 8, y) && y[5] == 2 * turn);
        REQUIRE(scale(NULL, 2, 8, y) && (turn || thread_count() == 3));
        pthread_t thread;
        REQUIRE(!pthread_create(&thread, NULL, outlive, NULL));
        pthread_barrier_wait(&barrier);
        REQUIRE(!dlclose(library) && !dlopen("./libmy.so", RTLD_NOW | RTLD_NOLOAD));
        pthread_barrier_wait(&barrier);
        pthread_join(thread, NULL);
    }}
    // A thread is still listed for a moment after it has been joined.
    for (int looks = 0; thread_count() > 1; looks++) REQUIRE(looks < 1000000);
    puts("done");
}}
"""
    assert run_host(td, host, "-ldl", "-pthread", env={"TD_THREADS": "3"}) == "done\n"


def test_a_mapped_tensor_outlives_the_library_that_mapped_it(td):
    compile_td(td, SCALE, "libmy.so", "--cpu=native")
    np.save(td.folder / "x.npy", np.float32([1, 2, 3]))
    host = """
#include <dlfcn.h>
#include <td/runtime.h>
int main(void) {
    void *library = dlopen("./libmy.so", RTLD_NOW);
    td_status (*map)(const char *, td_value **);
    td_value *x;
    REQUIRE(library && (*(void **)&map = dlsym(library, "td_value_map")));
    REQUIRE(!map("x.npy", &x) && !dlclose(library));
    printf("%g\\n", ((float *)td_tensor_data(x))[2]);
    td_value_release(x);
}
"""
    assert run_host(td, host, "-ltdrt", "-ldl") == "3\n"


def test_a_host_opens_a_library_as_a_module(td):
    compile_td(td, SCALE + PICK, "libmy.so")
    run(td.folder, "cc", "-shared", td.write("int other;", "other.c"), "-o", "other.so")
    host = """
#include <td/runtime.h>
int main(void) {
    td_module *module;
    td_function *pick;
    REQUIRE(td_module_open("absent.so", &module) == TD_ERROR_FILE && !module);
    REQUIRE(strstr(td_last_error(), "absent.so"));
    REQUIRE(td_module_open("libc.so.6", &module) == TD_ERROR_FILE);
    REQUIRE(td_module_open("host.c", &module) == TD_ERROR_FILE);
    REQUIRE(td_module_open("other.so", &module) == TD_ERROR_FILE);
    REQUIRE(strstr(td_last_error(), "tdc compile"));
    REQUIRE(td_module_open(NULL, &module) == TD_ERROR_ARGUMENT);
    REQUIRE(td_module_open("libmy.so", NULL) == TD_ERROR_ARGUMENT);
    REQUIRE(!td_module_open("libmy.so", &module) && td_module_function_count(module) == 2);
    float numbers[] = {1, 2};
    td_value *given[2], *out, *text;
    REQUIRE(!td_tensor_wrap(numbers, TD_F32, 1, (int64_t[]){2}, NULL, td_cpu(), 0, &given[0]));
    REQUIRE(!td_int_new(7, &given[1]) && !td_module_find(module, "pick", &pick));
    REQUIRE(td_call(pick, given, 2, NULL) == TD_ERROR_RUN && strstr(td_last_error(), "index 7"));
    REQUIRE(!td_call(td_module_function(module, 0), given, 1, &out));
    td_module_free(module);
    REQUIRE(!td_value_format(out, &text));
    puts(td_string_text(text));
    td_value_release(given[0]), td_value_release(given[1]);
    td_value_release(out), td_value_release(text);
}
"""
    assert run_host(td, host, "-ltdrt") == "[2.0, 4.0]\n"


@needs_x86
def test_each_level_is_carried_and_the_best_is_chosen(td):
    # Only a fused multiply-add, which the third level brings, keeps this product's last bit.
    source = "export fn main(a: f32[N], b: f32[N]) -> f32[N] { a * a + b }"
    compile_td(td, source, "program")
    listing = run(td.folder, "objdump", "-d", "program").stdout
    assert all(register in listing for register in ("%xmm", "%ymm", "%zmm"))
    values = [f"a=[{1 + 2**-12}]", f"b=[{-1 - 2**-11}]"]
    for level in ("x86-64", "x86-64-v2"):
        assert run(td.folder, "./program", *values, env={"TD_MAX_CPU": level}).stdout == "[0.0]\n"
    assert (
        run(td.folder, "./program", *values).stdout == td.cli("run", "program.td", *values).stdout
    )


@needs_x86
def test_a_product_of_bytes_is_carried_with_and_without_vnni(td):
    compile_td(td, "fn main(a: i8[M, K], b: i8[K, N]) { i32(a) @ i32(b) }", "program")
    assert "vpdpbusd" in run(td.folder, "objdump", "-d", "program").stdout
    a = np.random.default_rng(0).integers(-128, 128, (70, 70), np.int8)
    np.save(td.folder / "a.npy", a)
    for level in ("", "x86-64", "x86-64-v3", "x86-64-v4"):
        arguments = ["a=a.npy", "b=a.npy", "-o", "product.npy"]
        run(td.folder, "./program", *arguments, env={"TD_MAX_CPU": level})
        np.testing.assert_array_equal(np.load(td.folder / "product.npy"), np.int32(a) @ np.int32(a))


def test_an_inverse_root_has_the_bits_of_the_jit(td):
    compile_td(td, "fn main(n: i64) { rsqrt(f32(arange(n)) + 1) }", "program")
    run(td.folder, "./program", "n=1000", "-o", "shipped.npy")
    td.cli("run", "program.td", "n=1000", "-o", "jit.npy")
    assert np.load(td.folder / "shipped.npy").tolist() == np.load(td.folder / "jit.npy").tolist()


@needs_x86
def test_a_named_processor_is_refused_where_it_is_lacking(td):
    def wide_registers(cpu):
        compile_td(td, SCALE, "libmy.so", f"--cpu={cpu}")
        return run(td.folder, "objdump", "-d", "libmy.so").stdout.count("%zmm")

    # The runtime's sort has AVX-512 code in every library, and asks the processor before using it.
    assert wide_registers("x86-64-v4") > wide_registers("x86-64") == wide_registers("haswell")
    host = """
#include "my.h"
int main(void) {
    td_module *module;
    REQUIRE(td_module_open("libmy.so", &module) == TD_ERROR_DEVICE);
    REQUIRE(my_scale_call(NULL, NULL, NULL) == TD_ERROR_DEVICE);
    REQUIRE(my_scale(NULL, 1, 0, NULL) == TD_ERROR_DEVICE);
    fputs(td_last_error(), stdout);
}
"""
    message = run_host(td, host, "-lmy", env={"TD_MAX_CPU": "x86-64-v2"})
    assert "needs a processor of the level x86-64-v3, but this one is x86-64-v2" in message


@needs_x86
def test_another_architecture_gets_only_an_archive(td):
    compile_td(td, SCALE, "libmy.a", "--cpu=aarch64")
    assert "AArch64" in run(td.folder, "readelf", "-h", "libmy.a").stdout
    assert "make a `.a`" in compile_td(td, SCALE, "libmy.so", "--cpu=aarch64", status=1).stderr


def test_an_example_gives_an_open_type_but_no_sizes(td):
    source = "export fn twice(x: T[..B]) { x + x }"
    assert "give an example of one" in compile_td(td, source, "libmy.so", status=1).stderr
    np.save(td.folder / "x.npy", np.zeros((2, 3), np.int16))
    compile_td(td, source, "libmy.so", "x=x.npy")
    host = """
#include "my.h"
int main(void) {
    int16_t x[] = {21}, y[1];
    REQUIRE(!my_twice(x, 1, 1, y));
    printf("%d\\n", y[0]);
}
"""
    assert run_host(td, host, "-lmy") == "42\n"
