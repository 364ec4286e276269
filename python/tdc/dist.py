"""This process's place among the ranks that a launcher started. The collectives are td's own."""

from typing import Any

from . import _core


def rank() -> int:
    """This process's number, from 0."""
    return _core.world()[0]


def world_size() -> int:
    """How many ranks there are."""
    return _core.world()[1]


def local_rank() -> int:
    """This process's number among the ranks on its machine."""
    return _core.world()[2]


def set_communicator(communicator: Any) -> None:
    """Makes the ranks of an mpi4py communicator, or of a Fortran handle, the world.

    All of them call this together, once, before any other use of `dist`.
    """
    _core.set_communicator(communicator.py2f() if hasattr(communicator, "py2f") else communicator)
