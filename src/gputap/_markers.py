"""Markers for Python programs. They do next to nothing until gputap is in the process."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from contextlib import aclosing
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
    """Records the time of a `with` block, or of each call of a decorated function.

    A generator's range lasts from its first item until it ends or is closed.
    """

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

        def iterate(*positional: Any, **named: Any) -> Generator[Any, Any, Any]:
            with Range(name, **arguments):
                return (yield from function(*positional, **named))

        async def iterate_async(*positional: Any, **named: Any) -> AsyncGenerator[Any, Any]:
            # There is no `yield from` here, so sends, throws and the close are passed on by hand.
            with Range(name, **arguments):
                async with aclosing(function(*positional, **named)) as inner:
                    step = inner.asend(None)
                    while True:
                        try:
                            item = await step
                        except StopAsyncIteration:
                            return
                        try:
                            sent = yield item
                        except GeneratorExit:
                            raise
                        except BaseException as error:
                            step = inner.athrow(error)
                        else:
                            step = inner.asend(sent)

        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            wrapper = call_and_await
        elif inspect.isgeneratorfunction(function):
            wrapper = iterate
        elif inspect.isasyncgenfunction(function):
            wrapper = iterate_async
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
