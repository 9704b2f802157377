"""Two calls at the same time."""

from pathlib import Path

import wasmpi

with wasmpi.Executor() as exe:
    calc = exe.load(Path(__file__).parent).calc
    first = exe.submit(calc, 1)
    second = exe.submit(calc, 2)
    print(first.result(), second.result())
