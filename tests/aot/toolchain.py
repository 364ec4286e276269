"""Building libraries with tdc, and C programs that use them."""

import ctypes
import re

import numpy as np

from support import BUILD, SANITIZERS, run

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
ERROR_ARGUMENT, ERROR_RUN = 1, 3

PRELUDE = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define REQUIRE(x) \\
    do { if (!(x)) { fprintf(stderr, "line %d: %s\\n", __LINE__, #x); exit(1); } } while (0)
"""


def compile_td(td, source, output, *options, status=0, env=None):
    return td.cli("compile", td.write(source), "-o", output, *options, status=status, env=env)


def run_host(td, text, *libraries, env=None):
    """Builds and runs a C program, which may link what is in its folder or beside tdc."""
    flags = [*STRICT, *SANITIZERS, "-I.", f"-I{BUILD}/include"]
    for folder in (td.folder, BUILD / "lib"):
        flags += [f"-L{folder}", f"-Wl,-rpath,{folder}"]
    run(td.folder, "cc", *flags, td.write(PRELUDE + text, "host.c"), *libraries, "-o", "host")
    return run(td.folder, "./host", env=env).stdout


def needed(path):
    return set(re.findall(r"\(NEEDED\).*\[(.*)\]", run(None, "readelf", "-d", path).stdout))


def exported(path):
    return set(
        run(None, "nm", "-D", "--defined-only", "--format=just-symbols", path).stdout.split()
    )


def is_system_library(name):
    return re.match(r"(libc|libm|libpthread|libdl)\.so|ld-linux", name)


def as_c(value):
    if isinstance(value, np.ndarray):
        return value.ctypes
    if isinstance(value, np.generic):
        return np.ctypeslib.as_ctypes_type(value.dtype)(value)
    return ctypes.c_int64(value) if isinstance(value, int) else value


class Library:
    """Dense forms through ctypes: an int is an int64_t, and a NumPy scalar has its own type."""

    def __init__(self, td, source, *options):
        compile_td(td, source, "libmy.so", *options)
        self.header = (td.folder / "my.h").read_text()
        self.code = ctypes.CDLL(str(td.folder / "libmy.so"))
        self.code.td_last_error.restype = ctypes.c_char_p

    def call(self, name, *arguments, status=0):
        """Returns the last error."""
        got = getattr(self.code, f"my_{name}")(*map(as_c, arguments))
        message = self.code.td_last_error().decode()
        assert got == status, message
        return message

    def prototype(self, name):
        found = re.search(rf"^td_status my_{name}\((.*?)\);", self.header, re.M | re.S)
        return found and " ".join(found[1].split())
