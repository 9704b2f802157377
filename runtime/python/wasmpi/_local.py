"""Python functions that are given to an executor, as libraries do with the ones that call tasks.

A wrapper that only adds arguments is opened. Any other function runs on a thread of this process,
where its calls of tasks block.
"""

import concurrent.futures
import functools
import logging
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from . import _native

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


class _Run:
    """One call of a Python function."""

    def __init__(self, threads: "Threads", function: object) -> None:
        self.threads = threads
        self.identity = _identity(function)
        self.name = getattr(function, "__qualname__", type(function).__qualname__)
        self.latest_call: _native.Call | None = None
        self.is_abandoned = False


class _ThisThread(threading.local):
    run: _Run | None = None
    owner: object = None
    """What stands for the `Threads` that it is one of."""


_this_thread = _ThisThread()


def note_task(call: _native.Call | None = None) -> None:
    """Notes that the function on this thread, if there is one, uses a task and may wait for `call`."""
    if (run := _this_thread.run) is not None:
        run.threads.judged.add(run.identity)
        run.latest_call = call
        if run.is_abandoned and call is not None:
            call.cancel()


class Threads:
    """The threads on which one executor runs Python functions."""

    def __init__(self, count: int) -> None:
        # Not `self`, which its threads would keep alive.
        self._mark = object()
        self._threads = concurrent.futures.ThreadPoolExecutor(
            count, "wasmpi-local", setattr, (_this_thread, "owner", self._mark)
        )
        self._runs: weakref.WeakKeyDictionary[object, _Run] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()
        self.judged: set[Hashable] = set()
        """The functions that have used a task, or have been warned of."""
        self.is_used = False

    def submit(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> concurrent.futures.Future[Any]:
        self.is_used = True
        inner = open_wrappers(function).function
        run = _Run(self, inner)
        # Dask sends a graph's bookkeeping this way too.
        if _package_of(inner) == "dask":
            self.judged.add(run.identity)
        future = self._threads.submit(self._run, run, functools.partial(function, *args, **kwargs))
        self._runs[future] = run
        return future

    def abandon(self, future: concurrent.futures.Future[Any]) -> None:
        """Cancels a function's call or, if that has started, the tasks that it calls."""
        if not future.cancel() and (run := self._runs.get(future)) is not None:
            run.is_abandoned = True
            if (call := run.latest_call) is not None:
                call.cancel()

    def has_this_thread(self) -> bool:
        return _this_thread.owner is self._mark

    def shutdown(self, *, wait: bool, cancel_futures: bool) -> None:
        self._threads.shutdown(wait, cancel_futures=cancel_futures)

    def _run(self, run: _Run, call: Callable[[], Any]) -> Any:
        """Makes a call, and warns unless it uses a task before it ends or patience runs out."""
        timer = None
        if run.identity not in self.judged:
            timer = threading.Timer(_PATIENCE_SECONDS, self._warn_while_running, [run])
            timer.daemon = True
            timer.start()
        _this_thread.run = run
        try:
            result = call()
        finally:
            _this_thread.run = run.latest_call = None
            if timer is not None:
                timer.cancel()
        self._warn_unless_judged(run)
        return result

    def _warn_while_running(self, run: _Run) -> None:
        try:
            self._warn_unless_judged(run)
        except LocalCallWarning as warning:
            # A filter has made it an error, but a thread can fail only once its function returns.
            logging.getLogger("wasmpi").error("%s", warning)

    def _warn_unless_judged(self, run: _Run) -> None:
        with self._lock:
            if run.identity in self.judged:
                return
            warnings.warn(
                f"`{run.name}` is a Python function and has called no task, so it runs on this "
                "machine and not on the workers: submit a task, such as `exe.load(PATH).NAME`",
                LocalCallWarning,
                stacklevel=1,
            )
            self.judged.add(run.identity)


def _identity(function: object) -> Hashable:
    """What is the same for every closure of one function, and keeps none of them alive."""
    return getattr(function, "__code__", None) or (
        type(function),
        getattr(function, "__name__", ""),
    )
