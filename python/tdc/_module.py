"""Making modules, and the functions in them."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from . import _core, _names
from ._errors import ArgumentError


class Parameter(NamedTuple):
    name: str
    type: str  # As written, or "".
    inout: bool
    optional: bool


class Function(_core.FunctionBase):
    """A td function. It keeps its module's code alive, and many threads may call it at once."""

    __slots__ = ()

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(map(Parameter._make, self._parameters))

    def __repr__(self) -> str:
        return f"<tdc.Function {self.signature}>"


class Module:
    """Functions by name, as attributes or as `module["name"]`. Iterating gives their names.

    It has no other public attribute, so that no function's name is taken.
    """

    __slots__ = ("__dict__", "__functions", "__name", "__weakref__")

    def __init__(self, name: str, functions: list[Function]) -> None:
        self.__name = name
        self.__functions = {function.__name__: function for function in functions}
        vars(self).update(item for item in self.__functions.items() if item[0][:2] != "__")

    def __getattr__(self, name: str) -> Function:
        if name.startswith(("__", "_Module__")):
            raise AttributeError(name)
        known = ", ".join(self) or "none"
        raise AttributeError(f"{self.__name} has no function `{name}`; it has {known}")

    def __getitem__(self, name: str) -> Function:
        return self.__functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.__functions)

    def __repr__(self) -> str:
        return f"<tdc.Module {self.__name}: {', '.join(self)}>"


def compile(
    source: str,
    *,
    name: str | os.PathLike[str] = "<string>",
    device: object = "cpu",
    cpu: str | None = None,
    sizes: Mapping[str, int] | None = None,
    specialize: bool = True,
    cache: bool = True,
) -> Module:
    """Checks a program. Each function becomes machine code at its first call.

    Errors call the source `name`, and its imports are found beside that path. `device`, `cpu` and
    `sizes` are the command line's `--device`, `--cpu` and `--size`. Without `specialize`, the other
    sizes are left open from the start. Without `cache`, the disk cache is not used.
    """
    if not isinstance(source, str):
        raise ArgumentError("`compile` takes a program's text; `load` takes a path")
    settings = _names.device(device), cpu, tuple((sizes or {}).items()), specialize, cache
    return Module(os.fspath(name), _core.compile(os.fsencode(name), source, settings))


def load(
    path: str | os.PathLike[str],
    *,
    device: object = "cpu",
    cpu: str | None = None,
    sizes: Mapping[str, int] | None = None,
    specialize: bool = True,
    cache: bool = True,
) -> Module:
    """Reads a program as `compile` does, or a `.so` library that `tdc compile` made."""
    name = os.fspath(path)
    settings = _names.device(device), cpu, tuple((sizes or {}).items()), specialize, cache
    if not re.search(r"\.so(\.\d+)*$", name):
        return Module(name, _core.compile(os.fsencode(name), None, settings))
    if settings[0] != "cpu" or cpu or sizes:
        raise ArgumentError(f"{name} is compiled already: it takes no `device`, `cpu` or `sizes`")
    return Module(name, _core.open_library(os.fsencode(name)))
