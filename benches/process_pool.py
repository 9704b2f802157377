"""Prints how many no-op tasks a second Python's ProcessPoolExecutor(2) runs."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor


def noop(_index: int) -> None:
    return None


def main() -> None:
    tasks = int(sys.argv[1])
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(noop, range(200)))
        started = time.perf_counter()
        list(pool.map(noop, range(tasks)))
        print(tasks / (time.perf_counter() - started))


if __name__ == "__main__":
    main()
