"""One exception class for each kind of error."""

import concurrent.futures
from collections.abc import Sequence
from typing import ClassVar


class Error(Exception):
    """Why a task failed or a pool did not start."""

    kind: ClassVar[str]
    """The command's name for this kind of error, such as `out_of_memory`."""
    rank: int | None = None
    """The rank at fault, if the task had several."""
    backtrace: Sequence[str] = ()
    """After a panic, a trap or a timeout, the guest's functions, innermost first."""


class TaskError(Error):
    """The task returned `Err`."""

    kind = "task"


class PanicError(Error):
    """The task panicked."""

    kind = "panic"


class TrapError(Error):
    """The task did something that WebAssembly forbids, or called `exit`."""

    kind = "trap"


class TaskTimeoutError(Error):
    """The task was stopped at its time limit.

    It is no `TimeoutError`, which says that a wait ended while the task went on.
    """

    kind = "timeout"


class CancelledError(Error, concurrent.futures.CancelledError):
    """The task was cancelled, or its pool was stopped."""

    kind = "cancelled"


class OutOfMemoryError(Error):
    """The task asked for more memory than its cap."""

    kind = "out_of_memory"


class CommError(Error):
    """The task's ranks disagreed or deadlocked."""

    kind = "comm"


class GpuError(Error):
    """A CUDA call failed, or was not allowed."""

    kind = "gpu"


class DependencyError(Error):
    """A future among the task's arguments failed. `__cause__` is the first failure of the chain."""

    kind = "dependency"


class WorkerLostError(Error, concurrent.futures.BrokenExecutor):
    """The task's worker died more often than `retries` allows, or the whole pool was lost."""

    kind = "worker_lost"


class BadInputError(Error, ValueError):
    """A module, a task's name, an argument or an option is wrong."""

    kind = "bad_input"


class CacheError(Error):
    """The result cache could not be read or written."""

    kind = "cache"


class StartError(Error):
    """The pool could not be started, or no node had room for a bundle's data."""

    kind = "start"


_CLASSES = {known.kind: known for known in Error.__subclasses__()}


def make(
    kind: str, text: str, rank: int | None, backtrace: list[str], cause: Error | None
) -> Error:
    """The exception for one of the core's errors."""
    error = _CLASSES[kind](text)
    error.rank = rank
    error.backtrace = backtrace
    if cause is not None:
        error.__cause__ = cause
    return error
