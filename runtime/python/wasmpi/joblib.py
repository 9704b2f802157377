"""A backend with which joblib's loops run their tasks on an executor.

joblib.Parallel(backend=Backend(exe))(joblib.delayed(module.calc)(i) for i in range(9))
"""

import concurrent.futures
from collections.abc import Callable
from typing import Any

from joblib.parallel import ParallelBackendBase

from ._executor import Executor

__all__ = ["Backend"]


class Backend(ParallelBackendBase):  # type: ignore[misc]
    """Runs each item on a thread of this process, from which its calls of tasks go to workers."""

    default_n_jobs = -1
    supports_retrieve_callback = True
    supports_sharedmem = True
    uses_threads = True

    def __init__(self, executor: Executor) -> None:
        super().__init__()
        self._executor = executor

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        """How many items run at a time. It is at least 2, or joblib would pass this backend over."""
        return n_jobs if n_jobs and n_jobs > 0 else max(2, self._executor._max_workers)

    def submit(
        self, func: Callable[[], Any], callback: Callable[[Any], object] | None = None
    ) -> concurrent.futures.Future[Any]:
        """Starts a batch of items."""
        future = self._executor.submit(func)
        if callback is not None:
            future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: concurrent.futures.Future[Any]) -> Any:
        """The results of a batch that has ended."""
        return out.result()
