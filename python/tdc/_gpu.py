"""Each thread's stream for each GPU."""

import operator
from typing import Any

from . import _core, _names

LEGACY_STREAM = 1  # DLPack's number for the default stream, whose handle is 0.


def set_stream(stream: Any, device: object = None) -> None:
    """Puts this thread's later work for a GPU on `stream`, after its work so far.

    `stream` is PyTorch's or CuPy's stream, a handle, or None for the default stream. The GPU is
    `device`, or else the stream's own, or else `cuda`.
    """
    if device is None:
        device = getattr(stream, "device", "cuda")
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    _core.set_stream(_names.device(device), operator.index(handle or 0))


def stream(device: object = "cuda") -> int:
    """The handle of this thread's stream, which is 0 for the default one."""
    return _core.stream(_names.device(device))


def synchronize(device: object = "cuda") -> None:
    """Waits for this thread's work on the device."""
    _core.synchronize(_names.device(device))
