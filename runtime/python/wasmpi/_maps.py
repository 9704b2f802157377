"""The results of `map` and `imap`, in the order of their inputs."""

import collections
import concurrent.futures
import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from typing import Any

from . import _native
from ._errors import Error
from ._local import Opened


def arguments(opened: Opened, iterables: Iterable[Iterable[Any]]) -> Iterator[tuple[Any, ...]]:
    """The positional arguments of each call."""
    rows = zip(*iterables, strict=False)
    if opened.before or opened.after:
        return ((*opened.before, *row, *opened.after) for row in rows)
    return rows


def total(iterables: Iterable[Iterable[Any]]) -> int | None:
    """The number of calls, if it is known."""
    try:
        return min(len(each) for each in iterables if isinstance(each, Sized))
    except (ValueError, OverflowError):
        return None


def of_tasks(
    results: _native.Results, return_exceptions: bool, keep_alive: object
) -> Generator[Any, None, None]:
    """Yields results, and cancels the rest if one fails or the reader stops.

    `keep_alive` is the executor, whose pool would close if it were collected.
    """
    try:
        for result in results:
            if isinstance(result, Error) and not return_exceptions:
                raise result
            yield result
    finally:
        results.cancel()


def of_functions(
    submit: Callable[..., concurrent.futures.Future[Any]],
    abandon: Callable[[concurrent.futures.Future[Any]], None],
    rows: Iterator[tuple[Any, ...]],
    ahead: int | None,
    lazily_ahead: int,
    timeout: float | None,
    return_exceptions: bool,
) -> Generator[Any, None, None]:
    """Submits the first calls of a Python function now, and gives what `of_tasks` would.

    Without `ahead` it is lazy, and an error of the input comes after the results before it.
    """
    deadline = None if timeout is None else time.monotonic() + timeout
    futures: collections.deque[concurrent.futures.Future[Any]] = collections.deque()
    input_errors: list[Exception] = []

    def submit_more(count: int) -> None:
        try:
            for row in itertools.islice(rows, 0 if input_errors else count):
                futures.append(submit(*row))
        except Exception as error:
            input_errors.append(error)

    submit_more(ahead or lazily_ahead)
    if ahead and input_errors:
        raise input_errors[0]

    def take_first() -> Any:
        error = futures[0].exception(deadline and deadline - time.monotonic())
        submit_more(1)
        first = futures.popleft()
        return error if error is not None and return_exceptions else first.result()

    def read() -> Generator[Any, None, None]:
        try:
            while futures:
                yield take_first()
            if input_errors:
                raise input_errors[0]
        finally:
            for future in reversed(futures):
                abandon(future)

    return read()
