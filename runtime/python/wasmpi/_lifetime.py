"""The threads that tend a pool until it ends, and the end of pools at exit."""

import atexit
import concurrent.futures.thread  # noqa: F401
import contextlib
import logging
import os
import queue
import sys
import threading
import weakref
from collections.abc import Callable

from . import _native, _output

_live: "set[Lifetime]" = set()


class Lifetime:
    """A pool from its start to its end. It does not keep its executor alive."""

    def __init__(self, pool: _native.Pool) -> None:
        self._pool = pool
        self.lazy_maps: weakref.WeakSet[_native.Results] = weakref.WeakSet()
        self._due: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        # Users' callbacks have a thread of their own, so that a slow one holds up no `wait`.
        self._callback_thread = threading.Thread(
            target=self._call_back, name="wasmpi-callbacks", daemon=True
        )
        _live.add(self)
        self._callback_thread.start()
        threading.Thread(target=self._tend, name="wasmpi-futures", daemon=True).start()

    def close(self) -> None:
        """Lets the pool end after the calls that it has. A lazy map's would wait for a reader."""
        self._pool.close()
        for results in list(self.lazy_maps):
            results.cancel()

    def wait(self) -> None:
        """Waits until the ranks are gone and callbacks have run. Ctrl-C stops what still runs."""
        if self._pool.is_inherited():
            return
        try:
            self._pool.wait()
        except BaseException:
            self._pool.abort()
            raise
        if self._callback_thread is not threading.current_thread():
            self._callback_thread.join()

    def _tend(self) -> None:
        mailbox = self._pool.mailbox
        has_ended = False
        try:
            while not has_ended:
                has_ended = self._pool.has_ended()
                self._pass_on(mailbox.take_callbacks(not has_ended), has_ended)
        finally:
            self._due.put(None)

    def _pass_on(
        self, endings: list[Callable[[], Callable[[], None] | None]], is_last: bool
    ) -> None:
        mailbox = self._pool.mailbox
        # A logging handler may raise, and every future depends on this thread.
        with contextlib.suppress(Exception):
            if is_last or endings or mailbox.has_unattended_text():
                _output.show_printed(mailbox)
            _output.log_notices()
        for note_end in endings:
            if run_callbacks := note_end():
                self._due.put(run_callbacks)

    def _call_back(self) -> None:
        while run_callbacks := self._due.get():
            try:
                run_callbacks()
            except BaseException:
                # Other futures still need this thread.
                logging.getLogger("wasmpi").exception("a future's callback has failed")
            del run_callbacks
        _live.discard(self)


def _abort_all_after_ctrl_c() -> None:
    is_interactive = hasattr(sys, "ps1")
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not is_interactive:
        for lifetime in list(_live):
            lifetime._pool.abort()


@atexit.register
def _end_all() -> None:
    """Lets pending work finish, as the standard executors do."""
    lifetimes = list(_live)
    # Such threads have been joined by now, unless Ctrl-C cut that short.
    others = (thread for thread in threading.enumerate() if thread is not threading.main_thread())
    was_interrupted = any(not thread.daemon for thread in others)
    for lifetime in lifetimes:
        lifetime.close()
        if was_interrupted:
            lifetime._pool.abort()
    for lifetime in lifetimes:
        lifetime.wait()


# Threads that wait for tasks are joined before `atexit` runs, a thread pool's by a hook of this
# kind. Hooks run last to first, so that one is imported above.
threading._register_atexit(_abort_all_after_ctrl_c)  # type: ignore[attr-defined]
os.register_at_fork(after_in_child=_native.note_fork)
os.register_at_fork(after_in_child=_live.clear)
