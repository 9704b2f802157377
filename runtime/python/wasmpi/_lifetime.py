"""The thread that tends a pool until it ends, and the end of pools at exit."""

import atexit
import concurrent.futures.thread  # noqa: F401
import logging
import os
import sys
import threading
import weakref

from . import _native, _output

_live: "set[Lifetime]" = set()


class Lifetime:
    """A pool from its start to its end. It does not keep its executor alive."""

    def __init__(self, pool: _native.Pool) -> None:
        self._pool = pool
        self.lazy_maps: weakref.WeakSet[_native.Results] = weakref.WeakSet()
        self._thread = threading.Thread(target=self._tend, name="wasmpi-callbacks", daemon=True)
        _live.add(self)
        self._thread.start()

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
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _tend(self) -> None:
        mailbox = self._pool.mailbox
        has_ended = False
        while not has_ended:
            has_ended = self._pool.has_ended()
            callbacks = mailbox.take_callbacks(not has_ended)
            if has_ended or callbacks or mailbox.has_unattended_text():
                _output.show_printed(mailbox)
            _output.log_notices()
            callbacks.reverse()
            while callbacks:
                try:
                    callbacks.pop()()
                except BaseException:
                    # Other futures still need this thread.
                    logging.getLogger("wasmpi").exception("a future's callback has failed")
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
    for lifetime in lifetimes:
        lifetime.close()
    for lifetime in lifetimes:
        lifetime.wait()


# Threads that wait for tasks are joined before `atexit` runs, a thread pool's by a hook of this
# kind. Hooks run last to first, so that one is imported above.
threading._register_atexit(_abort_all_after_ctrl_c)  # type: ignore[attr-defined]
os.register_at_fork(after_in_child=_native.note_fork)
os.register_at_fork(after_in_child=_live.clear)
