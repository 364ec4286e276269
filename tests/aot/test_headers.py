"""Whatever the names and comments, a header is clean as C and as C++, and matches its library."""

import re
import shutil

import pytest
from toolchain import STRICT, compile_td, exported

from support import run

DIALECTS = [("gcc", "c", "c99"), ("gcc", "c", "gnu2x"), ("g++", "c++", "c++11")]
DIALECTS += [("g++", "c++", "gnu++20"), ("clang", "c", "c11"), ("clang++", "c++", "c++17")]
OTHER_HEADERS = "assert complex errno inttypes iso646 limits math signal stdio stdlib sys/stat"
ONE_LEVEL = "--cpu=native"


def check_header(td, name, dialects=DIALECTS):
    """Compiles it alone, and twice over after headers that are full of macros."""
    (td.folder / "made.h").write_bytes((td.folder / name).read_bytes())
    includes = [f"<{header}.h>" for header in OTHER_HEADERS.split()] + ['"made.h"'] * 2
    td.write("".join(f"#include {header}\n" for header in includes), "crowded")
    td.write('#include "made.h"\n', "alone")
    for compiler, language, standard in dialects:
        if shutil.which(compiler):
            flags = [*STRICT, f"-std={standard}", "-fsyntax-only", "-x", language]
            run(td.folder, compiler, *flags, "alone", "crowded")
    return (td.folder / name).read_text()


def declared(header):
    return set(re.findall(r"^(?:TD_API [^(;]*|td_status )\b(\w+)\(", header, re.M))


def test_signature_and_comment_come_along(td):
    source = """# About the file.

# Doubles `x`.
#
#   Indented, and café.
export fn double(x: f32[N]) -> f32[N] { 2 * x }
export fn nothing() {}
fn private(x: f32) -> f32 { x }
"""
    compile_td(td, source, "libimage.so", ONE_LEVEL)
    header = check_header(td, "image.h")
    assert (
        "fn double(x: f32[N]) -> f32[N]\n *\n * Doubles `x`.\n *\n *   Indented, and café.\n"
        in header
    )
    assert "td_status image_nothing(void);" in header
    assert "td_status image_double_call(td_value *x, td_value **out);" in header
    assert "About the file" not in header
    assert "image_private" not in header
    assert set(re.findall(r"#\s*include (.*)", header)) == {
        "<stdbool.h>",
        "<stddef.h>",
        "<stdint.h>",
    }
    symbols = exported(td.folder / "libimage.so")
    assert declared(header) <= symbols
    assert all(re.fullmatch(r"td_\w+_\d+", name) for name in symbols - declared(header))


def test_awkward_names_and_comments(td):
    names = """int class new this template restrict float double auto errno stdin linux unix complex
        xor int64_t size_t td_status td_value TD_API TD_OK NULL EOF __LINE__ _Bool __attribute__
        out out_ out_0 int_ st_mtime si_pid"""
    parameters = ", ".join(f"{name}: i32" for name in names.split())
    source = f"""
# Ends */ early, opens /* again, /*/ both, *\\
#/ splices, ??/
# reorders \u202e, rings \x07 and returns *\\\r/ too. \\
export fn all({parameters}, x: f32[I, NAN, INT8_MAX, M_PI]) {{ (x, x) }}
export fn f(text: str = "*/ #error ??/", # Inside */
            y: f32 = 1) {{}}
export fn f_call() {{}}
export fn f_call_() {{}}
"""
    compile_td(td, source, "libmy.so", ONE_LEVEL)
    header = check_header(td, "my.h")
    assert "td_status my_f_call(void);" in header
    assert "td_status my_f_call__(td_value *text" in header
    assert declared(header) <= exported(td.folder / "libmy.so")


@pytest.mark.parametrize(
    ("library", "function", "header", "symbol"),
    [
        ("lib3d-scan.v2.so", "f", "3d-scan.v2.h", "lib3d_scan_v2_f"),
        ("libcafé 画.so", "f", "café 画.h", "cafu00e9_u753b_f"),
        ("-o,@'\"$(touch x);*.so", "f", "-o,@'\"$(touch x);*.h", "lib_o______touch_x____f"),
        ("@a\n\udcff.a", "f", "@a\n\udcff.h", "lib_a_u00ff_f"),
        ("lib.so", "f", "lib.h", "lib_f"),
        ("libtd.so", "last_error", "td.h", "td_last_error_"),
        ("libsched.so", "yield", "sched.h", "sched_yield_"),
        ("libstatic.a", "cast", "static.h", "static_cast_"),
        ("libint8.a", "t", "int8.h", "int8_t_"),
        ("libINT8.a", "MAX", "INT8.h", "INT8_MAX_"),
    ],
)
def test_awkward_file_names(td, library, function, header, symbol):
    source = td.write(f"export fn {function}() -> i32 {{ 42 }}", "a*/b ??/c */d*.td")
    td.cli("compile", source, f"-o={library}", ONE_LEVEL)
    assert {path.name for path in td.folder.iterdir()} == {"a*", library, header}
    assert f"td_status {symbol}(int32_t *out);" in check_header(td, header, DIALECTS[1:3])
