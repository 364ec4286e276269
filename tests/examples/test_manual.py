"""Runs the code blocks of the README and the manual, each page in order and in a folder of its own.

A block whose first line is a comment with a file's name is saved under it. `# prints` gives output,
and `# error:` a diagnostic. A block without a language is output or a picture, and is not run.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support import BUILD, ROOT, run, unsanitized

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md"]
PAGES += [ROOT / "bench/README.md", *sorted(ROOT.glob("tests/*/README.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# These install, take minutes or need a cluster. Of `make`, the targets are looked up.
NOT_RUN = re.compile(r"(\w+=\S+ )*(make|pip|srun|build/bench-venv/\S+|build/tests) ")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    version = re.search(r'TD_VERSION "(.*)"', (BUILD / "include/td/runtime.h").read_text())[1]
    folder = tmp_path_factory.mktemp("prefix")
    command = ["scripts/install.sh", "install", BUILD, version, version.partition(".")[0]]
    run(ROOT, *command, env={"PREFIX": str(folder), "STRIP": "true"})
    yield folder
    shutil.rmtree(folder)


def promised(source):
    return re.findall(r"# prints (.*)", source)


class Reader:
    """Has tdc installed, the checkout's folders, and the files that the pages take for granted."""

    def __init__(self, gpu, prefix):
        self.gpu, self.folder, self.python = gpu, gpu.folder, ""
        self.env = gpu.env | gpu.mpi_settings | {"PYTHONPATH": str(BUILD / "python")}
        self.env |= {
            "PATH": f"{prefix}/bin:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
            "CMAKE_PREFIX_PATH": str(prefix),
        }
        (self.folder / "build/venv/bin").mkdir(parents=True)
        gpu.write(f'#!/bin/sh\nexec "{sys.executable}" "$@"', "build/venv/bin/python")
        (self.folder / "build/venv/bin/python").chmod(0o755)
        for name in ("tdc", "lib", "include", "cudasim"):
            (self.folder / "build" / name).symlink_to(BUILD / name)
        shutil.copytree(ROOT / "examples", self.folder / "examples")
        self.shell("build/venv/bin/python examples/make_inputs.py .")
        np.save(self.folder / "input.npy", np.ones(3, np.float32))
        np.save(self.folder / "centres.npy", np.load(self.folder / "points.npy")[:2])
        gpu.write("export fn main(x: f32[N] = [1.0]) { 2 * x }", "model.td")
        gpu.write("fn main() { u8(255 * rand([20, 30, 3])) }")
        self.shell("tdc run program.td -o photo.png")

    def shell(self, command):
        return run(self.folder, "sh", "-c", command, env=self.env, stdin=subprocess.DEVNULL).stdout

    def td(self, source, name):
        name, errors = (
            name or self.gpu.write(source, "block.td"),
            re.findall(r"# error: (.*)", source),
        )
        report = self.gpu.cli("check", name, status=1 if errors else 0).stderr
        assert [error for error in errors if f"error: {error}" not in report] == []
        if "fn main()" in source and not errors:
            assert self.shell(f"tdc run {name}").splitlines() == promised(source)
        if 'test "' in source:
            self.shell(f"tdc test {name}")

    def sh(self, script, _):
        rules = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("mk/*.mk")])
        for line in filter(None, script.splitlines()):
            if target := re.search(r"(?:^| )make ([a-z-]+)(?: |$)", line):
                assert re.search(
                    rf"^({re.sub('^(unit|fuzz)-.*', lambda m: m[1] + '-%', target[1])}):",
                    rules,
                    re.MULTILINE,
                ), line
            if not NOT_RUN.match(line):
                assert line.partition("# prints ")[2] in self.shell(line)

    def c(self, source, name):
        """One that has no name is a part of a header, or of a function."""
        if name:
            return
        lines = source.splitlines()
        body = "\n".join(line for line in lines if not line.startswith("#include"))
        head = "#include <stdio.h>\n#include <string.h>\n#include <td/jit.h>\n"
        if source.startswith("/* fn"):
            head = '#include "image.h"\n'
        self.gpu.write(f"{head}int main(void) {{\n{body}\n}}", "block.c")
        self.shell(
            "cc -Werror block.c $(pkg-config --cflags --libs td) -Wl,-rpath,build/lib && ./a.out"
        )

    def cmake(self, source, _):
        head = (
            "cmake_minimum_required(VERSION 3.16)\nproject(host C)\nadd_executable(host host.c)\n"
        )
        self.gpu.write(head + source, "examples/library/CMakeLists.txt")
        self.shell("cmake -S examples/library -B made && cmake --build made && made/host")

    def py(self, source, _):
        if "import torch" in source and not importlib.util.find_spec("torch"):
            pytest.skip("its last block needs PyTorch: see `make test-peers`")
        self.python += source
        printed = self.shell(f"build/venv/bin/python {self.gpu.write(self.python, 'block.py')}")
        assert printed.splitlines() == promised(self.python)


@unsanitized
@pytest.mark.parametrize(
    "page", [str(p.relative_to(ROOT)) for p in PAGES if BLOCK.search(p.read_text())]
)
def test_page(gpu, prefix, page):
    reader, blocks = Reader(gpu, prefix), []
    for language, source in BLOCK.findall((ROOT / page).read_text()):
        named = re.match(r"(?:#|//) (\w+\.(?:td|c))\b", source)
        blocks.append(
            (language.replace("python", "py"), source, named and gpu.write(source, named[1]))
        )
    for language, source, name in blocks:
        getattr(reader, language)(source, name)


def test_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in PAGES:
        text = re.sub("`.*?`", "", BLOCK.sub("", page.read_text()))
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            assert not anchor or anchor in anchors(target), (page, file, anchor)


def test_the_library_page_is_current_and_whole():
    page = (ROOT / "docs/library.md").read_text()
    made = run(ROOT, sys.executable, "scripts/library_reference.py").stdout
    assert page == made, "run `make docs`"
    source = "".join(path.read_text() for path in (ROOT / "stdlib").rglob("*.td"))
    public = re.findall(r"^(?:fn|struct|const) ([A-Za-z]\w*)", source, re.MULTILINE)
    assert len(public) > 100
    assert [
        name for name in public if not re.search(rf"^\| `{name}[`( \[]", page, re.MULTILINE)
    ] == []
