"""Runs each C test of this folder against libtd.so, and again under the sanitizers."""

import re
from pathlib import Path

import pytest

from support import BUILD, SANITIZERS, run, unsanitized

HERE = Path(__file__).resolve().parent
SKIPPED = 77
SETTINGS = {
    # Freed blocks in a thread's cache would count as memory in use.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
    "ASAN_OPTIONS": "allocator_may_return_null=1",
    "TSAN_OPTIONS": "allocator_may_return_null=1:halt_on_error=1",
}


def names(text):
    return re.findall(r"^TEST\((\w+)\)", text, re.MULTILINE)


def cases():
    for path in sorted(HERE.glob("*.c")):
        text = path.read_text()
        guarded = "".join(re.findall(r"#ifdef WATCHES_ALLOCATIONS.*?#endif", text, re.DOTALL))
        for name in names(text):
            builds = ["address"] if name in names(guarded) else ["plain", "address"]
            if path.name == "threads.c":
                builds.append("thread")
            yield from ((name, build) for build in builds)


@pytest.mark.parametrize(("name", "build"), list(cases()))
def test_host(name, build, tmp_path):
    if build != "plain" and SANITIZERS:
        pytest.skip("this whole build is sanitized")
    done = run(tmp_path, BUILD / "api" / build / "host", name, status=None, env=SETTINGS)
    if done.returncode == SKIPPED:
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr
    assert done.stdout == ""


def test_example(tmp_path):
    done = run(tmp_path, BUILD / "api" / "example", env=SETTINGS)
    assert done.stdout.splitlines() == [
        "fn standardize(x: f32[M, N]) -> Scores[M, N]",
        "fn clip(inout x: f32[N], limit: f32)",
        "mean = [2.0, 20.0], z[0][0] = -1",
        "table = [[1.0, 10.0], [3.0, 15.0]]",
        "line 5, column 9: `x` must be f32[N], but this is f32[2, 2]",
    ]


def test_a_repeated_call_is_measured(tmp_path):
    done = run(tmp_path, BUILD / "api" / "call_cost", 10, env=SETTINGS)
    assert len(re.findall(r"\d+ ns", done.stdout)) == 5


LATE_HOST = r"""
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <td/jit.h>

static void *library;
#define CALL(name, ...) ((__typeof__(name) *)dlsym(library, #name))(__VA_ARGS__)

static void compile_and_run(void) {
    const char *source = "fn f() { print(sum(floor(exp(f32(arange(3)))))) }";
    td_module *module;
    td_function *f;
    td_value *result;
    if (CALL(td_compile_string, "f.td", source, strlen(source), NULL, &module) ||
        CALL(td_module_find, module, "f", &f) || CALL(td_call, f, NULL, 0, &result))
        _Exit(1);
}

int main(int count, char **words) {
    if (count < 2 || atexit(compile_and_run) || !(library = dlopen(words[1], RTLD_NOW))) return 1;
    compile_and_run();
}
"""


@unsanitized
def test_the_compiler_outlasts_the_handlers_of_exit(tmp_path):
    """The host's handler runs after all of libtd's, where another thread might still compile."""
    (tmp_path / "host.c").write_text(LATE_HOST)
    run(tmp_path, "cc", "host.c", f"-I{BUILD / 'include'}", "-ldl", "-o", "host")
    done = run(tmp_path, "./host", BUILD / "lib" / "libtd.so", env={"TD_CACHE_MB": "0"})
    assert done.stdout == "10.0\n10.0\n"
