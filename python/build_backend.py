"""The build backend that pip calls (PEP 517). `make python` does the building, and this packs it.

Config settings are variables for make, as in `pip install . -C LLVM_CONFIG=llvm-config-20`.
"""

import base64
import hashlib
import io
import os
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
RELEASE = f"{PROJECT['name']}-{PROJECT['version']}"
TAG = "cp311-abi3-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")

# A folder of its own, since these flags are not a developer's: a newer compiler's warnings must
# not stop an installation.
MAKE_VARIABLES = {"BUILD": "build/wheel", "CFLAGS": "-O2", "WARNINGS": "", "PYTHON": sys.executable}
SOURCES = ["Makefile", "pyproject.toml", "compiler", "docs", "grammar", "mk", "python", "runtime"]
SOURCES += ["mpi", "scripts", "stdlib"]


def metadata() -> bytes:
    lines = [
        "Metadata-Version: 2.2",
        f"Name: {PROJECT['name']}",
        f"Version: {PROJECT['version']}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        "Description-Content-Type: text/markdown",
        "",
        (ROOT / PROJECT["readme"]).read_text(encoding="utf-8"),
    ]
    return "\n".join(lines).encode()


def files_below(path: Path) -> list[Path]:
    found = sorted([path, *path.rglob("*")])
    return [file for file in found if file.is_file() and "__pycache__" not in file.parts]


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def write_wheel(folder: str, files: dict[str, bytes]) -> str:
    info = f"{RELEASE}.dist-info"
    wheel = f"Wheel-Version: 1.0\nGenerator: tdc\nRoot-Is-Purelib: false\nTag: {TAG}\n"
    files = files | {f"{info}/METADATA": metadata(), f"{info}/WHEEL": wheel.encode()}
    record = "".join(record_line(*file) for file in files.items()) + f"{info}/RECORD,,\n"
    name = f"{RELEASE}-{TAG}.whl"
    with zipfile.ZipFile(Path(folder, name), "w") as archive:
        for path, data in (files | {f"{info}/RECORD": record.encode()}).items():
            entry = zipfile.ZipInfo(path)  # With a fixed date, so equal builds give equal wheels.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return name


def package_files(built: Path) -> dict[str, bytes]:
    """What `make python` left in `built`, less any file whose source has since been removed."""
    return {
        f"tdc/{file.name}": file.read_bytes()
        for file in files_below(built / "tdc")
        if ".so" in file.suffixes or (ROOT / "python" / "tdc" / file.name).exists()
    }


def make(settings: dict[str, str] | None) -> Path:
    variables = MAKE_VARIABLES | (settings or {})
    outer_make = ("MAKEFLAGS", "MAKELEVEL", "MFLAGS")
    environment = {name: value for name, value in os.environ.items() if name not in outer_make}
    command = ["make", "python", *(f"{name}={value}" for name, value in variables.items())]
    try:
        subprocess.run(command, cwd=ROOT, env=environment, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: cannot build tdc: {error}")
    return ROOT / variables["BUILD"] / "python"


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    return write_wheel(wheel_directory, package_files(make(config_settings)))


def build_editable(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """Points at the build folder. Install again after a change."""
    built = make(config_settings)
    return write_wheel(wheel_directory, {"tdc.pth": os.fsencode(built) + b"\n"})


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    name = f"{RELEASE}.tar.gz"
    with tarfile.open(Path(sdist_directory, name), "w:gz") as archive:
        for source in SOURCES:
            for file in files_below(ROOT / source):
                archive.add(file, f"{RELEASE}/{file.relative_to(ROOT)}")
        entry = tarfile.TarInfo(f"{RELEASE}/PKG-INFO")
        entry.size = len(metadata())
        archive.addfile(entry, io.BytesIO(metadata()))
    return name
