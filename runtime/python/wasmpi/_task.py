"""Tasks as callable objects, and the modules that hold them."""

import inspect
import keyword
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypedDict, Unpack

from . import _local, _native
from ._errors import BadInputError

if TYPE_CHECKING:
    from ._executor import Executor

Time = float | timedelta | str
Size = int | str
Path = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The keywords of `Task.options`."""

    ranks: int | None
    gather: bool
    timeout: Time | None
    memory: Size | None
    retries: int | None
    gpus: int | None
    gpu_affinity: Literal["per-task", "on", "off"] | None
    allow_gpu_kernels: bool
    seed: int | None
    cache: Path | None
    reuse: Path | Sequence[Path] | None
    fail_on_nan: bool
    checkpoint_every: Time | None
    env: dict[str, str] | None
    dirs: Sequence[Path] | None


class Task:
    """A function of a module, with its options, on one executor.

    Calling it submits a call and waits for the result. `Executor.submit` gives a future instead.
    """

    def __init__(
        self,
        executor: "Executor",
        module: _native.Module,
        name: str,
        options: Mapping[str, object],
    ) -> None:
        self._native = _native.Task(executor._pool, module, name, options)
        self._executor = executor
        self._module = module
        self._options = options
        self.__name__ = self.__qualname__ = name
        self.__doc__ = self._native.doc()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = self._native.submit(args, kwargs)
        try:
            _local.note_task(call)
            return call.result(None)
        finally:
            # After Ctrl-C nothing else could stop it.
            call.cancel()

    def options(self, **options: Unpack[Options]) -> "Task":
        """The same task with these options changed. `None` brings an option's default back.

        Args:
            ranks: How many ranks run each call. The default is the pool's `cores_per_worker`.
            gather: Give a list of every rank's result, and not only rank 0's.
            timeout: Stop a call this long after it starts, in seconds or as a `timedelta`.
            memory: Cap a call's memory, in bytes or as text such as "256MiB".
            retries: How often a call runs again after its worker was lost. The default is 2.
            gpus: How many GPUs a call takes, over all its ranks.
            gpu_affinity: Which of those each rank sees. The default is "per-task".
            allow_gpu_kernels: Let it run its own kernels, which the sandbox does not contain.
            seed: Make its random numbers follow from this, its name, arguments and rank alone.
            cache: A folder that keeps results, so that an equal call does not run again.
            reuse: Earlier modules, as files or digests from `wasmpi cache list`, whose results in
                that cache stand for this one's if the task's types are the same.
            fail_on_nan: Make a result that holds NaN a `TaskError`, and run a cached one again.
            checkpoint_every: How long after its checkpoint the next is due. 10 minutes by default.
            env: Its environment variables. It sees no others.
            dirs: The folders that it may open, each as "HOST::GUEST", with ":rw" to write too.
        """
        return Task(self._executor, self._module, self.__name__, {**self._options, **options})

    @property
    def __signature__(self) -> inspect.Signature:
        parameters = [
            inspect.Parameter(
                f"{name}_" if keyword.iskeyword(name) else name,
                inspect.Parameter.POSITIONAL_OR_KEYWORD,
                annotation=spelled,
                default=default if is_optional else inspect.Parameter.empty,
            )
            for name, spelled, is_optional, default in self._native.parameters()
        ]
        # Unlike a Python function, a task may have an optional parameter before a required one.
        return inspect.Signature(
            parameters, return_annotation=self._native.result_type(), __validate_parameters__=False
        )

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"<wasmpi.Task {self._native.spelled()}{options}>"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"the task `{self.__name__}` belongs to its executor, and cannot be sent to another "
            "process: give that executor its calls, as with `exe.map` or `wasmpi.joblib.Backend`"
        )

    def _on(self, executor: "Executor") -> "Task":
        """The same task, with the same options, on an executor that may be another."""
        if executor is self._executor:
            return self
        return Task(executor, self._module, self.__name__, self._options)


class Module:
    """A loaded module, whose tasks are its attributes. `module["name"]` works for any name."""

    def __init__(self, executor: "Executor", module: _native.Module) -> None:
        self.__executor = executor
        self.__module = module
        self.__tasks: dict[str, Task] = {}

    def __getitem__(self, name: str) -> Task:
        if name not in self.__tasks:
            self.__tasks[name] = Task(self.__executor, self.__module, name, {})
        return self.__tasks[name]

    def __getattr__(self, name: str) -> Task:
        if name.startswith(("__", "_Module__")):
            raise AttributeError(name)
        try:
            return self[name]
        except BadInputError as error:
            raise AttributeError(str(error), name=name, obj=self) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.__module.task_names())

    def __dir__(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        return f"<wasmpi.Module with {', '.join(self)}>"
