"""Measures wasmpi's Python package as peers.py does a peer, and prints a line of JSON.

Usage: from_python.py MODULE BYTES.
"""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np
import wasmpi
from peers import median_seconds, seconds

TASKS = 200_000


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def bytes_of_a_pending_future(exe: wasmpi.Executor, module: wasmpi.Module) -> float:
    blocker = exe.submit(module.endless.options(ranks=2), "sleep")
    before = resident_bytes()
    futures = [exe.submit(module.noop, index) for index in range(TASKS)]
    # Time for the driver to take them all in.
    time.sleep(0.5)
    grown = resident_bytes() - before
    blocker.cancel()
    futures[-1].result()
    return grown / TASKS


def main() -> None:
    array = np.ones(int(sys.argv[2]) // 8)
    with wasmpi.Executor(2, launcher="mpiexec", oversubscribe=True) as exe:
        module = exe.load(sys.argv[1])
        noop, echo = module.noop, module.echo_array

        def submit_all() -> None:
            for future in [exe.submit(noop, index) for index in range(TASKS)]:
                future.result()

        figures = {
            "future": bytes_of_a_pending_future(exe, module),
            "rate": TASKS / seconds(submit_all),
            "map": TASKS / seconds(lambda: list(exe.map(noop, range(TASKS)))),
            "round_trip": median_seconds(5000, lambda: exe.submit(noop, 0).result()),
            "array": median_seconds(5, lambda: exe.submit(echo, array).result()),
        }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
