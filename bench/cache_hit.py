"""What compiling a function costs afresh and from the disk cache, in processor time.

make python && PYTHONPATH=build/python build/bench-venv/bin/python bench/cache_hit.py
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import tdc

SHAPES: dict[str, list[tuple[int, ...]]] = {
    "tiny": [(16,)] * 3,
    "softmax": [(512, 1024)],
    "attention": [(1, 12, 512, 64)] * 3,
}


def milliseconds(name: str, cache: bool) -> float:
    function = tdc.load(Path(__file__).with_name("workloads.td"), cache=cache)[name]
    arguments = [np.empty(shape, np.float32) for shape in SHAPES[name]]
    start = time.process_time()
    function.prepare(*arguments)
    return 1e3 * (time.process_time() - start)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TD_CACHE_DIR=folder, TD_CACHE_MB="256")
        for name in SHAPES:
            afresh, hit = (
                statistics.median(milliseconds(name, cache) for _ in range(15))
                for cache in (False, True)
            )
            print(f"{name:<12}{afresh:6.1f} ms afresh{hit:6.1f} ms from the cache")


if __name__ == "__main__":
    main()
