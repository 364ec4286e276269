"""The tensor that functions return. It computes nothing: it hands its memory to other libraries."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _core, _names
from ._errors import ArgumentError
from ._gpu import LEGACY_STREAM

if TYPE_CHECKING:
    from numpy.typing import NDArray

_DLPACK_DEVICE_TYPES = {"cpu": 1, "cuda": 2}
_UNORDERED = -1  # The stream of a consumer that does its own waiting.


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Tensor, object], Any]:
    """A scalar compares as its number does, and any other tensor as its NumPy array."""

    def method(self: Tensor, other: object) -> Any:
        return compare(self.numpy() if self.shape else self.item(), other)

    return method


class Tensor(_core.TensorBase):
    """A tensor. `Tensor(array)` shares the memory of another library's array."""

    __slots__ = ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def to(self, device: object) -> Tensor:
        """The tensor on `device`: itself if it is there already, and otherwise a copy."""
        target = _names.device(device)
        return self if target == self.device else self._move(target)

    def cpu(self) -> Tensor:
        return self.to("cpu")

    def cuda(self, index: int | None = None) -> Tensor:
        return self.to("cuda" if index is None else index)

    def numpy(self) -> NDArray[Any]:
        """A NumPy array over the same memory. `bf16` needs the package ml_dtypes."""
        import numpy

        if self.device != "cpu":
            raise ArgumentError(f"NumPy cannot use memory on {self.device}; call `cpu()` first")
        bits = self._bits()
        array = numpy.from_dlpack(bits)
        if bits is self:
            return array
        import ml_dtypes

        return array.view(ml_dtypes.bfloat16)

    def tolist(self) -> Any:
        """Its elements, as nested lists of Python numbers."""
        return self.cpu().numpy().tolist() if self.shape else self.item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        import numpy

        if copy is None:  # NumPy 1 has no other way to say it.
            return numpy.asarray(self.numpy(), dtype)
        return numpy.array(self.numpy(), dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_DEVICE_TYPES[self.device.type], self.device.index or 0

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"the tensor is on {self.device}; move it with `to` first")
        is_versioned = max_version is not None and bool(max_version[0] >= 1)
        tensor = self.copy() if copy else self
        if stream != _UNORDERED:
            tensor._use_on(LEGACY_STREAM if stream is None else stream)
        return tensor._capsule(is_versioned)

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentError("a scalar has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype[0] not in "iu":
            raise ArgumentError("only a scalar integer can be an index")
        return int(self)

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __repr__(self) -> str:
        return f"tdc.Tensor({self}, dtype={self.dtype}, device={self.device})"

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        if self.device == "cpu":
            return Tensor, (self.numpy(),)
        return Tensor.to, (self.cpu(), str(self.device))
