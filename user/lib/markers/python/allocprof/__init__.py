"""Regions for allocprof: each use gives one sample of what was allocated inside.

    with allocprof.region("parse"):
        ...

    @allocprof.region("request", process=True)
    async def handle(request): ...

With no profiler attached, they do nothing.
"""
from __future__ import annotations

import ctypes
import functools
import inspect
import itertools
import os
from typing import TYPE_CHECKING, Any, Callable, TypeVar, cast

__all__ = ["region"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# PyDLL keeps the interpreter's lock, so that no other thread runs because of a marker.
_library = ctypes.PyDLL(os.path.join(os.path.dirname(__file__), "liballocprof.so"))


def _marker(name: str) -> Callable[..., None]:
    function = _library[name]
    function.restype = None
    return function


_ON_THREAD = _marker("allocprof_begin_id"), _marker("allocprof_end_id")
_IN_PROCESS = _marker("allocprof_begin_process"), _marker("allocprof_end_process")
_ids = itertools.count(1)


class _MethodInSlot:
    """`with` would bind an ordinary method, and free that inside the region."""

    def __init__(self, slot: str) -> None:
        self._slot = slot

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else getattr(instance, self._slot)

    def __call__(self, instance: object, *arguments: object) -> None:
        getattr(instance, self._slot)(*arguments)


class region:
    """A context manager and a decorator. It covers its thread or, with `process`, every thread."""

    __slots__ = ("_name", "_process", "_enter", "_leave")

    def __init__(self, name: str, *, process: bool = False) -> None:
        if not isinstance(name, str):
            raise TypeError('a region needs a name, as in region("parse")')
        self._name, self._process = name, process
        begin, end = _IN_PROCESS if process else _ON_THREAD
        # ctypes passes a ready tuple of bytes and a C int without making any object, which would
        # count in the region. The number tells this region from others of its name that are open.
        arguments = name.encode(errors="backslashreplace"), next(_ids) & 0x7FFFFFFF

        def enter() -> None:
            begin(*arguments)

        # `with` holds on to this alone, so it keeps the other from being freed in the region.
        def leave(kind: object, error: object, traceback: object, _: object = enter) -> None:
            end(*arguments)

        self._enter, self._leave = enter, leave

    if TYPE_CHECKING:

        def __enter__(self) -> None: ...

        def __exit__(self, *exception: object) -> None: ...

    else:
        __enter__ = _MethodInSlot("_enter")
        __exit__ = _MethodInSlot("_leave")

    def __call__(self, function: _Function) -> _Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator runs after its call has returned; use `with` inside it")
        name, process = self._name, self._process

        # Calls that may overlap without nesting each need a region of their own.
        def call(*args: Any, **kwargs: Any) -> Any:
            with region(name, process=True) if process else self:
                return function(*args, **kwargs) if kwargs else function(*args)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            coroutine = function(*args, **kwargs)
            with region(name, process=process):
                return await coroutine

        wrapper = call_async if inspect.iscoroutinefunction(function) else call
        return cast(_Function, functools.wraps(function)(wrapper))
