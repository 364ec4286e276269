"""The exceptions."""

from typing import NamedTuple


class Diagnostic(NamedTuple):
    """One error or note. With no place, `file` is empty and the numbers are 0."""

    file: str
    line: int
    column: int
    length: int
    is_note: bool
    message: str
    hint: str


class Error(RuntimeError):
    """Any failure of tdc. Its text reads as it does on the command line."""

    diagnostics: tuple[Diagnostic, ...] = ()


class CompileError(Error):
    """The program is wrong, or wrong for the types of these arguments."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument is missing, unknown, or of a type or shape that is not accepted."""
