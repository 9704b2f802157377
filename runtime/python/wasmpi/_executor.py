"""The executor."""

import concurrent.futures
import functools
import json
import operator
import os
import sys
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from types import TracebackType
from typing import Any, Literal, SupportsIndex, Unpack, cast, overload

from . import _command, _future, _local, _maps, _native, _output
from ._errors import BadInputError, Error
from ._future import Future
from ._lifetime import Lifetime
from ._loader import Loader
from ._records import Info
from ._task import Module, Options, Path, Size, Task, Time

# The size of a job is known only once one runs, but libraries ask at once how many calls to submit.
_ASSUMED_WORKERS_IN_JOB = 128


class Executor(concurrent.futures.Executor):
    """A pool of workers that run tasks, each call in a fresh sandbox.

    It starts at once. With no arguments it fills this machine, or the Slurm or Flux job that this
    process is in. Any number of threads may use it.

    Times are seconds or a `timedelta`, and sizes are bytes or text such as "2G".

    Args:
        max_workers: How many workers to start. The default is what the CPUs and GPUs can serve.
        cores_per_worker: The ranks in a worker, which is what a task takes by default.
        threads_per_core: The CPUs to set aside for each rank.
        gpus_per_worker: The GPUs that a task takes by default.
        tasks_per_gpu: How many tasks may hold one GPU at a time.
        max_gpus_per_node: Use only the first so many GPUs of each node.
        gpu_min_free: Pass over GPUs that have less memory free than this.
        launcher: What starts the ranks.
        launcher_arg: Words for the launcher's command line.
        plugin: Shared libraries that tasks may call, which run outside the sandbox.
        listen: The "HOST" or "HOST:PORT" at which ranks reach this process.
        oversubscribe: Allow more ranks than there are CPUs.
        cwd: The folder that workers start in, and that granted folders are relative to.
        start_timeout: How long the ranks may take to connect. The default is a minute.
        heartbeat_timeout: How long a rank may be silent until it counts as lost. 10 s by default.
        job_time: Queue Slurm or Flux jobs of this length while tasks wait. The other keywords then
            describe the workers of each job, and `cwd` has to be a folder that the nodes share.
        job_arg: Words for `sbatch` or `flux batch`, such as "--ntasks=64".
        job_setup: Lines of bash that each job runs first, such as "module load openmpi".
        max_jobs: The most jobs that may be queued or running together. The default is 1.
        idle_timeout: How long a job may be idle before it is given back. The default is a minute.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        cores_per_worker: int = 1,
        threads_per_core: int | None = None,
        gpus_per_worker: int = 0,
        tasks_per_gpu: int = 1,
        max_gpus_per_node: int | None = None,
        gpu_min_free: Size | None = None,
        launcher: Literal["auto", "embedded", "mpiexec", "srun", "flux"] = "auto",
        launcher_arg: str | Sequence[str] = (),
        plugin: Path | Sequence[Path] = (),
        listen: str | None = None,
        oversubscribe: bool = False,
        cwd: Path | None = None,
        start_timeout: Time | None = None,
        heartbeat_timeout: Time | None = None,
        job_time: Time | None = None,
        job_arg: str | Sequence[str] = (),
        job_setup: str | Sequence[str] = (),
        max_jobs: int | None = None,
        idle_timeout: Time | None = None,
    ) -> None:
        keywords = {name: value for name, value in locals().items() if name != "self"}
        if isinstance(max_workers, int) and max_workers <= 0:
            raise BadInputError("max_workers must be greater than 0")
        _native.delegate_to(_command.find())
        self._pool = _native.Pool(keywords)
        _output.log_notices()
        self._lifetime = Lifetime(self._pool)
        self._loader = Loader(self._pool)
        # Dask reads this name.
        self._max_workers = self._pool.workers()
        self._queues_jobs = job_time is not None
        if self._queues_jobs:
            self._max_workers = (max_workers or _ASSUMED_WORKERS_IN_JOB) * (max_jobs or 1)
        # Two for each worker, so that one's next call is ready when its last ends.
        self._threads = _local.Threads(2 * self._max_workers)
        self._is_shut_down = False
        weakref.finalize(self, self._lifetime.close)

    @property
    def info(self) -> Info:
        """The pool's settings, and the ranks that it has now."""
        return cast(Info, json.loads(self._pool.info()))

    def load(self, module: Path | bytes) -> Module:
        """Loads a `.wasm` file, a bundle, or the bytes of either. A crate's folder is built first.

        The module stays as it is now, even if its file changes.
        """
        return Module(self, self._loader.load(module))

    def task(self, module: Path | bytes | Module, name: str, **options: Unpack[Options]) -> Task:
        """A task of a module, with the options that `Task.options` takes."""
        loaded = module if isinstance(module, Module) else self.load(module)
        return loaded[name]._on(self).options(**options)

    def share(self, value: object) -> _native.Shared:
        """Copies a value that many calls will take, so that it is sent once to each node.

        What it gives may stand among the arguments wherever the value could.
        """
        return _native.share(value)

    @overload
    def submit(self, fn: Task, /, *args: Any, **kwargs: Any) -> Future[Any]: ...
    @overload
    def submit(self, fn: Path | Module, name: str, /, *args: Any, **kwargs: Any) -> Future[Any]: ...
    @overload
    def submit(
        self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> concurrent.futures.Future[Any]: ...

    def submit(self, fn: Any, /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[Any]:
        """Starts a call, as `submit(task, *args)` or `submit("module.wasm", "name", *args)`.

        Keywords are the task's parameters, and a future may stand anywhere among the arguments for
        its value. They are copied before it returns. A wrong one fails the future.
        """
        if self._is_shut_down:
            self._refuse()
        if self._threads.is_used:
            _local.note_task()
        if type(fn) is Task and fn._executor is self:
            return _future.of_call(fn._native.submit(args, kwargs))
        if not callable(fn):
            name, args = _split_name(fn, args)
            try:
                task = self._task_named(fn, name)
            except Error as error:
                return _future.failed(error)
            return _future.of_call(task.submit(args, kwargs))
        inner, before, after, named = _local.open_wrappers(fn)
        if isinstance(inner, Task):
            return self.submit(inner._on(self), *before, *args, *after, **{**named, **kwargs})
        return self._threads.submit(fn, args, kwargs)

    def map(
        self,
        fn: Callable[..., Any] | Path | Module,
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[Any]:
        """Submits a call for each input now, and yields the results in order.

        The first failure is raised, and cancels the rest. So does a wait for a result that lasts
        past `timeout` seconds from now. With `buffersize`, at most so many calls are unread at a
        time. `chunksize` changes nothing, since short calls travel in batches anyway.
        """
        _check_count("chunksize", chunksize)
        if buffersize is not None:
            _check_count("buffersize", buffersize)
        return self._map(fn, iterables, buffersize or sys.maxsize, timeout, False)

    def imap(
        self,
        fn: Callable[..., Any] | Path | Module,
        *iterables: Iterable[Any],
        progress: bool = False,
        return_exceptions: bool = False,
    ) -> Generator[Any, None, None]:
        """Yields a result for each input, in order, and takes inputs only as results are read.

        It stays a few thousand calls ahead, so the inputs may be endless. Closing or dropping it
        cancels the calls that are under way, and so does `shutdown`.

        Args:
            progress: Keep a progress bar on stderr.
            return_exceptions: Yield a failed call's error in its place, and go on.
        """
        results = self._map(fn, iterables, None, None, return_exceptions)
        inputs = iterables if callable(fn) else iterables[1:]
        try:
            yield from _output.with_progress(results, _maps.total(inputs)) if progress else results
        finally:
            results.close()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Takes no more calls, and stops the workers once those that it has have ended.

        With `cancel_futures` it cancels them, including the ones that are running.
        """
        if wait and self._threads.has_this_thread():
            raise RuntimeError("a submitted function cannot wait for its executor: pass wait=False")
        self._is_shut_down = True
        if cancel_futures:
            self._pool.abort()
        if self._threads.is_used and not self._pool.is_inherited():
            self._threads.shutdown(wait=False, cancel_futures=cancel_futures)
            closer = threading.Thread(target=self._close_after_threads, name="wasmpi-shutdown")
            closer.start()
        else:
            self._lifetime.close()
        if wait:
            self._lifetime.wait()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.shutdown(cancel_futures=isinstance(error, KeyboardInterrupt))

    def __repr__(self) -> str:
        state = ", shut down" if self._is_shut_down else ""
        workers = self.info["workers"] if self._queues_jobs else self._max_workers
        return f"<wasmpi.Executor with {workers} workers{state}>"

    def _close_after_threads(self) -> None:
        """Python functions that were submitted may still call tasks."""
        self._threads.shutdown(wait=True, cancel_futures=False)
        self._lifetime.close()

    def _refuse(self) -> None:
        raise RuntimeError("cannot schedule new futures after shutdown")

    def _task_named(self, module: Any, name: str) -> _native.Task:
        if isinstance(module, str | os.PathLike):
            return self._loader.task(os.fspath(module), name)
        return self.task(module, name)._native

    def _map(
        self,
        fn: Any,
        iterables: tuple[Any, ...],
        ahead: int | None,
        timeout: float | None,
        return_exceptions: bool,
    ) -> Generator[Any, None, None]:
        if self._is_shut_down:
            self._refuse()
        _local.note_task()
        if not callable(fn):
            name, iterables = _split_name(fn, iterables)
            fn = self.task(fn, name)
        opened = _local.open_wrappers(fn)
        if not isinstance(opened.function, Task):
            submit = functools.partial(self.submit, fn)
            rows = zip(*iterables, strict=False)
            lazily_ahead = 4 * self._max_workers
            return _maps.of_functions(
                submit, self._threads.abandon, rows, ahead, lazily_ahead, timeout, return_exceptions
            )
        task = opened.function._on(self)._native
        results = _native.Results(
            task, _maps.arguments(opened, iterables), opened.named, ahead, timeout
        )
        if ahead is None:
            self._lifetime.lazy_maps.add(results)
        return _maps.of_tasks(results, return_exceptions, keep_alive=self)


def _split_name(module: object, args: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The name of a task, which follows its module, and the other arguments."""
    if not isinstance(module, str | os.PathLike | bytes | Module):
        raise TypeError(f"expected a task or a module, found a `{type(module).__name__}`")
    if not args or not isinstance(args[0], str):
        raise TypeError(
            'the name of a task must follow its module, as in ("calc.wasm", "calc", 21)'
        )
    return args[0], args[1:]


def _check_count(name: str, count: object) -> None:
    if not isinstance(count, SupportsIndex):
        raise TypeError(f"{name} must be an integer")
    if operator.index(count) < 1:
        raise ValueError(f"{name} must be at least 1")
