"""The future of a task.

A standard future costs 1.6 kB and several microseconds, which is more than a short task does. So a
task's future is only a handle on its call. It gets a standard one's lock, state and waiters when
something first asks for the lock, as `wait`, `as_completed` and `add_done_callback` do.
"""

import concurrent.futures
import json
import threading
from collections.abc import Callable
from concurrent.futures._base import CANCELLED_AND_NOTIFIED, FINISHED, LOGGER, PENDING
from typing import Any, NoReturn, TypeVar, cast

from . import _native
from ._records import Report

T = TypeVar("T")


class _LockOnDemand:
    """The `_condition` of a future that has none yet. Others use it only as a lock."""

    def __get__(self, future: "Future[Any] | None", owner: object = None) -> Any:
        if future is None:
            return self
        lock = threading.RLock()
        with lock:
            if vars(future).setdefault("_condition", lock) is lock:
                future._begin_to_watch()
        return vars(future)["_condition"]


class Future(concurrent.futures.Future[T]):
    """The result of a task that is on its way. It may be an argument of another task.

    `cancel()` also stops a task that has started, and `running()` is never true. Dropping a future
    lets its task run on. One that is made by calling the class is a standard future.
    """

    _call: _native.Call | None = None
    _condition: Any = _LockOnDemand()
    _is_watched = False

    def result(self, timeout: float | None = None) -> T:
        """Waits for the task, and gives its result or raises its error."""
        if self._call is None:
            return super().result(timeout)
        try:
            result: T = self._call.result(timeout)
        finally:
            if self._is_watched:
                self._catch_up()
        return result

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Waits for the task, and gives its error if it has failed."""
        if self._call is None:
            return super().exception(timeout)
        try:
            return self._call.exception(timeout)
        finally:
            self._catch_up()

    def cancel(self) -> bool:
        """Stops the task, queued or running, and gives false if it had already ended."""
        if self._call is None:
            return super().cancel()
        is_cancelled = self._call.cancel()
        self._catch_up()
        if is_cancelled and self._is_watched:
            self._run_callbacks()
        return is_cancelled

    def cancelled(self) -> bool:
        """Whether the task was cancelled."""
        return super().cancelled() if self._call is None else self._call.cancelled()

    def running(self) -> bool:
        """False for a task, which can be cancelled until it has ended."""
        return self._call is None and super().running()

    def done(self) -> bool:
        """Whether the task has ended or was cancelled."""
        if self._call is None:
            return super().done()
        is_done = self._call.done()
        self._catch_up()
        return is_done

    def report(self) -> Report | None:
        """Where and how the task ran, and what it printed. It is `None` while pending or if cancelled."""
        report = None if self._call is None or self.cancelled() else self._call.report()
        return None if report is None else cast(Report, json.loads(report))

    def set_result(self, result: T) -> None:
        """Ends a future that is not a task's."""
        self._refuse_if_of_a_task()
        super().set_result(result)

    def set_exception(self, exception: BaseException | None) -> None:
        """Fails a future that is not a task's."""
        self._refuse_if_of_a_task()
        super().set_exception(exception)

    def set_running_or_notify_cancel(self) -> bool:
        """Starts a future that is not a task's."""
        self._refuse_if_of_a_task()
        return super().set_running_or_notify_cancel()

    def __repr__(self) -> str:
        if self._call is None:
            return super().__repr__()
        if self.cancelled() or not self.done():
            state = "cancelled" if self.cancelled() else "pending"
        elif (error := self.exception()) is not None:
            state = f"finished raised {type(error).__name__}"
        else:
            state = f"finished returned {type(self.result()).__name__}"
        return f"<Future at {id(self):#x} state={state}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a future cannot be copied, shared or pickled: use its result()")

    def _refuse_if_of_a_task(self) -> None:
        if self._call is not None:
            raise concurrent.futures.InvalidStateError("only its pool can end a task's future")

    def _begin_to_watch(self) -> None:
        assert self._call is not None
        self._state = PENDING
        self._waiters = []
        self._done_callbacks: list[Any] = []
        self._is_watched = True
        if not self._call.watch(self._note_end):
            self._catch_up()

    def _note_end(self) -> Callable[[], None] | None:
        """Wakes waiters, and gives what runs the callbacks if there are any."""
        self._catch_up()
        return self._run_callbacks if self._done_callbacks else None

    def _catch_up(self) -> None:
        """Brings the state and the waiters up to date, so that `wait` agrees with `done`."""
        if not self._is_watched or self._call is None or not self._call.done():
            return
        with self._condition:
            if self._state != PENDING:
                return
            is_cancelled = self._call.cancelled()
            self._state = CANCELLED_AND_NOTIFIED if is_cancelled else FINISHED
            for waiter in self._waiters:
                if is_cancelled:
                    waiter.add_cancelled(self)
                elif self._call.failed():
                    waiter.add_exception(self)
                else:
                    waiter.add_result(self)

    def _run_callbacks(self) -> None:
        with self._condition:
            callbacks, self._done_callbacks = self._done_callbacks, []
        for callback in callbacks:
            try:
                callback(self)
            except Exception:
                LOGGER.exception("exception calling callback for %r", self)


def of_call(call: _native.Call) -> Future[Any]:
    """The future of a submitted call."""
    future: Future[Any] = object.__new__(Future)
    future._call = call
    return future


def failed(error: BaseException) -> Future[Any]:
    """The future of a call that could not be made."""
    future: Future[Any] = Future()
    future.set_exception(error)
    return future
