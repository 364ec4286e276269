"""What the extension calls for the cases that need not be quick. See HOOKS in extension.h."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from ._errors import ArgumentError, CompileError, Diagnostic, Error
from ._gpu import LEGACY_STREAM, stream
from ._module import Function
from ._names import Device, DType, device, dtype
from ._random import Generator
from ._tensor import Tensor
from ._trees import is_dataclass_instance, is_named_tuple, make_record

__all__ = ["DType", "Device", "Function", "Generator", "Tensor", "device", "dtype", "make_record"]

_DLPACK_GPUS = (2, 13)  # CUDA's own memory, and its managed memory.


def make_error(in_program: bool, in_argument: bool, text: str, rows: list[Any]) -> Error:
    cls = CompileError if in_program else ArgumentError if in_argument else Error
    error = cls(text.rstrip("\n"))
    error.diagnostics = tuple(map(Diagnostic._make, rows))
    return error


def blame(cause: Exception, place: str) -> Error:
    """The error for an argument, or a part of one, that could not be read."""
    error = ArgumentError(f"cannot pass `{place}`: {cause}")
    if not isinstance(cause, Error):
        error.__cause__ = cause
    return error


def simplify(x: Any) -> object:
    """A dict, list, tuple, string or dtype that stands for `x`."""
    if is_named_tuple(x):
        return dict(zip(getattr(x, "_td_fields", x._fields), x, strict=True))
    if is_dataclass_instance(x):
        return {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
    if isinstance(x, Mapping):
        return dict(x)
    if isinstance(x, Sequence):
        return tuple(x) if isinstance(x, tuple) else list(x)
    if isinstance(x, os.PathLike):
        return os.fsdecode(x)
    raise ArgumentError(f"td has no value for an object of class `{type(x).__name__}`")


def _stream_option(array: Any) -> dict[str, int]:
    """What makes our stream wait for an array on a GPU."""
    try:
        kind, index = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (1, 0)
    except Exception:
        array.__dlpack__()  # Its reason is clearer, as for an array that JAX has deleted.
        raise
    return {"stream": stream(index) or LEGACY_STREAM} if kind in _DLPACK_GPUS else {}


def export_capsule(array: Any) -> object:
    """A DLPack capsule, with a version if the array's library knows of them."""
    if getattr(array, "requires_grad", False):
        array = array.detach()
    ordering = _stream_option(array)
    try:
        return array.__dlpack__(max_version=(1, 0), **ordering)
    except TypeError:
        return array.__dlpack__(**ordering)
