import datetime
import inspect
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import wasmpi
from support import ROOT, build, command, finish, in_folder, start_script, wait_until


def test_the_package_under_test_is_the_installed_one():
    assert Path(wasmpi.__file__).is_relative_to(sys.prefix)
    assert command("--version").split()[1] == wasmpi.__version__
    assert Path(wasmpi.__file__).with_name("py.typed").exists()


def test_a_module_shows_its_tasks_and_nothing_else(calc, guest):
    assert dir(calc) == list(calc) == ["calc", "divide", "mean", "sum"]
    assert (calc.divide.__name__, calc["divide"].__doc__) == ("divide", "Divides a by b.")
    assert str(inspect.signature(calc.divide)) == "(a: 'f64', b: 'f64') -> 'f64'"
    assert str(inspect.signature(guest.bowl)).endswith("lambda_: 'Option<f64>' = None) -> 'f64'")
    with pytest.raises(AttributeError, match="it has calc, divide"):
        _ = calc.divid


def test_a_module_comes_from_a_file_a_folder_or_bytes(exe, tmp_path):
    path = tmp_path / "tasks é.wasm"
    assert "cannot read" in str(exe.submit(path, "calc", 1).exception())
    shutil.copy(build("examples/calc"), path)
    old = exe.load(path)
    for source in (path, str(path), path.read_bytes(), ROOT / "examples/calc", old):
        assert exe.submit(source, "calc", 21).result() == 21
    shutil.copy(build("examples/whereami"), path)
    assert list(exe.load(path)) == ["whereami"] and old.calc(1) == 1
    wait_until(lambda: exe.submit(path, "calc", 1).exception() is not None)
    with pytest.raises(wasmpi.BadInputError, match="no Cargo.toml"):
        exe.load(tmp_path)
    with pytest.raises(TypeError, match="name of a task"):
        exe.submit(path, 1)


def test_options_reach_the_task(exe, guest, calc, tmp_path):
    assert calc.mean.options(ranks=2).options(gather=True)(0.5) == [1, 1]
    assert exe.task(calc, "mean", ranks=2).options(ranks=None)(0.5) == 0.5
    assert guest.environment.options(env={"A": "é"})() == [("A", "é")]
    in_folder(guest.write_file, tmp_path)("/t/a", "text")
    assert guest.read_file.options(dirs=[f"{tmp_path}::/in"])("/in/a") == "text"
    with pytest.raises(wasmpi.TaskError):
        guest.write_file.options(dirs=[tmp_path])(f"{tmp_path}/a", "")
    with pytest.raises(wasmpi.TaskTimeoutError, match="20ms"):
        guest.sleep.options(timeout=datetime.timedelta(milliseconds=20))(99)


def test_the_cache_is_the_commands(exe, guest, tmp_path):
    stored = command(
        "run", build("tests/guest"), "random", "1", "--cache", tmp_path, "--launcher=embedded"
    )
    future = exe.submit(guest.random.options(cache=tmp_path), 1)
    assert future.result() == int(stored) and future.report()["cache_hit"]


def test_wrong_options_are_refused_at_once(calc):
    for options, text in [
        ({"ranks": 3}, "3 ranks"),
        ({"ranks": -1}, "ranks=-1: give an int"),
        ({"timeout": True}, "give seconds"),
        ({"timeout": 0}, "timeout of 0"),
        ({"memory": "2000"}, "with its unit"),
        ({"gpu_affinity": "all"}, "`per-task`"),
        ({"env": {"A": 1}}, "dict of strings"),
        ({"dirs": ["a::"]}, "HOST::GUEST"),
    ]:
        with pytest.raises(wasmpi.BadInputError, match=text):
            calc.calc.options(**options)
    with pytest.raises(TypeError, match="no option `cores`; there are `ranks`"):
        calc.calc.options(cores=2)
    with pytest.raises(wasmpi.BadInputError, match="lower `max_workers`"):
        wasmpi.Executor(100_000)
    with pytest.raises(wasmpi.StartError, match="SLURM_JOB_ID"):
        wasmpi.Executor(launcher="srun")


def test_a_pool_takes_the_builders_options(launcher, tmp_path):
    plugin = tmp_path / "norm.so"
    source = ROOT / "examples/plugin/norm.c"
    subprocess.check_call(
        ["cc", "-shared", "-fPIC", f"-I{ROOT}/runtime/include", source, "-lm", "-o", plugin]
    )
    (tmp_path / "here").write_text("found")
    options = {"cores_per_worker": 2, "oversubscribe": True, "launcher": launcher}
    with wasmpi.Executor(1, cwd=tmp_path, plugin=plugin, start_timeout="2min", **options) as exe:
        assert exe.info.items() >= {**options, "workers": 1, "cwd": str(tmp_path)}.items()
        assert exe.info.keys() == wasmpi.Info.__annotations__.keys()
        assert exe.info["ranks"][1].keys() == wasmpi.RankInfo.__annotations__.keys()
        assert exe.task(build("tests/guest"), "read_file", dirs=[".::/t"])("/t/here") == "found"
        assert exe.load(ROOT / "examples/plugin").norm([3, 4]) == 5


def test_a_task_of_another_executor_runs_on_this_one(own_exe, guest):
    say = guest.environment.options(env={"A": "b"})
    future = own_exe.submit(say)
    own_exe.shutdown()
    assert future.done() and future.result() == [("A", "b")]


def test_output_shows_while_the_task_runs(exe, guest, tmp_path, capsys):
    future = exe.submit(in_folder(guest.narrate, tmp_path), "Ada")
    shown = []
    wait_until(lambda: shown.append(capsys.readouterr().out) or "Ada waits" in "".join(shown))
    (tmp_path / "go").touch()
    future.result()
    assert capsys.readouterr().out == "and then goes on\n"
    guest.say("out", "err")
    assert capsys.readouterr() == ("out\n", "err\n")
    report = future.report()
    assert report.keys() == wasmpi.Report.__annotations__.keys()
    assert report["stdout"].endswith("goes on\n") and report["attempts"] == 1


def test_a_lost_worker_is_logged_and_its_task_runs_again(own_exe, tmp_path, caplog):
    meet = in_folder(own_exe.load(build("tests/guest")).meet, tmp_path)
    future = own_exe.submit(meet, "/t/started", "/t/go")
    wait_until((tmp_path / "started").exists)
    os.kill(own_exe.info["ranks"][0]["pid"], signal.SIGKILL)
    wait_until(lambda: "died" in caplog.text)
    (tmp_path / "go").touch()
    assert future.result() in (0, 1) and future.report()["attempts"] == 2


def test_it_needs_neither_numpy_nor_mpi_nor_a_path(tmp_path):
    script = """
        sys.modules["numpy"] = None
        del os.environ["WASMPI_WORKER"]
        with start() as exe:
            guest = exe.load(GUEST)
            print(exe.info["launcher"], guest.echo_floats(range(2)), guest.element([[1, 2]], 0, 1))
            print(exe.submit(guest.echo_array, [1]).exception())
    """
    lines = finish(start_script(tmp_path, "auto", script, PATH="/nowhere")).splitlines()
    assert lines[0] == "embedded [0.0, 1.0] 2.0" and "need numpy" in lines[1]


def test_mpi_is_used_when_the_worker_is_found():
    with wasmpi.Executor(1) as exe:
        assert exe.info["launcher"] == "mpiexec"


def test_a_plain_command_is_the_task_main(exe):
    assert exe.load(build("tests/command")).main(["a b"]) == {"stdout": '["main", "a b"]\n'}


def test_a_timeout_has_a_backtrace(guest):
    with pytest.raises(wasmpi.TaskTimeoutError, match="calls_tiny") as raised:
        guest.last_rank_loops.options(timeout=0.1)()
    assert any("calls_tiny" in frame for frame in raised.value.backtrace)


def test_an_earlier_modules_results_are_reused_unless_they_hold_nan(exe, guest, tmp_path):
    for value in [1.0, float("nan")]:
        guest.echo_f64.options(cache=tmp_path)(value)
    rebuilt = tmp_path / "rebuilt.wasm"
    rebuilt.write_bytes(Path(build("tests/guest")).read_bytes() + b"\0\2\1x")
    task = exe.task(
        rebuilt, "echo_f64", cache=tmp_path, reuse=build("tests/guest"), fail_on_nan=True
    )
    reused, new = exe.submit(task, 1.0), exe.submit(task, 2.0)
    assert (reused.result(), new.result()) == (1, 2)
    assert (reused.report()["reused"], new.report()["reused"]) == (True, False)
    with pytest.raises(wasmpi.TaskError, match="is NaN"):
        task(float("nan"))
    with pytest.raises(wasmpi.BadInputError, match=r"options\(cache="):
        guest.echo_f64.options(reuse=[rebuilt])(1.0)
