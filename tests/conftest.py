"""The `td` fixture, which drives the built compiler as a user would.

    y = td.run("fn main(x: f32[N]) -> f32[N] { 2 * x }", x=np.ones(3, np.float32))

An array travels as a file, and so does a dict, list or tuple that holds arrays. Anything else is
written as a literal. A result comes back as an array, or as tuples (for tuples and lists) and dicts
(for structs) of arrays. The compiler is $TDC, or else build/tdc.

The `gpu` fixture is the same with `--device cuda`, on two simulated GPUs, or with TD_TEST_GPU=real
on this machine's. With TD_TEST_DEVICE=cuda, `td` is that too.
"""

import collections
import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

from support import BUILD, DTYPES, ROOT, TDC, run

# No test, nor anything that it starts, uses the disk cache unless it asks for one of its own.
os.environ["TD_CACHE_MB"] = "0"
os.environ.setdefault("TD_VERIFY", "1")

IS_SIMULATED = os.environ.get("TD_TEST_GPU") != "real"

# Without the allocator's cache, the simulator sees where each tensor ends and what is unwritten.
GPU_ENVIRONMENT = (
    {
        "LD_LIBRARY_PATH": str(BUILD / "cudasim"),
        "CUDASIM_DEVICES": "2",
        "TD_CUDA_CACHE_MB": "0",
    }
    if IS_SIMULATED
    else {}
)

# Open MPI then runs anywhere: as root, with more ranks than cores, and on this machine alone.
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


def flatten(tree, key=""):
    """The leaves of a tree, by dotted field names and positions."""
    if not isinstance(tree, dict | list | tuple):
        return {key: tree}
    children = tree.items() if isinstance(tree, dict) else enumerate(tree)
    leaves = {}
    for name, child in children:
        leaves |= flatten(child, f"{key}.{name}" if key else str(name))
    return leaves


def unflatten(leaves):
    if "" in leaves:
        return leaves[""]
    groups = {}
    for key, leaf in leaves.items():
        head, _, rest = key.partition(".")
        groups.setdefault(head, {})[rest] = leaf
    if all(head.isdigit() for head in groups):
        return tuple(unflatten(groups[head]) for head in sorted(groups, key=int))
    return {head: unflatten(group) for head, group in groups.items()}


def literal(value):
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, tuple):
        return "(" + "".join(literal(item) + "," for item in value) + ")"
    return str(value)


class Td:
    """Runs tdc in a folder of its own. `entry` and `options` aside, keywords are arguments."""

    root = ROOT
    executable = TDC
    mpi_settings = MPI_SETTINGS
    placing = ()

    def __init__(self, folder):
        self.folder = folder
        self.env = {}

    def cli(self, *arguments, status=0, env=None, **popen):
        """Runs tdc, requires the exit status (unless None) and returns the CompletedProcess."""
        env = self.env | (env or {})
        done = run(self.folder, TDC, *arguments, status=status, env=env, timeout=300, **popen)
        assert "internal error" not in done.stderr, done.stderr
        assert done.returncode in (0, 1, 2), done.stderr
        return done

    def write(self, text, name="program.td"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return name

    def read_safetensors(self, name):
        def array(tensor):
            dtype = DTYPES[tensor["dtype"].lower()]
            return np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])

        tensors = safetensors.deserialize((self.folder / name).read_bytes())
        return {key: array(tensor) for key, tensor in tensors}

    def _argument(self, name, value):
        leaves = flatten(value)
        if not any(isinstance(leaf, np.ndarray | np.generic) for leaf in leaves.values()):
            return f"{name}={literal(value)}"
        if "" in leaves and value.dtype != ml_dtypes.bfloat16:
            np.save(self.folder / f"{name}.npy", value)
            return f"{name}={name}.npy"
        arrays = {key or name: np.array(leaf, order="C") for key, leaf in leaves.items()}
        safetensors.numpy.save_file(arrays, self.folder / f"{name}.safetensors")
        return f"{name}={name}.safetensors"

    def command(self, command, source, /, *, entry="main", options=(), status=0, **arguments):
        """Runs a tdc command on `source`, which is a program's text or its Path."""
        file = source if isinstance(source, Path) else self.write(source)
        values = [self._argument(name, value) for name, value in arguments.items()]
        return self.cli(
            command, file, "--entry", entry, *values, *self.placing, *options, status=status
        )

    def run(self, source, /, *, options=(), **arguments):
        """The entry's result. A tuple or list of one tensor comes back as that tensor."""
        self.command("run", source, options=[*options, "-o", "result.safetensors"], **arguments)
        leaves = self.read_safetensors("result.safetensors")
        return leaves["0"] if list(leaves) == ["0"] else unflatten(leaves)

    def output(self, source, /, **arguments):
        """What the program prints, and then its result."""
        return self.command("run", source, **arguments).stdout

    def error(self, source, /, **arguments):
        """The diagnostics of a program that must fail."""
        return self.command("run", source, status=1, **arguments).stderr

    def bench(self, source, /, *, options=(), **arguments):
        """The report of the shortest `tdc bench`: its `kernels` and `peak_bytes` are exact."""
        # Whether a second thread finds work in time, and so takes scratch, is a matter of chance.
        threads = [] if "--threads" in options else ["--threads", 1]
        options = [*options, *threads, "--json", "--seconds", "0"]
        return json.loads(self.command("bench", source, options=options, **arguments).stdout)


class Gpu(Td):
    placing = ("--device", "cuda")
    is_simulated = IS_SIMULATED

    def __init__(self, folder):
        super().__init__(folder)
        self.env = GPU_ENVIRONMENT | {"CUDASIM_JOURNAL": str(folder / "journal")}

    def require_simulator(self):
        if not IS_SIMULATED:
            pytest.skip("it needs the simulated GPU")

    def require_two(self):
        if not IS_SIMULATED and "cuda:1" not in self.cli("devices").stdout:
            pytest.skip("it needs two GPUs")

    def journal(self):
        """What the simulator has done since this was last asked, by kind of event."""
        self.require_simulator()
        path, events = self.folder / "journal", collections.defaultdict(list)
        for line in path.read_text().splitlines() if path.exists() else []:
            event = json.loads(line)
            events[event["event"]].append(event)
        path.unlink(missing_ok=True)
        return events


@pytest.fixture
def td(tmp_path):
    return (Gpu if os.environ.get("TD_TEST_DEVICE") == "cuda" else Td)(tmp_path)


@pytest.fixture
def gpu(tmp_path):
    return Gpu(tmp_path)


@pytest.fixture(params=["td", "gpu"])
def device(request):
    """Each of those in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def noisy_digits(tmp_path):
    """Writes digits.safetensors for examples/digits: noisy copies of ten random pictures."""
    rng = np.random.default_rng(0)
    pictures, data = rng.random((10, 1, 8, 8)), {}
    for part, count in [("train", 400), ("test", 100)]:
        labels = data[f"{part}.labels"] = rng.integers(0, 10, count)
        data[f"{part}.pixels"] = np.float32(pictures[labels] + rng.normal(0, 0.2, (count, 1, 8, 8)))
    safetensors.numpy.save_file(data, tmp_path / "digits.safetensors")
