"""What the package must not do to the interpreter, or leave behind it."""

import os
import signal
import uuid

import pytest
from jupyter_client.manager import start_new_kernel
from support import (
    DEADLINE,
    ROOT,
    build,
    command,
    finish,
    marked_processes,
    start_script,
    wait_until,
)


def assert_nothing_is_left(mark):
    wait_until(lambda: not marked_processes(mark))


def test_no_guest_runs_in_the_interpreter(launcher, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mode").write_text("7")
    # So that no snapshot of it is in the cache.
    (tmp_path / "data/unique").write_text(str(uuid.uuid4()))
    command("bundle", build("tests/initialised"), "--data", tmp_path / "data", "-o", tmp_path / "b")
    # As cargo left it, so that it has to be asked for its signatures.
    unstamped = build("examples/calc").replace("/wasmpi/calc", "/wasm32-wasip1/wasmpi/calc")
    script = f"""
        import faulthandler, pathlib
        def handled():
            status = pathlib.Path("/proc/self/status").read_text()
            # Signals above 31 are libc's own.
            return int(status.partition("SigCgt:")[2].split()[0], 16) % 2**31
        before = handled()
        with start() as exe:
            print(exe.load("b").consume(), exe.load({unstamped!r}).calc(1))
            assert handled() == before
            for switch in (faulthandler.enable, faulthandler.disable):
                switch()
                print(exe.submit(GUEST, "crash", "bounds").exception().kind)
            print(exe.submit({build("tests/initialised")!r}, "consume").exception())
    """
    lines = finish(start_script(tmp_path, launcher, script)).splitlines()
    assert lines[:4] == ["setting up 7", "21 1", "trap", "trap"] and "#[init]" in lines[4]


WAITS = [
    "future.result()",
    "concurrent.futures.wait([future])",
    "list(exe.map(endless, ['spin'], ['']))",
    "list(exe.imap(endless, itertools.repeat('spin'), itertools.repeat('')))",
    "exe.map(endless, itertools.repeat('spin', 10**7), itertools.repeat(''))",
    "exe.shutdown()",
    "with exe: endless('spin', '')",
    "exe.submit(lambda: endless('spin', '')).result()",
]


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait_and_the_program(launcher, tmp_path, wait):
    script = f"""
        import concurrent.futures, itertools
        exe = start()
        endless = exe.task(GUEST, "endless", dirs=DIRS)
        future = exe.submit(endless, "spin", "/t/started")
        {wait}
    """
    process = start_script(tmp_path, launcher, script)
    wait_until((tmp_path / "started").exists)
    os.killpg(process.pid, signal.SIGINT)
    finish(process, -signal.SIGINT)
    assert_nothing_is_left(tmp_path)


def test_the_pool_goes_on_after_ctrl_c(launcher, tmp_path):
    script = """
        with start() as exe:
            try:
                exe.task(GUEST, "endless", dirs=DIRS, ranks=2)("spin", "/t/started")
            except KeyboardInterrupt:
                print(exe.submit(GUEST, "echo_u8", 5).result())
    """
    process = start_script(tmp_path, launcher, script)
    wait_until((tmp_path / "started").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process).endswith("5\n")


def test_pending_work_finishes_at_exit(launcher, tmp_path):
    script = """
        exe = start()
        guest = exe.load(GUEST)
        future = exe.submit(guest.label, exe.submit(guest.sleep, 0.2), "late")
        future.add_done_callback(lambda done: print("late" in done.result()))
    """
    assert finish(start_script(tmp_path, launcher, script)) == "True\n"
    assert_nothing_is_left(tmp_path)


def test_a_collected_executor_finishes_its_work_and_ends(launcher, tmp_path):
    script = """
        import gc, threading
        exe = start()
        pids = [rank["pid"] for rank in exe.info["ranks"]]
        future = exe.submit(exe.load(GUEST).sleep, 0.2)
        del exe
        gc.collect()
        print(future.exception())
        for thread in threading.enumerate()[1:]:
            thread.join()
        print(any(os.path.exists(f"/proc/{pid}/exe") for pid in pids))
    """
    assert finish(start_script(tmp_path, launcher, script)) == "None\nFalse\n"


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_interpreter_leaves_nothing(launcher, tmp_path, ending):
    script = 'start().task(GUEST, "endless", dirs=DIRS)("spin", "/t/started")'
    process = start_script(tmp_path, launcher, script)
    wait_until((tmp_path / "started").exists)
    assert len(marked_processes(tmp_path)) > 1
    process.send_signal(ending)
    finish(process, -ending)
    assert_nothing_is_left(tmp_path)


def test_a_fork_neither_uses_nor_ends_its_parents_pool(launcher, tmp_path):
    script = """
        with start() as exe:
            echo = exe.load(GUEST).echo_u8
            future = exe.submit(echo, 1)
            if os.fork() == 0:
                for use in (future.result, lambda: echo(1), lambda: exe.info):
                    try:
                        use()
                    except RuntimeError as error:
                        print("fork" in str(error))
                with start() as own:
                    print(own.submit(echo, 2).result())
                sys.exit()
            print(os.wait()[1], echo(3))
    """
    assert finish(start_script(tmp_path, launcher, script)).split() == ["True"] * 3 + [
        "2",
        "0",
        "3",
    ]
    assert_nothing_is_left(tmp_path)


def test_it_works_in_a_jupyter_kernel(launcher, tmp_path):
    env = {**os.environ, "MARK": str(tmp_path), "IPYTHONDIR": str(tmp_path)}
    manager, client = start_new_kernel(env=env, cwd=ROOT)

    def run(code, interrupt_at=None):
        printed = []

        def note(message):
            printed.append(message["content"].get("text", ""))
            if interrupt_at and interrupt_at in printed[-1]:
                manager.interrupt_kernel()

        reply = client.execute_interactive(
            code, output_hook=note, timeout=DEADLINE, stop_on_error=False
        )
        return reply["content"].get("ename"), "".join(printed)

    try:
        run(f"import wasmpi; exe = wasmpi.Executor(1, launcher={launcher!r})")
        run(f"guest = exe.load({build('tests/guest')!r})")
        narrate = f"guest.narrate.options(dirs=['{tmp_path}::/t'])('Ada')"
        error, printed = run(narrate, interrupt_at="Ada waits")
        assert error == "KeyboardInterrupt" and printed.startswith("Ada waits on rank 0\n")
        assert run("print(guest.echo_u8(4))")[1].endswith("4\n")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert_nothing_is_left(tmp_path)
