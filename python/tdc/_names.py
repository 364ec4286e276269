"""Devices and element types. Each is its own canonical name, so it is accepted wherever that is."""

import operator
from typing import Any

from . import _core
from ._errors import ArgumentError


class Device(str):
    """`cpu`, `cuda` (the current GPU) or `cuda:N`, as `tdc.device` gives it."""

    __slots__ = ()

    @property
    def type(self) -> str:
        """`cpu` or `cuda`."""
        return self.partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        """Which GPU it is, or None if its name has no number."""
        number = self.partition(":")[2]
        return int(number) if number else None

    def __repr__(self) -> str:
        return f"tdc.device({str(self)!r})"


def _device_name(x: Any) -> str:
    if isinstance(x, str):
        return x
    if hasattr(x, "__index__") and not isinstance(x, bool):
        return f"cuda:{operator.index(x)}"
    if isinstance(getattr(x, "type", None), str):  # PyTorch
        return x.type if getattr(x, "index", None) is None else f"{x.type}:{x.index}"
    if isinstance(getattr(x, "platform", None), str):  # JAX
        return f"{x.platform}:{x.local_hardware_id or 0}"
    if hasattr(x, "device_type") and hasattr(x, "name"):  # TensorFlow's LogicalDevice
        return x.name
    if hasattr(x, "device_type") and hasattr(x, "to_string"):  # TensorFlow's DeviceSpec
        return x.to_string()
    if hasattr(x, "pci_bus_id") and hasattr(x, "id"):  # CuPy
        return f"cuda:{x.id}"
    raise ArgumentError(f"{x!r} is not a device's name, a GPU's index or a library's device")


def device(x: object, /) -> Device:
    """The device that a name, a GPU's index or another library's device object stands for.

    It does not ask whether the device exists.
    """
    return _core.device(_device_name(x))


class DType(str):
    """An element type, such as `f32`, as `tdc.dtype` gives it."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"tdc.dtype({str(self)!r})"


_DTYPES = {
    "bool": "bool",
    "uint8": "u8",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "uint32": "u32",
    "uint64": "u64",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
}


def dtype(x: object, /) -> DType:
    """The element type that td's name, NumPy's long name or another library's dtype stands for."""
    name = x.__name__ if isinstance(x, type) else str(x).removeprefix("torch.")
    if name in _DTYPES or name in _DTYPES.values():
        return DType(_DTYPES.get(name, name))
    raise ArgumentError(f"td has no element type `{name}`; it has {', '.join(_DTYPES.values())}")
