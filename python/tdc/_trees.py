"""Trees of tensors: named tuples for the structs that come back, moving a tree, and mapping one."""

import collections
import copy
import dataclasses
import functools
import keyword
import operator
import os
from collections.abc import Mapping, MutableMapping, MutableSequence
from typing import Any, TypeVar

from . import _core, _names
from ._tensor import Tensor

Tree = TypeVar("Tree")


def is_named_tuple(x: object) -> bool:
    return isinstance(x, tuple) and hasattr(x, "_fields")


def is_dataclass_instance(x: object) -> bool:
    return dataclasses.is_dataclass(x) and not isinstance(x, type)


@functools.lru_cache(maxsize=1024)
def _record_class(name: str | None, fields: tuple[str, ...]) -> Any:
    """A named tuple renames fields that Python forbids, so `_td_fields` keeps the true names."""
    is_legal = name and name.isidentifier() and not keyword.iskeyword(name)
    make_class: Any = collections.namedtuple
    cls = make_class(name if is_legal else "Struct", fields, rename=True)
    for position, field in enumerate(fields):
        if not hasattr(cls, field) and not field.startswith("__"):
            setattr(cls, field, property(operator.itemgetter(position)))
    cls._td_fields = fields
    cls.__reduce__ = lambda self: (make_record, (name, fields, tuple(self)))
    return cls


def make_record(name: str | None, fields: tuple[str, ...], items: tuple[Any, ...]) -> Any:
    return tuple.__new__(_record_class(name, fields), items)


def to(tree: Tree, device: object) -> Tree:
    """The same tree, of the same container classes, with every array as a Tensor on `device`.

    An array that is there already is not copied. Other leaves are kept, and `tree` is not changed.
    """
    return _move(tree, _names.device(device))


def _move(x: Any, device: _names.Device) -> Any:
    if isinstance(x, Tensor):
        return x.to(device)
    if hasattr(type(x), "__dlpack__"):
        return Tensor(x).to(device)
    if is_dataclass_instance(x):
        # A copy, since the constructor may check its arguments' classes or need other ones.
        moved = copy.copy(x)
        for field in dataclasses.fields(x):
            if hasattr(x, field.name):
                object.__setattr__(moved, field.name, _move(getattr(x, field.name), device))
        return moved
    if isinstance(x, Mapping):
        return _rebuild_mapping(x, {key: _move(item, device) for key, item in x.items()})
    if isinstance(x, tuple | list | collections.deque | collections.UserList):
        return _rebuild_sequence(x, [_move(item, device) for item in x])
    return x


def _rebuild_mapping(old: Any, items: dict[Any, Any]) -> Any:
    """A copy keeps what the items do not say, such as a default factory."""
    if not isinstance(old, dict | collections.UserDict):
        return type(old)(items)  # Another mapping's copy could share its storage.
    new: MutableMapping[Any, Any] = copy.copy(old)
    for key, item in items.items():
        new[key] = item
    return new


def _rebuild_sequence(old: Any, items: list[Any]) -> Any:
    if is_named_tuple(old):
        return old._make(items)
    if isinstance(old, tuple):
        return type(old)(items)
    new: MutableSequence[Any] = copy.copy(old)
    new.clear()
    new.extend(items)
    return new


def map_file(path: str | os.PathLike[str]) -> Any:
    """A `.safetensors` file's tensors by key, or a `.npy` file's one, read-only and in the file.

    The file must not be changed in place, or cut short, while any of them lives.
    """
    mapped = _core.map_file(os.fsencode(path))
    if isinstance(mapped, Tensor):
        return mapped
    return dict(zip(mapped._td_fields, mapped, strict=True))
