"""CPython's own tests of futures and executors, from Debian's libpython3.11-testsuite."""

import contextlib
import time
from unittest import mock

import pytest
import wasmpi
from support import build
from test import test_concurrent_futures as cpython

pytestmark = pytest.mark.filterwarnings("ignore::wasmpi.LocalCallWarning")


class Roomy(wasmpi.Executor):
    def __init__(self, max_workers):
        super().__init__(max_workers, launcher="embedded", oversubscribe=True)


class OnTasks(Roomy):
    """Runs a task in the place of each function that the tests of waiting submit."""

    def __init__(self, max_workers):
        super().__init__(max_workers)
        guest = self.load(build("tests/guest"))
        divide = self.load(build("examples/calc")).divide
        self.tasks = {
            time.sleep: guest.sleep,
            cpython.sleep_and_raise: guest.panics_after,
            cpython.mul: divide,
            divmod: divide,
        }
        # Those tests are timed, so every rank has compiled both modules before them.
        guest.noop.options(ranks=max_workers)()
        divide.options(ranks=max_workers)(1, 1)

    def submit(self, function, /, *args):
        return super().submit(self.tasks[function], *args)


class WithOurFutures(cpython.ExecutorMixin):
    """Makes the futures that CPython's tests have as constants those of real tasks, where it can."""

    executor_type = OnTasks

    def setUp(self):
        super().setUp()
        submit = self.executor.submit
        futures = {
            "SUCCESSFUL_FUTURE": submit(cpython.mul, 42, 1),
            "EXCEPTION_FUTURE": submit(divmod, 1, 0),
            "CANCELLED_AND_NOTIFIED_FUTURE": submit(time.sleep, 3600),
        }
        assert futures["CANCELLED_AND_NOTIFIED_FUTURE"].cancel()
        for future in futures.values():
            with contextlib.suppress(wasmpi.Error):
                future.result()
        self.enterContext(mock.patch.multiple(cpython, Future=wasmpi.Future, **futures))

    def tearDown(self):
        self.executor.shutdown(cancel_futures=True)


class TestWait(WithOurFutures, cpython.WaitTests, cpython.BaseTestCase):
    pass


class TestAsCompleted(WithOurFutures, cpython.AsCompletedTests, cpython.BaseTestCase):
    pass


class TestExecutor(cpython.ExecutorMixin, cpython.ExecutorTest, cpython.BaseTestCase):
    executor_type = Roomy


class TestFuture(cpython.FutureTests):
    """These set a future's state by hand, so they test the class and involve no task."""

    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.object(cpython, "Future", wasmpi.Future))
        constants = {
            name: cpython.create_future(future._state, future._exception, future._result)
            for name, future in vars(cpython).items()
            if name.endswith("_FUTURE")
        }
        self.enterContext(mock.patch.multiple(cpython, **constants))
        # They look for the log of a callback's failure on stderr, where pytest's handlers do not put it.
        self.enterContext(mock.patch.object(cpython.futures._base.LOGGER, "propagate", False))
