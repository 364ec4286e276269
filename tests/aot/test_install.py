"""`make install` and `make dist`, used from outside the checkout after being moved."""

import shlex
import shutil
import tarfile

from toolchain import needed

from support import BUILD, run, slow, unsanitized

pytestmark = unsanitized

EXAMPLE_OUTPUT = "0 0 120 120 0 0\n6 pixels lie on an edge\n"
JIT_HOST = r"""
#include <stdio.h>
#include <td/jit.h>
int main(void) {
    td_module *module;
    const char source[] = "fn f() { print(sum(arange(10))) }";
    return td_compile_string("f.td", source, sizeof source - 1, NULL, &module) ||
           td_call(td_module_function(module, 0), NULL, 0, NULL);
}
"""
MORE_TARGETS = """
add_executable(jit jit.c)
target_link_libraries(jit PRIVATE td::td)
td_add_library(shared image.td SHARED OPTIONS --cpu native)
add_executable(other other.c)
target_link_libraries(other PRIVATE shared)
"""


def make(td, *words):
    """Runs a target on what is already built, which other tests are using."""
    run(td.root, "make", "--old-file=all", f"BUILD={BUILD}", *words, env={"MAKEFLAGS": ""})


def check_installation(td, prefix, lib="lib"):
    work, libraries = td.folder / "work", prefix / lib
    shutil.copytree(td.root / "examples" / "library", work)
    (work / "jit.c").write_text(JIT_HOST)
    version = run(work, prefix / "bin/tdc", "--version").stdout.split()[1]
    for name in ("libtd.so", "libtdrt.so"):
        assert (libraries / name).resolve().name == f"{name}.{version}"
    for program in (prefix / "bin/tdc", libraries / "libtd.so"):
        assert not [name for name in needed(program) if "LLVM" in name or "c++" in name]

    def pkg_config(*words):
        path = {"PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
        return shlex.split(run(work, "pkg-config", *words, env=path).stdout)

    def check_program(expected, *words):
        run(work, "cc", *words, "-o", "program")
        assert run(work, "./program", env={"LD_LIBRARY_PATH": f"{libraries}:."}).stdout == expected

    assert pkg_config("--modversion", "td", "tdrt") == [version, version]
    check_program("45\n", "jit.c", *pkg_config("--cflags", "--libs", "td"))
    assert "libtd.so.0" in needed(work / "program")
    for output in ("libimage.so", "libimage.a"):
        run(work, prefix / "bin/tdc", "compile", "image.td", "-o", output)
    check_program(EXAMPLE_OUTPUT, "host.c", "libimage.so")
    check_program(EXAMPLE_OUTPUT, "host.c", "libimage.a", *pkg_config("--libs", "tdrt"))

    (work / "image.h").unlink()
    host = (work / "host.c").read_text()
    (work / "other.c").write_text(host.replace("image.h", "shared.h").replace("image_", "shared_"))
    with (work / "CMakeLists.txt").open("a") as lists:
        lists.write(MORE_TARGETS)
    run(work, "cmake", "-B", "build", f"-Dtd_DIR={libraries}/cmake/td")
    run(work, "cmake", "--build", "build", env={"MAKEFLAGS": ""})
    outputs = [run(work, f"build/{name}").stdout for name in ("host", "other", "jit")]
    assert outputs == [EXAMPLE_OUTPUT, EXAMPLE_OUTPUT, "45\n"]


def test_install_through_a_staging_folder(td):
    stage, prefix = td.folder / "the stage's", td.folder / "moved here"
    settings = [f"DESTDIR={stage}", "PREFIX=/opt/tdc", "LIBDIR=lib/machine"]
    make(td, "install", *settings)
    (stage / "opt/tdc").rename(prefix)
    check_installation(td, prefix, "lib/machine")
    prefix.rename(stage / "opt/tdc")
    make(td, "install", *settings)
    make(td, "uninstall", *settings)
    assert [path for path in stage.rglob("*") if not path.is_dir()] == []


@slow
def test_dist(td):
    make(td, "dist")
    version = td.cli("--version").stdout.split()[1]
    (tarball,) = BUILD.glob(f"tdc-{version}-linux-*.tar.xz")
    assert tarball.stat().st_size < 25_000_000
    with tarfile.open(tarball) as archive:
        archive.extractall(td.folder)
    check_installation(td, td.folder / tarball.name.removesuffix(".tar.xz"))
