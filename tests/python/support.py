"""What the tests share: built programs and guests, and waits with a deadline."""

import functools
import json
import os
import resource
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("wasmpi")
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
WORKER = TARGET / "debug" / "wasmpi-worker"
DEADLINE = 60


def command(*words):
    return subprocess.check_output([COMMAND, *words], text=True).strip()


class Ran:
    """A run of the command in the current folder, on two ranks of its own process."""

    def __init__(self, *words, memory=None):
        def cap():
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))

        pool = ["--launcher=embedded", "--workers=2", "--oversubscribe"]
        ran = subprocess.run(
            [COMMAND, *words[:3], *pool, *words[3:]],
            capture_output=True,
            text=True,
            timeout=DEADLINE,
            preexec_fn=cap if memory else None,
        )
        self.status, self.stdout, self.stderr = ran.returncode, ran.stdout, ran.stderr

    def ok(self):
        assert self.status == 0, self.stderr
        return [json.loads(line) for line in self.stdout.splitlines()]

    def fails(self, status, *parts):
        assert self.status == status, self.stderr
        for part in parts:
            assert part in self.stderr, self.stderr


def run(task, *words, **limits):
    return Ran("run", build("tests/guest"), task, *words, **limits)


def sweep(task, *words, **limits):
    return Ran("map", build("tests/guest"), task, *words, **limits)


@functools.cache
def build(folder):
    return command("build", ROOT / folder)


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def marked_processes(mark):
    """The live processes that have `mark` in their environment."""

    def has_mark(process):
        try:
            return f"MARK={mark}\0".encode() in (process / "environ").read_bytes()
        except OSError:
            return False

    return [int(process.name) for process in Path("/proc").glob("[0-9]*") if has_mark(process)]


def in_folder(task, folder, **options):
    """The task with `folder` as its /t."""
    return task.options(dirs=[f"{folder}::/t:rw"], **options)


def start_script(folder, launcher, body, **env):
    """Starts a program that has `start()` for an executor, and `folder` as its mark."""
    prelude = f"""
        import os, sys, wasmpi
        GUEST = {build("tests/guest")!r}
        DIRS = [{f"{folder}::/t:rw"!r}]
        def start():
            return wasmpi.Executor(2, launcher={launcher!r}, oversubscribe=True)
    """
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(prelude) + textwrap.dedent(body)],
        env={**os.environ, "MARK": str(folder), **env},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(script, status=0):
    stdout, stderr = script.communicate(timeout=DEADLINE)
    assert script.returncode == status, stderr
    return stdout
