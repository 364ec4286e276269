"""Source and tensor files as people save them, and files that must survive a failure."""

import json
import pickle
import resource
import struct
import subprocess
import sys
import time

import ml_dtypes
import numpy as np
import pytest

from support import BUILD, SANITIZERS, limit, run

PROGRAM = '# Größe — “naïve”\nfn main() {\n  print("é", 1.5 +\n  1)  # ✓\n}\n'


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PROGRAM,
        PROGRAM.replace("\n", "\r\n"),
        PROGRAM.replace("  ", "\t"),
        PROGRAM.strip(),
    ],
)
def test_source_is_read(td, text):
    (td.folder / "mes données").mkdir()
    (td.folder / "mes données/É b.TD").write_bytes(text.encode())
    assert td.cli("run", "mes données/É b.TD").stdout == "é 2.5\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PROGRAM.encode("utf-16"), "UTF-16"),
        (PROGRAM.encode("utf-16-le"), "UTF-16"),
        (PROGRAM.encode("utf-16-be"), "UTF-16"),
        ("# Größe\n".encode("cp1252"), "saved as UTF-8"),
        (PROGRAM.replace('"é"', "“é”").encode(), "curly quote"),
        (PROGRAM.replace("fn ", "fn\xa0").encode(), "no-break space"),
        (PROGRAM.replace("+", "\u2212").encode(), "write `-`"),
        (PROGRAM.replace("\n", "\r").encode(), "carriage return alone"),
    ],
)
def test_source_is_named(td, content, cause):
    (td.folder / "a.td").write_bytes(content)
    assert cause in td.cli("run", "a.td", status=1).stderr


def test_a_folder_of_tests_has_suffixes_in_either_case(td):
    td.write('test "a" { assert(false) }', "tests/A.TD")
    assert "assertion failed" in td.cli("test", "tests", status=1).stderr


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("x.npz", "archive", "a .npz archive"),
        ("x.npy", "archive", "such as a .npz file"),
        ("x.PKL", "pickle", "a pickle"),
        ("x.pt", "pickle", "a pickle"),
        ("x.npy", "pickle", "a pickle"),
        ("x.safetensors", "pickle", "a pickle"),
        ("x.npy", "objects", "pickled Python objects"),
        ("x.safetensors", "pointer", "Git LFS pointer"),
    ],
)
def test_other_formats_are_named(td, name, kind, cause):
    writers = {
        "archive": lambda file: np.savez(file, np.ones(2)),
        "pickle": lambda file: pickle.dump(np.ones(2), file),
        "objects": lambda file: np.save(file, np.array([{}])),
        "pointer": lambda file: file.write(b"version https://git-lfs.github.com/spec/v1\n"),
    }
    with (td.folder / name).open("wb") as file:
        writers[kind](file)
    assert cause in td.error("fn main(x) { x }", x=name)
    assert cause in td.error(f'fn main() {{ let x: f32[N] = load("{name}"); x }}')


def python(td, script, **settings):
    if SANITIZERS:
        pytest.skip("Python is not sanitized")
    env = td.env | {"PYTHONPATH": str(BUILD / "python")} | settings
    return run(td.folder, sys.executable, "-c", script, env=env).stdout


def test_unaligned_safetensors_in_any_order(td):
    z, a = np.arange(100, dtype=np.float64)[::-1], np.array([1.5, -2], ml_dtypes.bfloat16)
    header = {
        "z": {"data_offsets": [4, 804], "shape": [100], "dtype": "F64"},
        "__metadata__": {"note": '}"'},
        "a": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]},
    }
    text = json.dumps(header).replace('"z"', '"\\u007a"')
    text += " " * ((1 - len(text)) % 8)
    content = struct.pack("<Q", len(text)) + text.encode() + a.tobytes() + z.tobytes()
    (td.folder / "w.SafeTensors").write_bytes(content)
    source = (
        "struct W { a: bf16[2], z: f64[100] }\nfn main(w: W) { sum(w.z) + sort(w.z)[1] + w.a[0] }"
    )
    assert td.output(source, w="w.SafeTensors") == "4952.5\n"
    script = 'import tdc; print(tdc.load("program.td").main(tdc.map_file("w.SafeTensors")).item())'
    assert python(td, script) == "4952.5\n"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_host_whose_locale_writes_decimal_commas(gpu, device):
    run(gpu.folder, "localedef", "-i", "de_DE", "-f", "UTF-8", "./de_DE.UTF-8")
    gpu.write("1.25,2\n", "in.csv")
    gpu.write("""fn main() -> str {
      let x: f32[N] = load("in.csv")
      save("out.csv", x * 0.5)
      str(x * 1.5e-1 + 0.125)
    }""")
    script = f"""import locale, tdc
locale.setlocale(locale.LC_ALL, "de_DE.UTF-8")
print(locale.str(0.5), tdc.load("program.td", device="{device}").main())"""
    assert python(gpu, script, LOCPATH=str(gpu.folder)) == "0,5 [0.3125, 0.425]\n"
    assert (gpu.folder / "out.csv").read_text() == "0.625\n1.0\n"


@pytest.mark.parametrize("name", ["x.npy", "x.safetensors", "x.csv"])
@pytest.mark.parametrize("saves", [False, True])
def test_a_full_disk_leaves_the_old_file(td, name, saves):
    """A limit on a file's size makes a write fail half way, as a full disk does."""
    td.write("old", name)
    body, options = (
        (f'save("{name}", ones([9999]))', []) if saves else ("ones([9999])", ["-o", name])
    )
    done = td.cli(
        "run",
        td.write(f"fn main() {{ {body} }}"),
        *options,
        status=1,
        preexec_fn=limit(resource.RLIMIT_FSIZE, 5000),
    )
    assert f"cannot write `{name}`: File too large" in done.stderr
    assert (td.folder / name).read_text() == "old"
    assert sorted(path.name for path in td.folder.iterdir()) == ["program.td", name]


@pytest.mark.parametrize("saves", [False, True])
def test_a_kill_leaves_the_old_file(td, saves):
    td.write("old", "x.csv")
    value = "rand([5000000])"
    body, options = (f'save("x.csv", {value})', []) if saves else (value, ["-o", "x.csv"])
    command = [td.executable, "run", td.write(f"fn main() {{ {body} }}"), *options]
    with subprocess.Popen(command, cwd=td.folder) as process:
        while not any(path.stat().st_size for path in td.folder.glob(".td-*")):
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    assert (td.folder / "x.csv").read_text() == "old"
