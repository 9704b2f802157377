import asyncio
import concurrent.futures as cf
import gc
import pickle
import queue
import threading
import weakref

import pytest
import wasmpi
from support import DEADLINE, build, in_folder, wait_until


def test_a_future_gives_the_same_result_each_time(exe, guest):
    future = exe.submit(guest.echo_floats, [1.5])
    assert isinstance(exe, cf.Executor) and isinstance(future, cf.Future)
    assert future.result() == [1.5] and future.result() is future.result()
    assert (future.done(), future.cancel(), future.cancelled()) == (True, False, False)
    assert future.exception() is None
    assert repr(future).endswith("state=finished returned list>")
    with pytest.raises(cf.InvalidStateError):
        future.set_result(1)


def test_a_wait_that_times_out_leaves_the_task_running(exe, guest, tmp_path):
    future = exe.submit(in_folder(guest.meet, tmp_path), "", "/t/go")
    for timeout in (0, -1, 0.05):
        with pytest.raises(TimeoutError):
            future.result(timeout)
    assert (future.done(), future.report()) == (False, None)
    (tmp_path / "go").touch()
    assert future.result(float("inf")) in (0, 1)


def test_cancelling_stops_a_running_task_and_wakes_everyone(exe, guest, tmp_path):
    future = exe.submit(in_folder(guest.endless, tmp_path, ranks=2), "spin", "/t/started")
    dependant = exe.submit(guest.size_alone, exe.submit(guest.read_only, {"steps": 1}))
    called = []
    future.add_done_callback(called.append)
    wait_until((tmp_path / "started").exists)
    with cf.ThreadPoolExecutor(2) as threads:
        waits = [threads.submit(cf.wait, [future]), threads.submit(future.result)]
        assert future.cancel() and future.cancelled() and future.done() and called == [future]
        assert waits[0].result().done == {future}
        assert isinstance(waits[1].exception(), cf.CancelledError)
    with pytest.raises(wasmpi.CancelledError):
        future.exception()
    assert dependant.result() == {"size": 1}


def test_callbacks_run_once_each_and_may_use_the_pool(exe, calc, guest, tmp_path):
    seen = queue.Queue()
    gate = exe.submit(in_folder(guest.meet, tmp_path), "", "/t/go")
    gate.add_done_callback(lambda _: seen.put(calc.calc(7)))
    (tmp_path / "go").touch()
    assert seen.get(timeout=DEADLINE) == 7
    for number in range(2000):
        exe.submit(calc.calc, number).add_done_callback(lambda done: seen.put(done.result()))
    assert sorted(seen.get(timeout=DEADLINE) for _ in range(2000)) == list(range(2000))
    assert seen.empty()


def test_waiting_works_beside_other_futures_from_many_threads(exe, calc):
    def work(first):
        other = cf.Future()
        threading.Thread(target=other.set_result, args=[-1]).start()
        futures = [exe.submit(calc.calc, first + i) for i in range(300)] + shared
        return sorted(future.result() for future in cf.as_completed([*futures, other]))

    shared = [exe.submit(calc.calc, 10**6) for _ in range(300)]
    with cf.ThreadPoolExecutor(8) as threads:
        for first, results in zip(range(8), threads.map(work, range(8)), strict=True):
            assert results == [-1, *range(first, first + 300), *[10**6] * 300]


def test_asyncio_awaits_and_cancels(exe, calc, guest):
    async def main():
        loop = asyncio.get_running_loop()
        results = await asyncio.gather(
            asyncio.wrap_future(exe.submit(calc.calc, 1)), loop.run_in_executor(exe, calc.calc, 2)
        )
        with pytest.raises(wasmpi.TaskError):
            await loop.run_in_executor(exe, calc.divide, 1, 0)
        endless = exe.submit(guest.endless, "spin", "")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(endless), 0.01)
        return results, endless

    results, endless = asyncio.run(main())
    assert results == [1, 2] and endless.cancelled()


def test_futures_stand_anywhere_among_arguments(exe, calc, guest):
    one, two = exe.submit(calc.calc, 1), exe.submit(calc.calc, i=2)
    assert calc.sum([one, 4, two]) == 7
    assert guest.echo_point({"x": one, "y": 0, "label": exe.submit(guest.echo_string, "a")}) == {
        "x": 1.0,
        "y": 0.0,
        "label": "a",
    }
    with pytest.raises(wasmpi.BadInputError, match=r"`values\[1\]`: expected u64, found 'x'"):
        calc.sum([one, "x"])


def test_a_failed_input_is_the_cause(exe, calc):
    failed = exe.submit(calc.divide, 1, 0)
    error = exe.submit(calc.divide, 1, exe.submit(calc.divide, failed, 1)).exception()
    assert (type(error), error.kind) == (wasmpi.DependencyError, "dependency")
    assert type(error.__cause__) is wasmpi.TaskError and "`b`" in str(error)


def test_only_a_tasks_future_is_an_argument(calc):
    foreign = cf.Future()
    foreign.set_result(3)
    with pytest.raises(wasmpi.BadInputError, match="wait for its result"):
        calc.calc(foreign)


def test_a_cancelled_future_feeds_nothing(exe, calc):
    for number in range(1000):
        future = exe.submit(calc.calc, number)
        before = exe.submit(calc.calc, future)
        wanted = wasmpi.DependencyError if future.cancel() else type(None)
        after = exe.submit(calc.calc, future)
        assert type(before.exception(DEADLINE)) is type(after.exception(DEADLINE)) is wanted


def test_wait_agrees_with_done_and_works_in_a_callback(exe, guest, calc, tmp_path):
    for _ in range(300):
        future = exe.submit(guest.sleep, 0.001)
        cf.wait([future], timeout=0)
        future.result()
        assert cf.wait([future], timeout=0).done == {future}
    seen = queue.Queue()
    gate = exe.submit(in_folder(guest.meet, tmp_path), "", "/t/go")
    gate.add_done_callback(lambda _: seen.put(cf.wait([exe.submit(guest.sleep, 0.01)])))
    (tmp_path / "go").touch()
    assert not seen.get(timeout=DEADLINE).not_done


def test_a_submitted_function_cannot_wait_for_its_executor(own_exe):
    assert type(own_exe.submit(own_exe.shutdown).exception(DEADLINE)) is RuntimeError


def test_a_failed_future_is_collected(exe, calc):
    def fail():
        future = exe.submit(calc.divide, 1, 0)
        with pytest.raises(wasmpi.TaskError):
            future.result()
        return weakref.ref(future)

    future = fail()
    gc.collect()
    assert future() is None


def test_errors_have_a_class_for_each_kind(exe, guest, calc):
    cases = [
        (wasmpi.TaskError, "task", calc.divide, (1, 0), "cannot divide 1 by zero"),
        (wasmpi.PanicError, "panic", guest.panics, (-1,), "check_positive"),
        (wasmpi.TrapError, "trap", guest.crash, ("bounds",), "out-of-bounds"),
        (wasmpi.TaskTimeoutError, "timeout", guest.sleep.options(timeout=0.01), (99,), "10ms"),
        (
            wasmpi.OutOfMemoryError,
            "out_of_memory",
            guest.crash.options(memory="8MiB"),
            ("hoard",),
            "`options(memory=...)`",
        ),
        (wasmpi.CommError, "comm", guest.disagree.options(ranks=2), ("root",), "rank"),
        (wasmpi.BadInputError, "bad_input", calc.calc, (-1,), "argument `i`"),
    ]
    for cls, kind, task, args, text in cases:
        error = exe.submit(task, *args).exception()
        assert (type(error), error.kind) == (cls, kind) and text in str(error)
        assert isinstance(error, wasmpi.Error) and not isinstance(error, TimeoutError)
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), copy.backtrace) == (cls, str(error), error.backtrace)
    assert any(
        "check_positive" in frame for frame in exe.submit(guest.panics, 0).exception().backtrace
    )


def test_shutdown_waits_or_cancels(own_exe, tmp_path):
    guest = own_exe.load(build("tests/guest"))
    gate = own_exe.submit(in_folder(guest.meet, tmp_path), "", "/t/go")
    endless = own_exe.submit(guest.endless, "spin", "")
    called = []
    endless.add_done_callback(called.append)
    own_exe.shutdown(wait=False)
    for use in (
        lambda: own_exe.submit(guest.noop),
        guest.noop,
        lambda: own_exe.map(guest.echo_u8, [1]),
    ):
        with pytest.raises(RuntimeError, match="after shutdown"):
            use()
    (tmp_path / "go").touch()
    assert gate.result() in (0, 1) and not endless.done()
    own_exe.shutdown(cancel_futures=True)
    assert endless.cancelled() and called == [endless]
    own_exe.shutdown()


def test_a_functions_callback_cannot_deadlock_by_shutting_down(own_exe, tmp_path):
    meet = in_folder(own_exe.load(build("tests/guest")).meet, tmp_path)
    said = cf.Future()

    def shut_down(_):
        with pytest.raises(RuntimeError, match="wait=False") as refusal:
            own_exe.shutdown()
        said.set_result(refusal)

    own_exe.submit(lambda: meet("", "/t/go")).add_done_callback(shut_down)
    (tmp_path / "go").touch()
    assert said.result(DEADLINE)


def test_futures_end_although_stdout_is_broken(own_exe, monkeypatch):
    guest = own_exe.load(build("tests/guest"))
    monkeypatch.setattr("sys.stdout", object())
    for _ in range(2):
        future = own_exe.submit(guest.say, "a line\n", "")
        assert cf.wait([future], DEADLINE).done == {future}
