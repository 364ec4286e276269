"""Generators, and the language's calls that seed them and save their states."""

import operator
import os
from typing import Any, Self

from . import _core, _names
from ._errors import ArgumentError
from ._tensor import Tensor


def _seed(seed: Any) -> int:
    if not hasattr(seed, "__index__") or not -(2**63) <= operator.index(seed) < 2**64:
        raise ArgumentError(f"a seed is an integer from -2^63 to 2^64 - 1, and not {seed!r}")
    return operator.index(seed) % 2**64


class Generator(_core.GeneratorBase):
    """A stream of random numbers, for a parameter of type `Generator`.

    `torch` gives PyTorch's numbers for `device`. `philox` is faster, serves every device, and gives
    the same numbers on all of them. A copy or a pickle goes on by itself from the same state.
    """

    __slots__ = ()

    def __new__(cls, seed: int, device: object = "cpu", algorithm: str = "torch") -> Self:
        if algorithm not in ("torch", "philox"):
            raise ArgumentError(f'`algorithm` must be "torch" or "philox", and not {algorithm!r}')
        return super().__new__(cls, _seed(seed), _names.device(device), algorithm == "philox")

    def __repr__(self) -> str:
        seed = initial_seed(generator=self)
        return f"<tdc.Generator: {self.algorithm} on {self.device}, from the seed {seed}>"

    def __reduce__(self) -> tuple[type[Self], tuple[int, str, str], bytes]:
        state = bytes(get_rng_state(generator=self).tolist())
        return type(self), (0, str(self.device), self.algorithm), state

    def __setstate__(self, state: bytes) -> None:
        set_rng_state(state, generator=self)


def _named(device: object, generator: object) -> Generator | None:
    if generator is None:
        return None if device is None else _core.default_generator(_names.device(device))
    if device is not None:
        raise ArgumentError("give `device` or `generator`, and not both")
    if not isinstance(generator, Generator):
        raise ArgumentError(f"`generator` must be a tdc.Generator, and not {generator!r}")
    return generator


def manual_seed(seed: int, device: object = None, generator: Generator | None = None) -> None:
    """Restarts one generator from `seed`, or by default those of all devices."""
    _core.manual_seed(_named(device, generator), _seed(seed))


def manual_seed_all(seed: int) -> None:
    """Restarts the default generators of all GPUs from `seed`, without starting CUDA."""
    _core.manual_seed_all(_seed(seed))


def _entropy() -> int:
    return int.from_bytes(os.urandom(8))


def seed(device: object = None, generator: Generator | None = None) -> int:
    """`manual_seed` with a seed from the operating system, which it returns."""
    manual_seed(fresh := _entropy(), device, generator)
    return fresh


def seed_all() -> int:
    """`manual_seed_all` with a seed from the operating system, which it returns."""
    manual_seed_all(fresh := _entropy())
    return fresh


def initial_seed(device: object = None, generator: Generator | None = None) -> int:
    """The seed that a generator last started from; by default the CPU's."""
    return _core.initial_seed(_named(device, generator))


def get_rng_state(device: object = None, generator: Generator | None = None) -> Tensor:
    """A generator's state as a `u8` vector; by default the CPU's."""
    return _core.get_rng_state(_named(device, generator))


def set_rng_state(state: object, device: object = None, generator: Generator | None = None) -> None:
    """Puts a generator back in a state that `get_rng_state` gave, here or in PyTorch."""
    _core.set_rng_state(_named(device, generator), Tensor(state))


def get_rng_state_all() -> Tensor:
    """The states of the GPUs' default generators, a row each."""
    return _core.get_rng_state_all()


def set_rng_state_all(states: object) -> None:
    """Sets the default generator of GPU `i` to row `i` of a matrix, or to item `i` of a list."""
    if isinstance(states, list | tuple):
        if not (rows := [Tensor(state) for state in states]):
            return
        if any(
            x.dtype != "u8" or x.ndim != 1 or not len(x) or len(x) != len(rows[0]) for x in rows
        ):
            raise ArgumentError("the states must be u8 vectors of one size")
        joined = b"".join(bytes(row.tolist()) for row in rows)
        states = memoryview(joined).cast("B", (len(rows), len(rows[0])))
    _core.set_rng_state_all(Tensor(states))
