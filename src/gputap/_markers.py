"""Markers for Python programs. They do next to nothing until gputap is in the process."""

import functools
import inspect
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, Self, TypeVar, cast

from gputap._native import markers as _native

_Function = TypeVar("_Function", bound=Callable[..., Any])
_hooks = _native.hooks


def mark(name: str, /, **arguments: object) -> None:
    """Records an instant. An argument is stored as its `str`."""
    if _hooks:
        _native.mark(_pack(name, arguments), len(arguments))


class Range:
    """Records the time of a `with` block, or of each call of a decorated function."""

    __slots__ = ("_arguments", "_name", "_open")

    def __init__(self, name: str, /, **arguments: object) -> None:
        self._name = name
        self._arguments = arguments
        self._open: list[int] = []

    def __enter__(self) -> Self:
        self._open.append(
            _native.start(_pack(self._name, self._arguments), len(self._arguments)) if _hooks else 0
        )
        return self

    def __exit__(self, *exception: object) -> None:
        if token := self._open.pop():
            _native.end(token)

    def __call__(self, function: _Function) -> _Function:
        name, arguments = self._name, self._arguments

        def call(*positional: Any, **named: Any) -> Any:
            with Range(name, **arguments):
                return function(*positional, **named)

        async def call_and_await(*positional: Any, **named: Any) -> Any:
            with Range(name, **arguments):
                return await function(*positional, **named)

        wrapper = call_and_await if inspect.iscoroutinefunction(function) else call
        return cast(_Function, functools.wraps(function)(wrapper))


def _pack(name: object, arguments: Mapping[str, object]) -> bytes:
    parts = [str(name)]
    for key, value in arguments.items():
        parts += (_type_letter(value) + key, str(value))
    packed = "\0".join(parts)
    if packed.count("\0") >= len(parts):
        packed = "\0".join(part.replace("\0", "\\x00") for part in parts)
    return packed.encode("utf-8", "backslashreplace")


def _type_letter(value: object) -> str:
    if isinstance(value, str | bool):
        return "s"
    # The built-in types come first, since the abstract ones are slow to test.
    if isinstance(value, int) or (not isinstance(value, float) and isinstance(value, Integral)):
        return "I"
    return "F" if isinstance(value, float | Real) else "s"
