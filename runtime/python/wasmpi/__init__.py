"""Runs WebAssembly task functions in sandboxes, on a laptop or across a cluster's job.

import wasmpi

with wasmpi.Executor(max_workers=2) as exe:
    future = exe.submit("calc.wasm", "calc", 21)
    print(future.result())
"""

from . import _native
from ._errors import (
    BadInputError,
    CacheError,
    CancelledError,
    CommError,
    DependencyError,
    Error,
    GpuError,
    OutOfMemoryError,
    PanicError,
    StartError,
    TaskError,
    TaskTimeoutError,
    TrapError,
    WorkerLostError,
)
from ._executor import Executor
from ._future import Future
from ._local import LocalCallWarning
from ._native import Shared
from ._records import Info, JobInfo, RankInfo, Report
from ._task import Module, Task

__version__ = _native.VERSION

__all__ = [
    "BadInputError",
    "CacheError",
    "CancelledError",
    "CommError",
    "DependencyError",
    "Error",
    "Executor",
    "Future",
    "GpuError",
    "Info",
    "JobInfo",
    "LocalCallWarning",
    "Module",
    "OutOfMemoryError",
    "PanicError",
    "RankInfo",
    "Report",
    "Shared",
    "StartError",
    "Task",
    "TaskError",
    "TaskTimeoutError",
    "TrapError",
    "WorkerLostError",
]

# So that tracebacks and pickles name classes as users do.
for _name in __all__:
    if globals()[_name].__module__ != __name__:
        globals()[_name].__module__ = __name__
