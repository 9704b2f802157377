import functools
import itertools

import pytest
import wasmpi
from support import build, in_folder, wait_until


def test_map_keeps_the_order(exe, calc):
    assert list(exe.map(calc.calc, range(5000), chunksize=7)) == list(range(5000))
    assert list(exe.map(build("examples/calc"), "divide", [1, 2, 3], [4, 4])) == [0.25, 0.5]
    assert list(exe.map(functools.partial(calc.divide, b=2), [1])) == [0.5]
    assert list(exe.map(functools.partial(calc.divide, 2), [1])) == [2]
    assert list(exe.map(calc.calc, [])) == []


def test_map_submits_everything_unless_it_has_a_buffer(exe, guest, calc, tmp_path):
    exe.map(in_folder(guest.write_file, tmp_path), ["/t/a", "/t/b"], "xy")
    wait_until(lambda: len(list(tmp_path.iterdir())) == 2)
    inputs = itertools.count()
    results = exe.map(calc.calc, inputs, buffersize=3)
    assert next(inputs) == 3 and list(itertools.islice(results, 5)) == [0, 1, 2, 4, 5]
    for wrong, error in [(0, ValueError), (1.5, TypeError)]:
        with pytest.raises(error, match="buffersize"):
            exe.map(calc.calc, [], buffersize=wrong)


def test_a_failure_or_a_timeout_cancels_the_rest(exe, guest):
    both = guest.noop.options(ranks=2)
    with pytest.raises(wasmpi.BadInputError):
        list(exe.map(guest.sleep, [0, "x", 9999, 9999]))
    both()
    with pytest.raises(TimeoutError):
        list(exe.map(guest.sleep, [9999] * 3, timeout=0.05))
    both()
    with pytest.raises(TimeoutError):
        list(exe.map(lambda seconds: guest.sleep(seconds), [9999] * 9, timeout=0.2))
    assert both() is None


def test_imap_takes_endless_inputs(exe, calc, guest):
    inputs = itertools.count()
    results = exe.imap(calc.calc, inputs)
    assert list(itertools.islice(results, 20_000)) == list(range(20_000))
    assert next(inputs) <= 20_001 + 8192
    sleeps = exe.imap(guest.sleep, itertools.chain([0], itertools.repeat(9999)))
    next(sleeps)
    del results, sleeps
    assert guest.noop.options(ranks=2)() is None


def test_imap_goes_on_behind_a_slow_call(exe, guest, tmp_path):
    mine = ["", *(f"/t/{i}" for i in range(200))]
    theirs = ["/t/199", *mine[1:]]
    assert len(list(exe.imap(in_folder(guest.meet, tmp_path), mine, theirs))) == 201


def test_imap_gives_errors_in_their_place(exe, calc):
    def inputs():
        yield from (1, 0, 2)
        raise KeyError("no more")

    results = exe.imap(calc.divide, itertools.repeat(1), inputs(), return_exceptions=True)
    assert [next(results), next(results).kind, next(results)] == [1, "task", 0.5]
    with pytest.raises(KeyError):
        next(results)


def test_imap_shows_progress(exe, calc, capsys):
    assert sum(exe.imap(calc.calc, range(10), progress=True)) == 45
    assert f"[{'#' * 20}] 10/10" in capsys.readouterr().err


def test_shutdown_does_not_wait_for_the_reader_of_an_imap(own_exe):
    sleep = own_exe.load(build("tests/guest")).sleep
    results = own_exe.imap(sleep, itertools.chain([0], itertools.repeat(9999)))
    next(results)
    own_exe.shutdown()
    with pytest.raises(wasmpi.CancelledError):
        next(results)


def test_an_imap_of_a_function_gives_its_results_before_the_error_of_its_input(exe, calc):
    def inputs():
        yield from range(3)
        raise KeyError("no more")

    results = exe.imap(lambda i: calc.calc(i), inputs())
    assert list(itertools.islice(results, 3)) == [0, 1, 2]
    with pytest.raises(KeyError):
        next(results)
    with pytest.raises(KeyError):
        exe.map(lambda i: calc.calc(i), inputs())
