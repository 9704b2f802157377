"""Modules from files, crates' folders and bytes."""

import os
import sys
import time
from typing import NamedTuple

from . import _command, _native, _output

_FILE_SECONDS = 0.05
_FOLDER_SECONDS = 1.0
"""How long it is until a path is looked at again. For a folder that takes a run of cargo."""
_MAX_TASKS = 1024


class _Known(NamedTuple):
    task: _native.Task
    until: float


class Loader:
    """One pool's modules."""

    def __init__(self, pool: _native.Pool) -> None:
        self._pool = pool
        self._seen: set[str] = set()
        self._tasks: dict[tuple[str, str], _Known] = {}

    def load(self, source: str | os.PathLike[str] | bytes) -> _native.Module:
        """The module that a source holds now."""
        if isinstance(source, bytes | bytearray | memoryview):
            module = self._pool.load_bytes(bytes(source))
        else:
            path = os.fsdecode(source)
            module = self._pool.load_file(_command.build(path) if os.path.isdir(path) else path)
        if module.digest() not in self._seen:
            self._seen.add(module.digest())
            for stream, text in zip([sys.stdout, sys.stderr], module.init_output(), strict=True):
                _output.write(stream, text and text.removesuffix("\n") + "\n")
        _output.log_notices()
        return module

    def task(self, path: str, name: str) -> _native.Task:
        """A task without options, of the module that was at a path a moment ago."""
        known = self._tasks.get((path, name))
        if known is None or known.until < time.monotonic():
            task = _native.Task(self._pool, self.load(path), name, {})
            seconds = _FOLDER_SECONDS if os.path.isdir(path) else _FILE_SECONDS
            if len(self._tasks) >= _MAX_TASKS:
                self._tasks.clear()
            known = self._tasks[path, name] = _Known(task, time.monotonic() + seconds)
        return known.task
