"""Measures one peer on two workers, and prints its figures as a line of JSON.

Usage: peers.py PEER TASKS BYTES. Each pool is warm before anything is timed.
"""

import importlib.util
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any


def noop(_index: int) -> None:
    return None


def echo(value: Any) -> Any:
    return value


class Pool:
    """Anything with the interface of concurrent.futures."""

    def __init__(self, executor: Any) -> None:
        self.executor = executor

    def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        return self.executor.submit(function, argument).result()

    def run_noops(self, count: int) -> None:
        for future in [self.executor.submit(noop, index) for index in range(count)]:
            future.result()


class DaskPool(Pool):
    """Dask is faster by its own map, and would otherwise hash and reuse equal calls."""

    def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        return self.executor.submit(function, argument, pure=False).result()

    def run_noops(self, count: int) -> None:
        self.executor.gather(self.executor.map(noop, range(count), pure=False))


@contextmanager
def start(peer: str) -> Iterator[Pool]:
    if peer == "ProcessPoolExecutor":
        with ProcessPoolExecutor(2) as processes:
            yield Pool(processes)
    elif peer == "mpi4py.futures":
        from mpi4py.futures import MPIPoolExecutor

        # By default an idle rank sleeps for up to a millisecond.
        with MPIPoolExecutor(2, backoff=1e-5) as ranks:
            yield Pool(ranks)
    elif peer == "Dask":
        from distributed import Client

        with Client(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=50,
        ) as client:
            yield DaskPool(client)
    else:
        from executorlib import SingleNodeExecutor

        cores = {"executorlib": 1, "executorlib, 2 ranks": 2}[peer]
        with SingleNodeExecutor(
            max_workers=2 // cores,
            resource_dict={"cores": cores},
            block_allocation=True,
            disable_dependencies=True,
            hostname_localhost=True,
        ) as executor:
            yield Pool(executor)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(count: int, work: Callable[[], object]) -> float:
    return statistics.median(seconds(work) for _ in range(count))


def main() -> None:
    peer, tasks, block = sys.argv[1], int(sys.argv[2]), b"\1" * int(sys.argv[3])
    with start(peer) as pool:
        pool.run_noops(1 + tasks // 10)
        rate = tasks / seconds(lambda: pool.run_noops(tasks))
        figures = {"rate": rate}
        figures["round_trip"] = median_seconds(1 + tasks // 25, lambda: pool.call(noop, 0))
        figures["echo"] = median_seconds(5, lambda: pool.call(echo, block))
        if importlib.util.find_spec("numpy"):
            array = importlib.import_module("numpy").ones(len(block) // 8)
            figures["array"] = median_seconds(5, lambda: pool.call(echo, array))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
