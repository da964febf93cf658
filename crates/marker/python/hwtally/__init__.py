"""Marks that tell hwtally where a part of a program starts and ends.

Marks go to the daemon at $HWTALLY_SOCKET, or else to the system's. With no daemon they do nothing.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast, overload

from ._library import c_text, library

__all__ = ["Window", "flush", "marked", "region", "window"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Window:
    """An open window, as `window` gives it."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def label(self, key: str, text: object) -> None:
        """Attach text, such as a problem size."""
        library.hwtally_label(self._handle, c_text(key), c_text(str(text)))

    def value(self, key: str, number: float) -> None:
        """Attach a result, such as a rate."""
        library.hwtally_value(self._handle, c_text(key), float(number))


@contextmanager
def window(name: str, /, *, buffered: bool = False, **labels: object) -> Iterator[Window]:
    """Mark a block. An exception that leaves it is named in the label `failed`.

    Each edge waits for the daemon to take a sample, so the counts are exact.
    With `buffered`, the edges only read the TSC, and the counts are interpolated.
    """
    handle = (library.hwtally_start_buffered if buffered else library.hwtally_start)(c_text(name))
    opened = Window(handle)
    try:
        for key, text in labels.items():
            opened.label(key, text)
        yield opened
    except (Exception, KeyboardInterrupt) as error:
        opened.label("failed", type(error).__name__)
        raise
    finally:
        library.hwtally_end(handle)


@contextmanager
def region(name: str, /) -> Iterator[None]:
    """Count a block, or as a decorator each call of a function, in the calling thread alone.

    Calls of one name add up, and a region within another is its child. It must not span an `await`.
    """
    text = c_text(name)
    library.hwtally_region_start(text)
    try:
        yield
    finally:
        library.hwtally_region_end(text)


@overload
def marked(target: _Function, /) -> _Function: ...
@overload
def marked(
    target: str | None = None, /, *, buffered: bool = False, **labels: object
) -> Callable[[_Function], _Function]: ...
def marked(target: Any = None, /, *, buffered: bool = False, **labels: object) -> Any:
    """Mark each call of a function or coroutine, under the name given or else its own."""

    def decorate(function: _Function) -> _Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator's call does none of its work; put hwtally.window around the loop")
        name = target if isinstance(target, str) else function.__qualname__

        def call(*args: Any, **kwargs: Any) -> Any:
            with window(name, buffered=buffered, **labels):
                return function(*args, **kwargs)

        async def wait(*args: Any, **kwargs: Any) -> Any:
            with window(name, buffered=buffered, **labels):
                return await function(*args, **kwargs)

        wrapper = wait if inspect.iscoroutinefunction(function) else call
        return cast(_Function, functools.wraps(function)(wrapper))

    return decorate(target) if callable(target) else decorate


def flush() -> bool:
    """Send regions and buffered windows, as exit does. Return whether all since the last call were recorded."""
    return bool(library.hwtally_flush() == 0)
