"""What tasks print and what pools have to say, on this process's streams."""

import contextlib
import logging
import os
import sys
import threading
import time
from collections.abc import Generator, Iterable
from typing import Any, TextIO

from . import _native

_REDRAW_SECONDS = 0.1
_LOGGED_SECONDS = 10.0
"""The time between two lines of progress in a file, where a line cannot be drawn over."""

_logger = logging.getLogger("wasmpi")
_lock = threading.RLock()


def _replace_lock() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_replace_lock)


def write(stream: TextIO | None, text: str) -> None:
    """Writes text that is not worth a result, whatever is wrong with the stream."""
    if text and stream is not None:
        encoding = getattr(stream, "encoding", None) or "utf-8"
        with contextlib.suppress(Exception):
            stream.write(text.encode(encoding, "replace").decode(encoding))
            stream.flush()


def show_printed(mailbox: _native.Mailbox) -> None:
    """Writes what a pool's tasks have printed since the last time."""
    with _lock:
        stdout, stderr, bytes_left_out = mailbox.take_text()
        write(sys.stdout, stdout)
        write(sys.stderr, stderr)
        mailbox.note_shown()
    if bytes_left_out:
        _logger.warning("tasks print faster than it is shown: %d bytes left out", bytes_left_out)


def log_notices() -> None:
    """Logs what pools have had to say, such as that a worker was lost."""
    for notice in _native.take_notices():
        _logger.warning("%s", notice)


def with_progress(results: Iterable[Any], total: int | None) -> Generator[Any, None, None]:
    """Passes results on, and keeps a line on stderr that counts them."""
    is_live = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    pause = _REDRAW_SECONDS if is_live else _LOGGED_SECONDS
    started = drawn = time.monotonic()
    count = 0

    def draw(is_last: bool) -> None:
        line = _progress_line(count, total, time.monotonic() - started)
        write(sys.stderr, f"\r{line:<72}" + "\n" * is_last if is_live else f"{line}\n")

    try:
        draw(is_last=False)
        for count, result in enumerate(results, 1):  # noqa: B007 (`draw` reads it)
            if time.monotonic() > drawn + pause:
                drawn = time.monotonic()
                draw(is_last=False)
            yield result
    finally:
        draw(is_last=True)


def _progress_line(count: int, total: int | None, seconds: float) -> str:
    rate = count / seconds if count else 0.0
    if not total:
        return f"{count} done, {rate:.1f}/s"
    left = f", {(total - count) / rate:.0f} s left" if 0 < count < total else ""
    return f"[{'#' * (20 * count // total):<20}] {count}/{total}, {rate:.1f}/s{left}"
