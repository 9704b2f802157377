"""Python functions that are given to an executor, as libraries do with the ones that call tasks.

A wrapper that only adds arguments is opened. Any other function runs on a thread of this process,
where its calls of tasks block.
"""

import concurrent.futures
import functools
import threading
import warnings
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

_PATIENCE_SECONDS = 1.0
"""How long a function may run without calling a task before it is taken for a mistake."""


class LocalCallWarning(UserWarning):
    """A Python function was submitted that calls no task, so its work stays on this machine."""


class Opened(NamedTuple):
    """A function, and what its wrappers would add to the arguments of each call."""

    function: Any
    before: tuple[Any, ...]
    after: tuple[Any, ...]
    named: dict[str, Any]


def open_wrappers(function: Any) -> Opened:
    """Looks inside `functools.partial`, and emcee's and scipy's `_FunctionWrapper`."""
    before: tuple[Any, ...] = ()
    after: tuple[Any, ...] = ()
    named: dict[str, Any] = {}
    while True:
        kind = type(function)
        if kind is functools.partial:
            before = (*function.args, *before)
            named = {**function.keywords, **named}
            function = function.func
        elif (
            kind.__name__ == "_FunctionWrapper"
            and _package_of(kind) in ("emcee", "scipy")
            and {"f", "args"} <= vars(function).keys() <= {"f", "args", "kwargs"}
        ):
            after = (*after, *function.args)
            named = {**getattr(function, "kwargs", {}), **named}
            function = function.f
        else:
            return Opened(function, before, after, named)


def _package_of(thing: object) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


class _ThisThread(threading.local):
    on_task: Callable[[], None] | None = None


_this_thread = _ThisThread()


def note_task() -> None:
    """Notes that whatever function this thread is running has used a task."""
    if _this_thread.on_task is not None:
        _this_thread.on_task()


class Threads:
    """The threads on which one executor runs Python functions."""

    def __init__(self, count: int) -> None:
        self._threads = concurrent.futures.ThreadPoolExecutor(count, "wasmpi-local")
        self._lock = threading.Lock()
        self._judged: set[Hashable] = set()
        self.is_used = False

    def submit(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> concurrent.futures.Future[Any]:
        self.is_used = True
        inner = open_wrappers(function).function
        # Dask sends a graph's bookkeeping this way too.
        if _identity(inner) in self._judged or _package_of(inner) == "dask":
            return self._threads.submit(function, *args, **kwargs)
        call = functools.partial(function, *args, **kwargs)
        return self._threads.submit(self._run_and_judge, inner, call)

    def shutdown(self, *, wait: bool, cancel_futures: bool) -> None:
        self._threads.shutdown(wait, cancel_futures=cancel_futures)

    def _run_and_judge(self, function: object, call: Callable[[], Any]) -> Any:
        """Makes a call, and warns unless it uses a task before it ends or patience runs out."""
        if _identity(function) in self._judged:
            return call()
        timer = threading.Timer(_PATIENCE_SECONDS, self._warn_unless_judged, [function])
        timer.daemon = True
        timer.start()
        _this_thread.on_task = functools.partial(self._judged.add, _identity(function))
        try:
            result = call()
        finally:
            _this_thread.on_task = None
            timer.cancel()
        self._warn_unless_judged(function)
        return result

    def _warn_unless_judged(self, function: object) -> None:
        with self._lock:
            if _identity(function) in self._judged:
                return
            name = getattr(function, "__qualname__", type(function).__qualname__)
            warnings.warn(
                f"`{name}` is a Python function and has called no task, so it runs on this machine "
                "and not on the workers: submit a task of a module, such as `exe.load(PATH).NAME`",
                LocalCallWarning,
                stacklevel=1,
            )
            self._judged.add(_identity(function))


def _identity(function: object) -> Hashable:
    """What is the same for every closure of one function, and keeps none of them alive."""
    return getattr(function, "__code__", None) or (
        type(function),
        getattr(function, "__name__", ""),
    )
